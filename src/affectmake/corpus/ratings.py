"""Joins labels to the spans of speech they were given to, by times, which outlast a new cut."""

import math
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from affectmake.corpus import cells
from affectmake.corpus.participants import RESERVED, Name, name_of
from affectmake.corpus.utterance import PARTICIPANT, Corpus, Utterance
from affectmake.errors import Problem, UserError, listing
from affectmake.tables import Row, column_name, read_table

RECORDING = ("video", "recording", "media", "file")
# A span is the same speech if both its ends are this near, or a tenth of its length.
NEAR_SECONDS, NEAR_SHARE = 0.3, 0.1
_OUR_ID = re.compile(r"(.+)_(\d{1,9})-(\d{1,9})(?:-\d+)?")


def read_ratings(table: Path) -> list[Row]:
    rows = read_table(table, ("id", *RECORDING, "start", "end", "label", PARTICIPANT))
    has = rows[0].cells.keys() if rows else {"id"}
    if "id" not in has and not (has >= {"start", "end"} and has & set(RECORDING)):
        raise UserError(f"{table} needs the column id, or the columns recording, start and end")
    errors = []
    for row in rows:
        for column in ("start", "end"):
            try:
                cells.parse_time(row.cells.get(column, ""))
            except ValueError as error:
                errors.append(f"line {row.line}: {column} '{row.cells[column]}' {error}")
    if errors:
        raise UserError(listing(str(table), errors))
    return rows


def join_ratings(corpus: Corpus, table: Path, rows: list[Row]) -> Corpus:
    others = {*RESERVED, *RECORDING, PARTICIPANT, *map(column_name, corpus.levels)}
    columns = [c for row in rows[:1] for c in row.cells if column_name(c) not in others]
    finder, doubts = _Finder(corpus), []
    given: dict[str, Row] = {}
    is_cut = not any(u.is_uncut for u in corpus.utterances)
    for row in (row for row in rows if is_cut and any(map(row.cells.get, columns))):
        found = finder.find(row)
        if isinstance(found, str):
            name = next(filter(None, map(row.cells.get, ("id", *RECORDING))), "")
            text = f"{table.name}, line {row.line}: not used, since {found}"
            doubts.append((name, Problem("rating", text)))
        elif (first := given.setdefault(found.id, row)) is not row:
            raise UserError(f"{table}: lines {first.line} and {row.line} both rate {found.id}")

    def labels(u: Utterance) -> dict[str, str]:
        rated = given[u.id].cells if u.id in given else {}
        return u.labels | {
            c: cells.with_point(rated.get(c) or u.labels.get(c, "")) for c in columns
        }

    return replace(
        corpus,
        utterances=[replace(u, labels=labels(u)) for u in corpus.utterances],
        doubts=[*corpus.doubts, *doubts],
        origins=corpus.origins | dict.fromkeys(columns, table),
    )


class _Finder:
    def __init__(self, corpus: Corpus) -> None:
        self._by_id = {u.id: u for u in corpus.utterances}
        self._recordings: dict[Name, dict[Path, list[Utterance]]] = defaultdict(dict)
        for u in corpus.utterances:
            if u.media:
                for name in set(map(name_of, (u.video, str(u.media), u.media.name))):
                    self._recordings[name].setdefault(u.media, []).append(u)

    def find(self, row: Row) -> Utterance | str:
        """The utterance, or why there is none."""
        id_ = row.cells.get("id", "")
        start, end = (cells.parse_time(row.cells.get(column, "")) for column in ("start", "end"))
        names = [row.cells.get(column, "") for column in RECORDING]
        if ours := _OUR_ID.fullmatch(id_):
            names.append(ours[1])
            if end is None:
                start, end = int(ours[2]) / 1000, int(ours[3]) / 1000
        same = self._by_id.get(id_)
        if same and (end is None or _misfit(same, start or 0, end) <= 1):
            return same
        if end is None:
            return "no utterance has its id"
        files = (self._recordings.get(name_of(name), {}) for name in names if name)
        utterances = next((own for found in files if len(found) == 1 for own in found.values()), [])
        if not utterances:
            return "it names no recording of the corpus, or several"
        fitting = [u for u in utterances if _misfit(u, start or 0, end) <= 1]
        if len(fitting) == 1:
            return fitting[0]
        nearest = min(utterances, key=lambda u: _misfit(u, start or 0, end))
        how = "several utterances have" if fitting else "no utterance has"
        return f"{how} the span {start or 0:g} to {end:g} s; the nearest is {nearest.id}"


def _misfit(u: Utterance, start: float, end: float) -> float:
    """As a share of what is allowed. A short span must still lie mostly in the utterance."""
    allowed = min(max(NEAR_SECONDS, NEAR_SHARE * (end - start)), (end - start) / 3)
    error = max(abs(u.start - start), abs((math.inf if u.end is None else u.end) - end))
    return error / max(allowed, 1e-3)
