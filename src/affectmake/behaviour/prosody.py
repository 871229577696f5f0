"""The signal of the sound: speech, level and pitch every 10 ms, whoever is speaking."""

from collections.abc import Sequence

import numpy as np

from affectmake.data import Rows
from affectmake.extractors.base import TORCH, Sound
from affectmake.runners.gaps import SegmentationExtractor
from affectmake.schema import Section
from affectmake.segmentation.voice import Voice

STEP = 0.01
# `formant_power` is that which an opening mouth lets through.
COLUMNS = ["speech", "power", "formant_power", "pitch_hz"]
FORMANTS = (800, 3400)
WINDOW_SECONDS = 0.02


class Prosody(SegmentationExtractor):
    name = "prosody"
    libraries = Voice.libraries
    cost = 0.01
    imports = TORCH

    def load(self, device: str) -> None:
        self._voice = Voice(Section())
        self._voice.load(device)
        self.columns = COLUMNS

    def extract(self, sounds: Sequence[Sound]) -> list[Rows]:
        return [Rows.evenly(self._values(sound.samples), STEP) for sound in sounds]

    def _values(self, samples: np.ndarray) -> np.ndarray:
        from scipy import fft

        from affectmake.behaviour.pitch import track_pitch, windows_of

        rate = self.sample_rate
        step, size = round(STEP * rate), round(WINDOW_SECONDS * rate)
        windows = windows_of(samples, size, step)
        speech = np.zeros(len(windows))
        for start, end in self._voice.find(samples):
            speech[round(start / STEP) : round(end / STEP)] = 1
        low, high = (round(hertz * WINDOW_SECONDS) for hertz in FORMANTS)
        spectra = fft.rfft(windows * np.hanning(size).astype(np.float32))[:, low:high]
        formants = np.square(np.abs(spectra) / size).sum(axis=1)
        return np.c_[speech, windows.var(axis=1), formants, track_pitch(samples, rate, step)]
