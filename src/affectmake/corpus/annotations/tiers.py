"""Praat's TextGrid and ELAN's .eaf, which hold several tiers of which some are speech."""

import math
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator, Mapping
from pathlib import Path
from xml.etree import ElementTree

from affectmake.corpus.annotations.cue import Cue
from affectmake.corpus.cutting import Segment, Timed, cut
from affectmake.errors import UserError

# By their names, as forced aligners and annotators give them.
_WORDS = re.compile(r"(?:(.*\S) - )?words?", re.I)
_NOT_SPEECH = re.compile(
    r"(?<![a-z])(?:phone|phoneme|syllable|note|comment|gesture|gaze|translation|gloss|emotion"
    r"|sentiment|label|noise|event)s?(?![a-z])",
    re.I,
)
_PRAAT = re.compile(r'"((?:[^"]|"")*+)"|(?<![^\s=])(-?\d[\d.e+-]*)(?!\S)|![^\n]*|\[[^]\n]{0,20}\]')
_PAUSES = {"", "sil", "sp", "<sil>", "<p:>", "silent"}
# Tiers that overlap for more of their time than this describe the same speech.
SAME_SPEECH = 0.7


def read_textgrid(path: Path, rules: Segment) -> list[Cue]:
    data = path.read_bytes()
    try:
        # The format has two encodings, and Praat marks UTF-16 so.
        text = data.decode("utf-16" if data[:2] in (BOM_UTF16_BE, BOM_UTF16_LE) else "utf-8-sig")
        tiers = _interval_tiers(text)
    except (ValueError, StopIteration) as error:
        raise UserError(
            f"{path} is not a readable TextGrid: {str(error) or 'it ends early'}"
        ) from error
    return _speech(path, tiers, set(), rules)


def _interval_tiers(text: str) -> dict[str, list[Cue]]:
    """The long and the short form hold the same strings and numbers, and the rest is comment."""
    values = (match[match.lastindex] for match in _PRAAT.finditer(text) if match.lastindex)

    def take(count: int) -> list[str]:
        return [next(values).replace('""', '"').strip() for _ in range(count)]

    _, kind, _, _, size = take(5)
    if kind != "TextGrid":
        raise ValueError("it is not one that Praat saved as a text file")
    tiers: dict[str, list[Cue]] = {}
    for _ in range(int(size)):
        kind, name, _, _, length = take(5)
        items = [take(3 if kind == "IntervalTier" else 2) for _ in range(int(length))]
        if kind == "IntervalTier":
            tiers.setdefault(name, []).extend(
                # `sounding` is how Praat's own silence detection marks speech.
                Cue(float(start), float(end), "", "" if label == "sounding" else label)
                for start, end, label in items
                if label not in _PAUSES
            )
    if next(values, None) is not None:
        raise ValueError("it holds more than its sizes say")
    return tiers


def read_elan(path: Path, rules: Segment) -> list[Cue]:
    try:
        root = ElementTree.parse(path).getroot()
        if root.tag != "ANNOTATION_DOCUMENT":
            raise ValueError(f"its root is {root.tag}")
        spans = _elan_spans(root, path.stem)
        tiers = {t.attrib["TIER_ID"]: list(_elan_cues(t, spans)) for t in root.iter("TIER")}
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise UserError(f"{path} is not a readable ELAN file ({error!s})") from error
    children = {tier.attrib["TIER_ID"] for tier in root.iter("TIER") if tier.get("PARENT_REF")}
    return _speech(path, tiers, children, rules)


def _elan_spans(root: ElementTree.Element, stem: str) -> dict[str, tuple[float, float]]:
    """The span of each annotation that has one, of its own or through its parent."""
    linked = list(root.iter("MEDIA_DESCRIPTOR"))
    own = [media for media in linked if Path(media.get("MEDIA_URL", "")).stem == stem] or linked
    origin = int(own[0].get("TIME_ORIGIN", 0)) if own else 0
    times = {
        slot.attrib["TIME_SLOT_ID"]: (origin + int(slot.attrib["TIME_VALUE"])) / 1000
        for slot in root.iter("TIME_SLOT")
        if slot.get("TIME_VALUE")
    }
    spans = {}
    for note in root.iter("ALIGNABLE_ANNOTATION"):
        first, last = note.attrib["TIME_SLOT_REF1"], note.attrib["TIME_SLOT_REF2"]
        if first in times and last in times:
            spans[note.attrib["ANNOTATION_ID"]] = times[first], times[last]
    links = {
        n.attrib["ANNOTATION_ID"]: n.get("ANNOTATION_REF") for n in root.iter("REF_ANNOTATION")
    }
    while found := {
        id_: spans[to] for id_, to in links.items() if to in spans and id_ not in spans
    }:
        spans |= found
    return spans


def _elan_cues(
    tier: ElementTree.Element, spans: Mapping[str, tuple[float, float]]
) -> Iterator[Cue]:
    for note in tier.iterfind("ANNOTATION/*"):
        start, end = spans.get(note.attrib["ANNOTATION_ID"], (math.nan, math.nan))
        yield Cue(start, end, tier.get("PARTICIPANT", ""), note.findtext("ANNOTATION_VALUE", ""))


def _speech(
    path: Path, tiers: Mapping[str, list[Cue]], children: set[str], rules: Segment
) -> list[Cue]:
    names = [name for name in rules.tiers if name in tiers] or _guess(tiers, children)
    listed = f"{path} has the tiers {', '.join(tiers)}"
    if rules.tiers and not set(rules.tiers) & tiers.keys():
        raise UserError(f"{listed}, and none that `segment.tiers` names")
    for name in names:
        if not all(-math.inf < cue.start <= cue.end < math.inf for cue in tiers[name]):
            raise UserError(f"{path}: an annotation of the tier {name} lacks a time, or ends early")
    if not rules.tiers and _coincide([tiers[name] for name in names]):
        raise UserError(f"{listed}. Name those with the transcript in `segment.tiers`.")
    cues = []
    for name in names:
        own, speaker = sorted(tiers[name]), name if len(names) > 1 else ""
        if words := _WORDS.fullmatch(name):
            timed = [Timed(cue.start, cue.end, f" {cue.text}") for cue in own]
            sentences = cut([word[:2] for word in timed], timed, rules)
            own = [Cue(start, end, own[0].speaker, text) for start, end, text in sentences]
            speaker = words[1] or ""
        cues += [cue._replace(speaker=cue.speaker or speaker) for cue in own]
    return cues


def _guess(tiers: Mapping[str, list[Cue]], children: set[str]) -> list[str]:
    """The tiers that are left when those of other things, and then of single words, are not."""
    names = [name for name, cues in tiers.items() if cues and name not in children]
    names = [name for name in names if not _NOT_SPEECH.search(name)]
    return [name for name in names if not _WORDS.fullmatch(name)] or names


def _coincide(tiers: list[list[Cue]]) -> bool:
    """Speakers take turns. Tiers that mostly cover the same time are not one to a speaker."""
    if len(tiers) < 2:
        return False
    lengths = [_covered(cues) for cues in tiers]
    shared = sum(lengths) - _covered([cue for cues in tiers for cue in cues])
    return shared > SAME_SPEECH * (sum(lengths) - max(lengths))


def _covered(cues: list[Cue]) -> float:
    covered, reached = 0.0, -math.inf
    for cue in sorted(cues):
        covered += max(cue.end - max(cue.start, reached), 0)
        reached = max(reached, cue.end)
    return covered
