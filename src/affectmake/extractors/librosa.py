"""The librosa frames of DFF-ATMF: MFCC, spectral centroid, chroma and spectral contrast."""

import warnings
from collections.abc import Sequence

import numpy as np
from pydantic import Field

from affectmake.extractors.base import AudioExtractor, Rows, Sound
from affectmake.schema import Section

HOP = 512


class Librosa(AudioExtractor):
    name = "librosa"
    libraries = ("librosa",)
    sample_rate = 22050
    cost = 0.01

    class Settings(Section):
        n_mfcc: int = Field(13, ge=1, le=128)

    def load(self, device: str) -> None:
        self.columns = [
            *(f"mfcc_{index}" for index in range(self.settings.n_mfcc)),
            "spectral_centroid",
            *(f"chroma_stft_{index}" for index in range(12)),
            *(f"spectral_contrast_{index}" for index in range(7)),
        ]

    def extract(self, sounds: Sequence[Sound]) -> list[Rows]:
        return [self._frames(sound.samples) for sound in sounds]

    def _frames(self, samples: np.ndarray) -> Rows:
        import librosa

        rate, feature = self.sample_rate, librosa.feature
        magnitude = np.abs(librosa.stft(samples, hop_length=HOP))
        power = magnitude**2
        decibels = librosa.power_to_db(feature.melspectrogram(S=power, sr=rate))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Trying to estimate tuning")  # no pitch: A440 is used
            chroma = feature.chroma_stft(S=power, sr=rate)
        values = np.vstack(
            [
                feature.mfcc(S=decibels, n_mfcc=self.settings.n_mfcc),
                feature.spectral_centroid(S=magnitude, sr=rate),
                chroma,
                feature.spectral_contrast(S=magnitude, sr=rate),
            ]
        ).T
        return Rows(values, (np.arange(len(values))[:, None] + [-0.5, 0.5]) * HOP / rate)
