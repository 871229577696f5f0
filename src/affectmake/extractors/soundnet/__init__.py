"""conv7 of SoundNet-8. The layer after it needs at least 4 s."""

from collections.abc import Sequence

import numpy as np

from affectmake.data import Rows
from affectmake.extractors.base import TORCH, AudioExtractor, Sound
from affectmake.weights import Weighted


class SoundNet(AudioExtractor):
    name = "soundnet"
    density = 3000
    sample_rate = 22050
    min_seconds = 0.21  # what is shorter leaves its last pooling nothing
    cost = 0.005
    imports = TORCH
    is_network = True

    class Settings(Weighted):
        @property
        def source(self) -> str:
            return "soundnet8"

    def load(self, device: str) -> None:
        from affectmake.extractors.soundnet.network import SoundNetwork

        self._network = SoundNetwork(self.weights, device)
        self.number_columns(self._network.width)

    def extract(self, sounds: Sequence[Sound]) -> list[Rows]:
        return [self._steps(sound.samples) for sound in sounds]

    def _steps(self, samples: np.ndarray) -> Rows:
        network = self._network
        values = network.embed(samples)
        edges = network.first + network.hop * (np.arange(len(values) + 1) - 0.5)
        edges[-1] = max(edges[-1], len(samples))
        return Rows(values, np.column_stack([edges[:-1], edges[1:]]) / self.sample_rate)
