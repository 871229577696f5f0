"""When somebody speaks, by Silero's detector. Each valid row is a stretch of speech."""

from collections.abc import Iterator, Sequence

import numpy as np

from affectmake.corpus.cutting import stretches
from affectmake.data import Rows
from affectmake.extractors.base import TORCH, Sound
from affectmake.runners.gaps import SegmentationExtractor

# Speech begins above the first probability, and lasts until it falls below the second.
ON, OFF = 0.5, 0.35
SHORTEST_GAP, SHORTEST_SPEECH = 0.1, 0.15


class Voice(SegmentationExtractor):
    name = "voice"
    version = 1  # `Transcript` calls `find`, so raise its version too
    libraries = ("silero-vad",)  # its wheel holds the weights
    cost = 0.005
    imports = TORCH

    def load(self, device: str) -> None:
        from affectmake.segmentation.silero import Silero

        self._network = Silero()
        self.columns = ["speech"]

    def extract(self, sounds: Sequence[Sound]) -> list[Rows]:
        return [_rows(self.find(sound.samples)) for sound in sounds]

    def find(self, samples: np.ndarray) -> list[tuple[float, float]]:
        step, length = self._network.step_seconds, len(samples) / self.sample_rate
        runs = _runs(self._network.probabilities(samples))
        speech = stretches([(a * step, min(b * step, length)) for a, b in runs], SHORTEST_GAP)
        return [(start, end) for start, end in speech if end - start >= SHORTEST_SPEECH]


def _runs(probabilities: np.ndarray) -> Iterator[tuple[int, int]]:
    first = None
    for index, probability in enumerate([*probabilities, 0]):
        if first is None and probability >= ON:
            first = index
        elif first is not None and probability < OFF:
            yield first, index
            first = None


def _rows(speech: list[tuple[float, float]]) -> Rows:
    times = np.array(speech or [(0, 0)], float)
    return Rows(np.ones((len(times), 1)), times, np.full(len(times), bool(speech)))
