"""Features pooled over each word, read from HDF5 an utterance at a time."""

from collections.abc import Iterable, Sequence

import numpy as np

from affectmake.extractors.base import Rows
from affectmake.store.feature_file import FeatureFile

# In standard deviations. A unit that hardly fires in training must not swamp the rest later.
CLIP = 5.0


def pool(rows: Rows, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean of the valid rows in each span, weighted by overlap, and which spans have any.

    A span of NaNs, as of a special token or an unaligned word, stands for the whole utterance.
    """
    starts = np.maximum(spans[:, None, 0], rows.times[None, :, 0])
    ends = np.minimum(spans[:, None, 1], rows.times[None, :, 1])
    weights = np.where(np.isnan(starts), 1, (ends - starts).clip(0)) * rows.valid
    totals = weights.sum(axis=1, keepdims=True)
    shares = (weights / np.where(totals > 0, totals, 1)).astype(np.float32)
    return shares @ rows.values, totals[:, 0] > 0


def piece_spans(words: Rows | None, word: Sequence[int]) -> np.ndarray:
    """The times of each piece's word."""
    spans = np.full((len(word), 2), np.nan)
    if words is not None:
        index = np.asarray(word)
        spans[index >= 0] = words.times[index[index >= 0]]
    return spans


class AlignedFeature:
    """One feature file, standardised by the valid rows of the training utterances."""

    def __init__(self, file: FeatureFile, training_rows: Iterable[int]) -> None:
        self._file = file
        count, mean, squares = 0, np.zeros(len(file.columns)), np.zeros(len(file.columns))
        for row in training_rows:
            rows = file.rows(row)
            if len(values := rows.values[rows.valid].astype(np.float64)):
                before = values - mean
                count += len(values)
                mean += before.sum(axis=0) / count
                squares += (before * (values - mean)).sum(axis=0)
        std = np.sqrt(squares.clip(0) / max(count, 1))
        self.mean = mean.astype(np.float32)
        # A column that never varied in training has taught the model nothing, and stays at zero.
        self.scale = np.divide(1, std, np.zeros_like(std), where=std > 1e-8).astype(np.float32)

    def read(self, row: int, spans: np.ndarray) -> np.ndarray:
        """Zeros, which are the training mean, where a span has no valid row."""
        values, present = pool(self._file.rows(row), spans)
        return ((values - self.mean) * self.scale).clip(-CLIP, CLIP) * present[:, None]
