"""openSMILE's functionals and the frames beneath them; by default those of INTERSPEECH 2010."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from affectmake.data import Rows
from affectmake.extractors.base import AudioExtractor, Sound
from affectmake.schema import Section

# openSMILE converts to int16 without clipping, so +1.0 would wrap around.
LOUDEST = 32767 / 32768
HOP_SECONDS = 0.01
# Past it, the frames that openSMILE keeps, 3 MB a second, are worth setting it up anew.
LONG_SECONDS = 30
RING_BUFFER = b"""
writer.levelconf.isRb = 1
writer.levelconf.growDyn = 0
writer.levelconf.nT = 100
"""
FeatureSet = Literal[
    "IS09", "IS10", "IS11", "IS12", "IS13", "ComParE_2016", "GeMAPSv01b", "eGeMAPSv02", "emobase"
]


class Smile(AudioExtractor):
    libraries = imports = ("opensmile",)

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
        seconds = len(samples) / self.sample_rate
        with self._smile_for(seconds) as smile:
            values = smile(samples.clip(-1, LOUDEST), self.sample_rate)
        step = seconds if self.has_one_row else HOP_SECONDS
        return Rows.evenly(values.reshape(len(self.columns), -1).T, step)

    @contextmanager
    def _smile_for(self, seconds: float) -> Iterator[Any]:
        """IS10, IS11, IS12 and emobase keep every frame and spectrum until the sound ends.

        A ring buffer at each framer, which the later steps inherit, gives the same values.
        The other sets have one already, in the files that they include.
        """
        import opensmile

        config = Path(self._smile.config_path).read_bytes() if seconds > LONG_SECONDS else b""
        if not (framers := re.findall(rb"^\[\w+:cFramer\]", config, re.MULTILINE)):
            yield self._smile
            return
        with tempfile.TemporaryDirectory(prefix="affectmake-") as folder:
            path = Path(folder, "ring.conf")
            path.write_bytes(b"\n".join([config, *(framer + RING_BUFFER for framer in framers)]))
            yield opensmile.Smile(str(path), self._smile.feature_level)


class Is10(Smile):
    name = "is10"
    density = 350
    has_one_row = True


class Is10Lld(Smile):
    name = "is10_lld"
    density = 8000
