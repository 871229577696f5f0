"""openSMILE's functionals and the frames beneath them; by default those of INTERSPEECH 2010."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from affectmake.extractors.base import AudioExtractor, Rows, Sound
from affectmake.schema import Section

# openSMILE converts to int16 without clipping, so +1.0 would wrap around.
LOUDEST = 32767 / 32768
HOP_SECONDS = 0.01
FeatureSet = Literal[
    "IS09", "IS10", "IS11", "IS12", "IS13", "ComParE_2016", "GeMAPSv01b", "eGeMAPSv02", "emobase"
]


class Smile(AudioExtractor):
    libraries = ("opensmile",)

    class Settings(Section):
        feature_set: FeatureSet = "IS10"
        sample_rate: int = Field(16000, ge=8000, le=96000)

    def load(self, device: str) -> None:
        import opensmile

        level = "Functionals" if self.has_one_row else "LowLevelDescriptors"
        self._smile = opensmile.Smile(
            opensmile.FeatureSet[self.settings.feature_set], opensmile.FeatureLevel[level]
        )
        self.sample_rate = self.settings.sample_rate
        self.columns = self._smile.feature_names

    def extract(self, sounds: Sequence[Sound]) -> list[Rows]:
        return [self._rows(sound.samples) for sound in sounds]

    def _rows(self, samples: np.ndarray) -> Rows:
        values = self._smile(samples.clip(-1, LOUDEST), self.sample_rate)
        step = len(samples) / self.sample_rate if self.has_one_row else HOP_SECONDS
        return Rows.evenly(values.reshape(len(self.columns), -1).T, step)


class Is10(Smile):
    name = "is10"
    density = 350
    has_one_row = True


class Is10Lld(Smile):
    name = "is10_lld"
    density = 8000
