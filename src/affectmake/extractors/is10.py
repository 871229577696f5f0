"""openSMILE's functionals of the INTERSPEECH 2010 Paralinguistic Challenge."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from affectmake.extractors.base import AudioExtractor, Rows, Sound
from affectmake.schema import Section

# openSMILE converts to int16 without clipping, so +1.0 would wrap around.
LOUDEST = 32767 / 32768


class Is10(AudioExtractor):
    name = "is10"
    libraries = ("opensmile",)
    has_one_row = True

    class Settings(Section):
        sample_rate: int = Field(16000, ge=8000, le=96000)

    def load(self, device: str) -> None:
        import opensmile

        self._smile = opensmile.Smile(opensmile.FeatureSet.IS10, opensmile.FeatureLevel.Functionals)
        self.sample_rate = self.settings.sample_rate
        self.columns = self._smile.feature_names

    def extract(self, sounds: Sequence[Sound]) -> list[Rows]:
        return [self._functionals(sound.samples) for sound in sounds]

    def _functionals(self, samples: np.ndarray) -> Rows:
        values = self._smile(samples.clip(-1, LOUDEST), self.sample_rate).reshape(1, -1)
        return Rows(values, np.array([[0, len(samples) / self.sample_rate]]))
