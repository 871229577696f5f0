"""Sampling the rows of a CSV file that OpenFace 2 wrote."""

import io
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from affectmake.corpus.utterance import Region
from affectmake.errors import UserError
from affectmake.tables import separator_of

MAX_BYTES = 4_000_000_000
# Timestamps have three decimals.
TOLERANCE = 0.001
_FRAME = ["timestamp", "success"]
# They tell several faces apart. The corners of the eyes give a face's size and place.
_FACE = ["face_id", *(f"{axis}_{corner}" for axis in "xyXYZ" for corner in (36, 45))]


class Table:
    def __init__(self, path: Path, columns: Sequence[str]) -> None:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is over {MAX_BYTES // 10**9} GB, the limit for such a table")
        wanted = {*_FRAME, *_FACE, *columns}
        try:
            text = path.read_text(encoding="utf-8-sig")
            separator = separator_of(text, _FRAME)
            table = pd.read_csv(
                io.StringIO(text if separator == "," else text.replace(",", ".")),
                sep=separator,
                skipinitialspace=True,
                usecols=lambda name: name.strip() in wanted,
                dtype=float,
            ).rename(columns=str.strip)
        except ValueError as error:
            raise UserError(f"{path} is not a table of OpenFace 2: {error}") from error
        if not set(_FRAME) <= set(table):
            raise UserError(f"{path} is not a table of OpenFace 2: it lacks timestamp or success")
        if lacking := [column for column in columns if column not in table]:
            raise UserError(
                f"{path} lacks {len(lacking)} columns, such as {lacking[0]}. Run OpenFace with all "
                "its outputs, or set `openface.groups` to those that you have."
            )
        self._path, self._columns = path, list(columns)
        self._table = table[np.isfinite(table["timestamp"])].sort_values("timestamp", kind="stable")
        stamps = self._table["timestamp"].unique()
        self._step = float(np.median(np.diff(stamps))) if len(stamps) > 1 else 2 * TOLERANCE
        self.seconds = stamps[-1] + self._step if len(stamps) else 0.0

    def sample(
        self, start: float, end: float, fps: float, region: Region | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Values, times and validity, of the frames on screen every 1/fps s from `start`."""
        starts = start + np.arange(max(math.ceil((end - TOLERANCE - start) * fps), 1)) / fps
        # A frame that comes late does not leave a hole.
        lasts = 2 * self._step
        rows = self._table[self._table["timestamp"].between(start - lasts, end + TOLERANCE)]
        stamps = rows["timestamp"].unique()
        shown = np.r_[-np.inf, stamps][np.searchsorted(stamps, starts + TOLERANCE, "right")]
        face = self._one_face(rows[rows["success"] == 1], region).drop_duplicates("timestamp")
        values = face.set_index("timestamp")[self._columns].reindex(shown).to_numpy()
        valid = np.isfinite(values).all(axis=1) & (starts - shown < lasts)
        times = np.column_stack([starts, np.minimum(starts + 1 / fps, end)])
        return np.nan_to_num(values), times, valid

    def _one_face(self, rows: pd.DataFrame, region: Region | None) -> pd.DataFrame:
        """As the face track does, take the one that is largest for longest."""
        has_several = "face_id" in self._table and self._table["face_id"].nunique() > 1
        if rows.empty or not (has_several or region):
            return rows
        if not set(_FACE) <= set(rows):
            raise UserError(f"{self._path} needs its 2D and 3D landmarks for a face to be chosen")
        if region:
            shares = _places(rows)
            rows = rows[((shares >= region[:2]) & (shares <= region[2:])).all(axis=1)]
        presence = ((rows["x_45"] - rows["x_36"]) ** 2).groupby(rows["face_id"]).sum()
        return rows[rows["face_id"] == presence.idxmax()] if len(rows) else rows


def _places(rows: pd.DataFrame) -> np.ndarray:
    """Where each face is, as shares of the picture's width and height."""
    x, y, *space = (rows[[f"{axis}_36", f"{axis}_45"]].to_numpy() for axis in "xyXYZ")
    pixels, slopes = np.array([x, y]), np.array(space[:2]) / space[2]
    # OpenFace projects through the picture's middle, which gives away the picture's size.
    focal = np.nanmedian(np.diff(x) / np.diff(slopes[0]))
    middle = np.nanmedian(pixels - focal * slopes, axis=(1, 2))
    return pixels.mean(axis=2).T / (2 * middle)
