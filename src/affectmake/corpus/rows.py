"""From a layout's rows to checked utterances in their one order."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path, PurePosixPath
from typing import Any

from affectmake.corpus import cells
from affectmake.corpus.splits import assign_splits
from affectmake.corpus.utterance import (
    AUDIO_FILE,
    COLUMNS,
    UNCUT,
    Place,
    Utterance,
    folder_of,
    span_name,
)
from affectmake.errors import UserError, listing
from affectmake.files import digest_of
from affectmake.tables import Row

Mistakes = list[tuple[Place, str]]
# A file, and the name that ids take from it.
Located = tuple[Path | None, str]

_KNOWN = dict.fromkeys((*COLUMNS, AUDIO_FILE), "")
_DIGITS = re.compile(r"([0-9]{1,100})")
_PARSERS: dict[str, Callable[[str], Any]] = {
    "start": cells.parse_time,
    "end": cells.parse_time,
    "split": cells.parse_split,
    "region": cells.parse_region,
    "channel": cells.parse_channel,
}


def parse_rows(source: Path, rows: list[Row]) -> list[Utterance]:
    """Paths in `rows` count from `source`'s folder. All mistakes are raised at once."""
    if not rows:
        raise UserError(f"{source} has no rows under its header")
    errors: Mistakes = []
    folder = folder_of(source)
    locate = cache(partial(_locate, folder))
    utterances = _name_text_rows([_parse(row, folder, locate, errors) for row in rows])
    refuse(source, errors + duplicates(utterances) + words_among_numbers(utterances, "label"))
    if is_numeric(utterances, "label"):
        for utterance in utterances:
            utterance.labels["label"] = cells.plain_number(utterance.labels["label"])
    return utterances if any(u.split for u in utterances) else assign_splits(utterances)


def in_order(source: Path, utterances: list[Utterance]) -> list[Utterance]:
    refuse(source, duplicates(utterances))
    videos = {name: n for n, name in enumerate(sorted({u.video for u in utterances}, key=_natural))}
    ties = Counter((u.video, u.start) for u in utterances)
    return sorted(
        utterances,
        key=lambda u: (videos[u.video], u.start, ties[u.video, u.start] > 1 and _natural(u.id)),
    )


def refuse(source: Path, errors: Mistakes) -> None:
    if errors:
        lines = [f"{place}: {text}".removeprefix(": ") for place, text in sorted(errors)]
        raise UserError(listing(str(source), lines))


def is_numeric(utterances: list[Utterance], column: str) -> bool:
    """Whether a column is meant to hold numbers: at least half of its filled cells do."""
    filled = Counter(
        u.labels[column] for u in utterances if not cells.is_no_number(u.labels[column])
    )
    numbers = sum(times for cell, times in filled.items() if cells.as_number(cell) is not None)
    return 0 < filled.total() <= 2 * numbers


def words_among_numbers(utterances: list[Utterance], column: str) -> Mistakes:
    if not is_numeric(utterances, column):
        return []
    return [
        (u.place, f"{column} '{cell}' is not a number, as the others are")
        for u in utterances
        if not cells.is_no_number(cell := u.labels[column]) and cells.as_number(cell) is None
    ]


def _parse(row: Row, folder: Path, locate: Callable[[str], Located], errors: Mistakes) -> Utterance:
    given = _KNOWN | row.cells
    place = Place(str(row.file.relative_to(folder)) if row.file else "", row.line)
    mistakes = []
    if is_uncut := given["start"].lower() == UNCUT:
        if given["end"] or given["text"] or not given["media"]:
            mistakes.append(f"with the start '{UNCUT}' it needs media, and no end or text")
        given |= {"start": "", "end": ""}
    parsed = {}
    for column, parse in _PARSERS.items():
        try:
            parsed[column] = parse(given[column])
        except ValueError as error:
            mistakes.append(f"{column} '{given[column]}' {error}")
    if "start" in row.cells and parsed.get("start", 0) is None and parsed.get("end") is not None:
        mistakes.append("it has an end but no start")
    start, end = parsed.pop("start", None) or 0.0, parsed.get("end")
    if end is not None and end < start:
        mistakes.append(f"it ends at {end:g} s, before its start at {start:g} s")
    if "\0" in "".join(given.values()):
        mistakes.append("it holds a NUL character")
    if given[AUDIO_FILE] and not given["media"]:
        given |= {"media": given[AUDIO_FILE], AUDIO_FILE: ""}
    # An id and a split tell an utterance with an empty transcript from a row of totals or notes.
    if not (given["media"] or given["text"] or (given["id"] and given["split"])):
        mistakes.append("it has neither media nor text")
    errors += ((place, mistake) for mistake in mistakes)

    media, recording = locate(given["media"])
    return Utterance(
        id=given["id"] or (recording and recording + span_name(start, end)),
        media=media,
        start=start,
        video=given["video"] or recording or given["id"],
        speaker=given["speaker"],
        text=" ".join(given["text"].split()),
        labels={c: cell for c, cell in given.items() if c == "label" or c not in _KNOWN},
        audio_file=locate(given[AUDIO_FILE])[0],
        is_uncut=is_uncut,
        place=place,
        **parsed,
    )


def _locate(folder: Path, cell: str) -> Located:
    if not cell:
        return None, ""
    # A manifest made on Windows still has to work on the cluster.
    is_windows = "\\" in cell and not (folder / cell).exists()
    path = PurePosixPath(cell.replace("\\", "/") if is_windows else cell)
    path = path.relative_to(folder) if path.is_relative_to(folder) else path
    return folder / path, str(path).removesuffix(path.suffix)


def _name_text_rows(utterances: list[Utterance]) -> list[Utterance]:
    """Rows with neither id nor media are named after their text, so row order cannot matter."""
    named = [u for u in utterances if u.id]
    seen: Counter[str] = Counter()
    for u in sorted((u for u in utterances if not u.id), key=lambda u: sorted(u.cells().items())):
        name = f"text-{digest_of(u.text)[:10]}"
        seen[name] += 1
        named.append(replace(u, id=f"{name}-{seen[name]}", video=u.video or name))
    return named


def duplicates(utterances: list[Utterance]) -> Mistakes:
    first: dict[str, Utterance] = {}
    return [
        (u.place, f"the id '{u.id}' is also on {str(first[u.id].place) or 'another utterance'}")
        for u in utterances
        if first.setdefault(u.id, u) is not u
    ]


def _natural(name: str) -> tuple[list[Any], str]:
    """A sort key that compares digits as numbers."""
    parts: list[Any] = _DIGITS.split(name)
    parts[1::2] = map(int, parts[1::2])
    return parts, name
