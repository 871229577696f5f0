"""Layers of a Hugging Face speech encoder, such as wav2vec2 or Whisper, pooled over time."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from affectmake.data import Rows
from affectmake.extractors.base import TRANSFORMERS, AudioExtractor, Sound
from affectmake.weights import ModelName, Pretrained


class Speech(AudioExtractor):
    name = "speech"
    density = 7700
    cost = 0.06
    imports = TRANSFORMERS
    fast_formats = ("bfloat16", "float16")
    is_network = True

    class Settings(Pretrained):
        model: ModelName = "facebook/wav2vec2-base-960h"
        # None is the middle one, and `middle-third` gives several side by side.
        layer: int | Literal["middle-third"] | None = None
        pool: int = Field(5, ge=1, le=10**6)
        pad: bool = True

    def load(self, device: str) -> None:
        from affectmake.extractors.speech.network import SpeechEncoder

        layer, pad = self.settings.layer, self.settings.pad
        self._encoder = SpeechEncoder(self.weights, layer, pad, device, self.numbers)
        self.sample_rate = self._encoder.sample_rate
        self.number_columns(self._encoder.width)

    def extract(self, sounds: Sequence[Sound]) -> list[Rows]:
        return [self._pooled(sound.samples) for sound in sounds]

    def _pooled(self, samples: np.ndarray) -> Rows:
        frames = self._encoder.encode(samples)
        edges = np.r_[np.arange(0, len(frames), self.settings.pool), len(frames)]
        values = np.add.reduceat(frames, edges[:-1], dtype=float) / np.diff(edges)[:, None]
        seconds = len(samples) / self.sample_rate / len(frames)
        return Rows(values, seconds * np.column_stack([edges[:-1], edges[1:]]))
