"""Our own table, with one utterance to a row."""

from pathlib import Path

from affectmake.corpus.utterance import AUDIO_FILE, COLUMNS, PARTICIPANT
from affectmake.errors import UserError
from affectmake.tables import SUFFIXES, Row, read_table

NAME = "manifest"
LOOKS_FOR = "a .csv, .tsv or .xlsx table, or a folder with utterances.csv (or .tsv, .xlsx)"
RANK = -1  # a table that the user put into a data set's folder wins


def find(path: Path) -> Path | None:
    if path.is_file():
        return path if path.suffix.lower() in (*SUFFIXES, ".txt") else None
    tables = [table for suffix in SUFFIXES if (table := path / f"utterances{suffix}").is_file()]
    if len(tables) > 1:
        names = " and ".join(table.name for table in tables)
        raise UserError(f"{path} holds {names}. Give the one you mean as the corpus.")
    return tables[0] if tables else None


def read(table: Path) -> list[Row]:
    rows = read_table(table, (*COLUMNS, AUDIO_FILE, PARTICIPANT))
    columns = rows[0].cells.keys() if rows else {"media"}
    if not {"media", "text"} & columns:
        raise UserError(f"{table} needs a `media` or a `text` column; it has {', '.join(columns)}")
    if {"video_id", "clip_id"} <= columns and not {"id", "media"} & columns:
        raise UserError(f"{table} is in the MMSA layout. Give its folder as the corpus.")
    return rows
