"""VGGish's last layer, for each whole 0.96 s."""

from collections.abc import Sequence
from typing import ClassVar

from affectmake.data import Rows
from affectmake.extractors.base import TORCH, AudioExtractor, Sound
from affectmake.weights import Weighted


class Vggish(AudioExtractor):
    name = "vggish"
    density = 140
    bundled: ClassVar = {"torchvggish": "0.2"}
    min_seconds = 0.975  # 96 windows of 25 ms, 10 ms apart
    is_network = True
    imports = TORCH

    class Settings(Weighted):
        @property
        def source(self) -> str:
            return "vggish"

    def load(self, device: str) -> None:
        from affectmake.extractors.vggish.network import VggishNetwork

        self._network = VggishNetwork(self.weights, device)
        self.number_columns(self._network.width)

    def extract(self, sounds: Sequence[Sound]) -> list[Rows]:
        embedded = self._network.embed([sound.samples for sound in sounds])
        return [Rows.evenly(values, self._network.seconds) for values in embedded]
