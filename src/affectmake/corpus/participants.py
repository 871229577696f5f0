"""Joins a table with one row for each recording or participant, by name."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path, PurePosixPath
from unicodedata import normalize

from affectmake.corpus import cells
from affectmake.corpus.layouts.recordings import MEDIA
from affectmake.corpus.splits import assign_splits
from affectmake.corpus.utterance import (
    AUDIO_FILE,
    COLUMNS,
    PARTICIPANT,
    Corpus,
    Utterance,
    folder_of,
)
from affectmake.errors import Problem, UserError, listing
from affectmake.tables import Row, column_name, read_table

PEOPLE = (PARTICIPANT, "participant_id", "subject", "subject_id")
KEYS = (
    "recording",
    "media",
    "file",
    "filename",
    "file_name",
    "video",
    *PEOPLE,
    "speaker",
    "id",
    "name",
)
RESERVED = {*COLUMNS, AUDIO_FILE} - {"label"}

Name = tuple[str, ...]


def join_participants(corpus: Corpus, table: Path, key: str | None) -> Corpus:
    """The table's columns replace the corpus's own of the same name."""
    keys = [column_name(key)] if key else list(KEYS)
    rows = read_table(table, [*keys, *PEOPLE, "label", "split"], " `study.key` names another.")
    if not (keys := [own for own in keys if rows and own in rows[0].cells]):
        raise UserError(
            f"{table} has no rows, or no column of names. `study.key` says which it is."
        )
    matches = {own: _match(corpus, rows, own) for own in keys}
    key = max(keys, key=lambda own: sum(map(bool, matches[own])))
    _refuse_mistakes(table, rows, key)
    if not any(matches[key]):
        raise UserError(
            f"{table}: no {key}, such as '{rows[0].cells[key]}', is the name of a recording, "
            f"such as '{corpus.utterances[0].video}', or of a folder or a speaker"
        )

    person = next((own for own in PEOPLE if own in rows[0].cells), key)
    columns = [
        c for c in rows[0].cells if c not in (key, person) and column_name(c) not in RESERVED
    ]
    pairs = list(zip(corpus.utterances, matches[key], strict=True))
    joined = {u.video for u, row in pairs if row}
    utterances = []
    for u, row in pairs:
        if row:
            given = {column: cells.with_point(row.cells[column]) for column in columns}
            given[PARTICIPANT] = cells.plain_count(row.cells[person] or row.cells[key])
        else:  # beside a speaker who has a row, it is somebody else's speech
            given = dict.fromkeys(columns, "") | {PARTICIPANT: "" if u.video in joined else u.video}
        utterances.append(replace(u, labels=u.labels | given))
    if "split" in rows[0].cells:
        splits = [cells.parse_split(row.cells["split"]) if row else "" for _, row in pairs]
    else:
        splits = [
            u.split for u in (utterances if corpus.has_own_split else assign_splits(utterances))
        ]
    utterances = [
        replace(u, split=split if u.labels[PARTICIPANT] else "")
        for u, split in zip(utterances, splits, strict=True)
    ]

    used = {row.line for _, row in pairs if row}
    idle = [
        (r.cells[key], f"{table.name}, line {r.line}: matches no recording")
        for r in rows
        if r.line not in used
    ]
    alone = dict.fromkeys(u.video for u in utterances if u.video not in joined)
    doubts = [*idle, *((video, f"has no row in {table.name}") for video in alone)]
    unused = [c for c in rows[0].cells if column_name(c) in RESERVED - {*KEYS, "split"}]
    return replace(
        corpus,
        utterances=utterances,
        notes=[*corpus.notes, *(f"{table.name}: '{c}' is not read; rename it" for c in unused)],
        doubts=[*corpus.doubts, *((name, Problem(PARTICIPANT, text)) for name, text in doubts)],
        levels={column: _level(utterances, column) for column in columns},
        origins=dict.fromkeys(columns, table),
    )


@lru_cache(100_000)
def name_of(text: str) -> Name:
    """Its runs of letters and of digits, without what spreadsheets change: case, leading zeros."""
    path = PurePosixPath(cells.plain_count(text).replace("\\", "/"))
    text = str(path).removesuffix(path.suffix) if path.suffix.lower() in MEDIA else str(path)
    runs = re.findall(r"\d+|[^\W\d_]+", normalize("NFC", text).casefold())
    return tuple(run.lstrip("0") or "0" for run in runs)


def _match(corpus: Corpus, rows: list[Row], key: str) -> list[Row | None]:
    by_name = {name: row for row in rows if (name := name_of(row.cells[key]))}
    folder, found = folder_of(corpus.source), dict[tuple, Row | None]()
    for u in corpus.utterances:
        if (who := (u.speaker, u.video, u.media)) not in found:
            found[who] = next((by_name[n] for n in _names(u, folder) if n in by_name), None)
    return [found[u.speaker, u.video, u.media] for u in corpus.utterances]


def _names(u: Utterance, folder: Path) -> Iterator[Name]:
    """What it can be called in the table, the most exact first."""
    path = u.media or Path(u.video)
    path = path.relative_to(folder) if path.is_relative_to(folder) else Path(path.name)
    yield from map(name_of, (u.speaker, u.video, str(path), str(u.media or "")))
    # `1.mp4` in the folder `2` is participant 2's first recording.
    yield from map(name_of, (*path.parts[:-1][::-1], path.name))
    stem = name_of(path.name)
    yield from (stem[:length] for length in range(len(stem) - 1, 0, -1))


def _refuse_mistakes(table: Path, rows: list[Row], key: str) -> None:
    errors, first = [], dict[Name, Row]()
    for row in rows:
        if (name := name_of(row.cells[key])) and first.setdefault(name, row) is not row:
            errors.append(f"line {row.line}: '{row.cells[key]}' is also on line {first[name].line}")
        try:
            cells.parse_split(row.cells.get("split", ""))
        except ValueError as error:
            errors.append(f"line {row.line}: split '{row.cells['split']}' {error}")
    if errors:
        raise UserError(listing(str(table), errors))


def _level(utterances: list[Utterance], column: str) -> str:
    """A column that differs between one person's recordings is given for each recording."""
    values = defaultdict(set)
    for u in utterances:
        values[u.labels[PARTICIPANT]].add(u.labels[column])
    return PARTICIPANT if all(len(own) == 1 for own in values.values()) else "video"
