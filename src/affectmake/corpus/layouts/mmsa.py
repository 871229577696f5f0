"""MMSA's layout of CMU-MOSI, CMU-MOSEI and CH-SIMS: label.csv beside Raw/<video>/<clip>.mp4."""

from functools import cache
from pathlib import Path

from affectmake.corpus.cells import plain_count
from affectmake.corpus.utterance import COLUMNS
from affectmake.errors import UserError
from affectmake.files import visible
from affectmake.tables import Row, read_table

NAME = "MMSA"
LOOKS_FOR = (
    "a folder with label.csv (video_id, clip_id, text, label, mode) and Raw/<video>/<clip>.mp4"
)


def find(path: Path) -> Path | None:
    table = path / "label.csv"
    return table if table.is_file() else None


def read(table: Path) -> list[Row]:
    has_media = (table.parent / "Raw").is_dir()
    clips_in = cache(lambda video: visible(table.parent / "Raw" / video, ".mp4"))
    rows = []
    for row in read_table(table, ("video_id", "clip_id", "mode", *COLUMNS)):
        cells = dict(row.cells)
        video, clip = cells.pop("video_id", ""), plain_count(cells.pop("clip_id", ""))
        if not (video and clip):
            raise UserError(f"{table}, line {row.line}: video_id and clip_id are both needed")
        if has_media and clip not in (clips := clips_in(video)):
            # A spreadsheet drops the zeros that CH-SIMS has before its clips' numbers.
            clip = next((name for name in clips if name.lstrip("0") == clip.lstrip("0")), clip)
        cells |= {"id": f"{video}_{clip}", "video": video}
        if "mode" in cells:
            cells["split"] = cells.pop("mode")
        if has_media:
            cells["media"] = f"Raw/{video}/{clip}.mp4"
        rows.append(Row(row.line, cells))
    return rows
