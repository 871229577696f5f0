"""Cutting recordings by the subtitles or annotations that lie beside them."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

from affectmake.corpus.annotations import subtitles, tiers
from affectmake.corpus.annotations.cue import Cue
from affectmake.corpus.cells import checked_time
from affectmake.corpus.cutting import Segment
from affectmake.corpus.utterance import Place, Utterance, folder_of
from affectmake.errors import UserError, listing
from affectmake.tables import refuse_huge

# Of several formats beside one recording, the first is read.
READERS: dict[str, Callable[[Path, Segment], list[Cue]]] = {
    ".eaf": tiers.read_elan,
    ".textgrid": tiers.read_textgrid,
    ".vtt": subtitles.read,
    ".srt": subtitles.read,
}
# As in `talk.en-GB.vtt`.
_LANGUAGE = re.compile(r"\.[a-z]{2,3}(-\w+)*$")


def apply_annotations(
    source: Path, utterances: list[Utterance], rules: Segment, notes: list[str]
) -> list[Utterance]:
    """Replace each uncut recording that has such a file by its utterances."""
    files_in, folder = cache(_files_in), folder_of(source)
    result, errors = [], []
    for whole in utterances:
        try:
            path = whole.is_uncut and whole.media and _choose(whole.media, files_in, notes)
            cues = READERS[path.suffix.lower()](path, rules) if path else []
        except UserError as error:
            errors.append(str(error))
            continue
        if path and cues:
            result += _parts(whole, cues, str(path).removeprefix(f"{folder}/"))
        else:
            notes += [f"{path} marks no speech, so it is not used"] if path else []
            result.append(whole)
    if errors:
        raise UserError(listing("annotations", list(dict.fromkeys(errors))))
    return result


def _files_in(folder: Path) -> dict[str, list[Path]]:
    """The annotation files under each name that their recording can have, or that and a tag."""
    files = defaultdict(list)
    for path in sorted(folder.glob("*")):
        if path.suffix.lower() in READERS and path.is_file():
            files[path.stem].append(path)
            # `talk.mov.srt` belongs to `talk.mov`: its `mov` is no language.
            if _LANGUAGE.search(path.stem) and not path.with_suffix("").is_file():
                files[_LANGUAGE.sub("/tagged", path.stem)].append(path)
    return files


def _choose(
    media: Path, files_in: Callable[[Path], dict[str, list[Path]]], notes: list[str]
) -> Path | None:
    files = files_in(media.parent)
    found = files[media.name] or files[media.stem] or files[f"{media.stem}/tagged"]
    if not found:
        return None
    if len({path.stem for path in found}) > 1:
        names = " and ".join(path.name for path in found)
        raise UserError(f"{media} has {names}. Take the language out of the right one's name.")
    best = min(found, key=lambda path: list(READERS).index(path.suffix.lower()))
    notes += [f"{path} is not read, since {best.name} is" for path in found if path != best]
    refuse_huge(best)
    return best


def _parts(whole: Utterance, cues: list[Cue], file: str) -> list[Utterance]:
    parts = []
    seen: Counter[str] = Counter()
    for cue in sorted(cues):
        try:
            part = whole.part(checked_time(cue.start), checked_time(cue.end), cue.text)
        except ValueError as error:
            raise UserError(f"{Place(file, cue.line)}: a time {error}") from error
        seen[part.id] += 1  # two people can speak in one span
        id_ = part.id if seen[part.id] == 1 else f"{part.id}-{seen[part.id]}"
        speaker = cue.speaker or whole.speaker
        parts.append(replace(part, id=id_, speaker=speaker, place=Place(file, cue.line)))
    return parts
