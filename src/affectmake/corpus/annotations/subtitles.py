"""SubRip (.srt) and WebVTT (.vtt)."""

import html
import re
from collections.abc import Iterator
from pathlib import Path

from affectmake.corpus.annotations.cue import Cue
from affectmake.corpus.cells import parse_time
from affectmake.corpus.cutting import Segment
from affectmake.errors import UserError, listing
from affectmake.tables import read_text

_TIME = r"(?:\d{1,4}:)?\d{1,4}:[0-5]?\d(?:[.,]\d{1,6})?"
_TIMING = re.compile(rf"({_TIME})\s*-->\s*({_TIME})(?:\s.*)?")
# Also with mistyped times or arrow, so that such a cue does not pass for the text of another.
_LIKE_TIMING = re.compile(r"-?\d+:\d\S*\s*[-\u2013\u2014]+\s*>|[\d:.,-]*\s*-->\s*(?:[\d:.,-]|$)")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s([^<>]*)>")
_MARKUP = re.compile(
    r"</?(?:[ibusvc]|font|lang|ruby|rt|span)(?:[.\s][^<>]*)?>|<[\d:.]+>|\{\\[^{}]*\}", re.I
)
_NOT_A_CUE = re.compile(r"(?:NOTE|STYLE|REGION)(?:\s|$)")
# Rolling captions hold a finished line on screen in a cue of this length.
FLASH_SECONDS = 0.02


def read(path: Path, _: Segment) -> list[Cue]:
    lines = [line.strip() for line in read_text(path).split("\n")]
    cues, errors = [], []
    shown: tuple[float, str] | None = None
    for number, timing, body in _blocks(lines, is_vtt=path.suffix.lower() == ".vtt"):
        match = _TIMING.fullmatch(timing)
        try:
            start, end = (parse_time(t) or 0.0 for t in (match.groups() if match else ("", "")))
        except ValueError as error:
            errors.append(f"line {number}: a time {error}")
            continue
        if not match or end < start:
            errors.append(f"line {number}: '{timing}' is not a start and a later end")
            continue
        voices = {html.unescape(voice).strip() for voice in _VOICE.findall(" ".join(body))}
        said = list(filter(None, map(_plain, body)))
        # Automatic captions roll: a cue begins with the line that the one before it ended with.
        rolls = said and shown == (start, said[0]) and (said[1:] or end - start < FLASH_SECONDS)
        shown = (end, said[-1]) if said else None
        text = " ".join(said[1:] if rolls else said)
        if text or end - start >= FLASH_SECONDS:
            speaker = voices.pop() if len(voices) == 1 else ""
            cues.append(Cue(start, end, speaker, text, number))
    if not (cues or errors) and any(lines) and not "".join(lines).startswith("WEBVTT"):
        errors.append("it has no line with a cue's times, such as 00:00:01,500 --> 00:00:03,000")
    if errors:
        raise UserError(listing(str(path), errors))
    return cues


def _blocks(lines: list[str], is_vtt: bool) -> Iterator[tuple[int, str, list[str]]]:
    """Each cue's line number, timing and text. Hand-edited files gain and lose blank lines."""
    starts = [index for index, line in enumerate(lines) if _LIKE_TIMING.match(line)]
    for start, stop in zip(starts, [*starts[1:], len(lines)], strict=False):
        body = lines[start + 1 : stop]
        while not is_vtt and body and not body[-1] and body[-3:-2] == [""]:
            body.pop()  # blank lines between a number and its timing
        # The line above a timing is that cue's number or name.
        has_name = is_vtt and body[-2:-1] == [""]
        if stop < len(lines) and body and (has_name or body[-1].isdigit()):
            body.pop()
        if is_vtt:
            after_blank = (i for i in range(1, len(body)) if not body[i - 1])
            body = body[: next((i for i in after_blank if _NOT_A_CUE.match(body[i])), None)]
        yield start + 1, lines[start], body


def _plain(line: str) -> str:
    return " ".join(html.unescape(_MARKUP.sub("", re.sub(r"<br\s*/?>|\\N", " ", line))).split())
