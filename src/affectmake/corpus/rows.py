"""From a layout's rows to checked utterances in their one order."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from affectmake.corpus import cells
from affectmake.corpus.splits import assign_splits, find_leaks
from affectmake.corpus.utterance import COLUMNS, Corpus, Utterance
from affectmake.errors import Problem, UserError, listing
from affectmake.files import digest_of
from affectmake.tables import Row

_PARSERS: dict[str, Callable[[str], Any]] = {
    "start": cells.parse_time,
    "end": cells.parse_time,
    "split": cells.parse_split,
    "region": cells.parse_region,
    "channel": cells.parse_channel,
}


def build_corpus(source: Path, layout: str, rows: list[Row]) -> Corpus:
    """Media paths in `rows` are relative to `source`'s folder. All mistakes are raised at once."""
    if not rows:
        raise UserError(f"{source} has no rows under its header")
    errors: list[tuple[int, str]] = []
    utterances = [_parse(row, source.parent, errors) for row in rows]
    utterances = _name_text_rows(utterances)
    errors += _duplicates(utterances) + words_among_numbers(utterances, "label")
    if errors:
        raise UserError(listing(str(source), [f"line {n}: {text}" for n, text in sorted(errors)]))

    if is_numeric(utterances, "label"):
        for utterance in utterances:
            utterance.labels["label"] = cells.plain_number(utterance.labels["label"])
    utterances.sort(key=lambda u: (_natural(u.video), u.start, _natural(u.id)))
    problems = [
        (u.id, Problem("corpus", f"starts at {u.start:g} s; read from 0"))
        for u in utterances
        if u.start < 0
    ]
    if any(u.split for u in utterances):
        unused = Problem("corpus", "has no split, so no model uses it")
        problems += [(u.id, unused) for u in utterances if not u.split and u.labels.get("label")]
    else:
        utterances = assign_splits(utterances)
    return Corpus(source, layout, utterances, problems + find_leaks(utterances))


def is_numeric(utterances: list[Utterance], column: str) -> bool:
    """Whether a column is meant to hold numbers: at least half of its filled cells do."""
    filled = [u.labels[column] for u in utterances if not cells.is_no_number(u.labels[column])]
    return 0 < len(filled) <= 2 * sum(cells.as_number(cell) is not None for cell in filled)


def words_among_numbers(utterances: list[Utterance], column: str) -> list[tuple[int, str]]:
    if not is_numeric(utterances, column):
        return []
    return [
        (u.line, f"{column} '{cell}' is not a number, as the others are")
        for u in utterances
        if not cells.is_no_number(cell := u.labels[column]) and cells.as_number(cell) is None
    ]


def _parse(row: Row, folder: Path, errors: list[tuple[int, str]]) -> Utterance:
    given = dict.fromkeys(COLUMNS, "") | row.cells
    parsed = {}
    for column, parse in _PARSERS.items():
        try:
            parsed[column] = parse(given[column])
        except ValueError as error:
            errors.append((row.line, f"{column} '{given[column]}' {error}"))
    if "start" in row.cells and parsed.get("start", 0) is None and parsed.get("end") is not None:
        errors.append((row.line, "it has an end but no start"))
    start, end = parsed.pop("start", None) or 0.0, parsed.get("end")
    if end is not None and end < start:
        errors.append((row.line, f"it ends at {end:g} s, before its start at {start:g} s"))
    if any("\0" in cell for cell in given.values()):
        errors.append((row.line, "it holds a NUL character"))
    # An id and a split tell an utterance with an empty transcript from a row of totals or notes.
    if not (given["media"] or given["text"] or (given["id"] and given["split"])):
        errors.append((row.line, "it has neither media nor text"))

    # A manifest made on Windows still has to work on the cluster.
    media = PurePosixPath(given["media"].replace("\\", "/")) if given["media"] else None
    if media and media.is_relative_to(folder):
        media = media.relative_to(folder)
    recording = str(media).removesuffix(media.suffix) if media else ""
    span = "" if start == 0 and end is None else f"_{_ms(start)}-{_ms(end)}"
    return Utterance(
        id=given["id"] or (recording and recording + span),
        media=folder / media if media else None,
        start=start,
        video=given["video"] or recording or given["id"],
        speaker=given["speaker"],
        text=" ".join(given["text"].split()),
        labels={c: cell for c, cell in given.items() if c == "label" or c not in COLUMNS},
        line=row.line,
        **parsed,
    )


def _ms(seconds: float | None) -> str:
    return "end" if seconds is None else str(round(1000 * seconds))


def _name_text_rows(utterances: list[Utterance]) -> list[Utterance]:
    """Rows with neither id nor media are named after their text, so row order cannot matter."""
    named = [u for u in utterances if u.id]
    seen: Counter[str] = Counter()
    for u in sorted((u for u in utterances if not u.id), key=lambda u: sorted(u.cells().items())):
        name = f"text-{digest_of(u.text)[:10]}"
        seen[name] += 1
        named.append(replace(u, id=f"{name}-{seen[name]}", video=u.video or name))
    return named


def _duplicates(utterances: list[Utterance]) -> list[tuple[int, str]]:
    first: dict[str, int] = {}
    return [
        (u.line, f"the id '{u.id}' is also on line {first[u.id]}")
        for u in utterances
        if first.setdefault(u.id, u.line) != u.line
    ]


def _natural(name: str) -> tuple[list[Any], str]:
    """A sort key that compares digits as numbers."""
    parts: list[Any] = re.split(r"([0-9]{1,100})", name)
    parts[1::2] = map(int, parts[1::2])
    return parts, name
