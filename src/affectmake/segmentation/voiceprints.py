"""What tells speakers apart: the sound of the voice, and the level of each channel."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np

from affectmake.corpus.cutting import Span, stretches
from affectmake.data import Rows
from affectmake.extractors.base import TORCH, Sound
from affectmake.runners.gaps import SegmentationExtractor
from affectmake.schema import Section
from affectmake.segmentation.voice import Voice

WINDOW, HOP = 1.4, 0.25
# A window spans no longer pause, since the speaker may change there.
PAUSE = 0.3
MOST_CHANNELS, LEVEL_SECONDS = 8, 0.05


class Voiceprints(SegmentationExtractor):
    """Each valid row is the embedding of a window of speech."""

    name = "voiceprints"
    libraries = Voice.libraries
    bundled: ClassVar = {"resemblyzer": "0.1.4"}
    cost = 0.03
    imports = TORCH

    def load(self, device: str) -> None:
        from affectmake.segmentation.ge2e import WIDTH, VoiceEncoder

        self._encoder, self._voice = VoiceEncoder(), Voice(Section())
        self._voice.load(device)
        self.number_columns(WIDTH)

    def extract(self, sounds: Sequence[Sound]) -> list[Rows]:
        return [self._rows(sound.samples) for sound in sounds]

    def _rows(self, samples: np.ndarray) -> Rows:
        if not (spans := list(_windows(self._voice.find(samples)))):
            return Rows(np.zeros((1, len(self.columns))), np.zeros((1, 2)), np.array([False]))
        edges = np.round(np.multiply(spans, self.sample_rate)).astype(int)
        return Rows(self._encoder.embed([samples[a:b] for a, b in edges]), np.array(spans))


def _windows(speech: Sequence[Span]) -> Iterator[Span]:
    for start, end in stretches(speech, PAUSE):
        room = max(end - start - WINDOW, 0)
        for first in np.linspace(start, start + room, round(room / HOP) + 1):
            yield first, min(first + WINDOW, end)


class Levels(SegmentationExtractor):
    """The power of each channel. Those that the recording lacks have none."""

    name = "levels"
    hears_channels = True
    cost = 0.002

    def load(self, device: str) -> None:
        self.number_columns(MOST_CHANNELS)

    def extract(self, sounds: Sequence[Sound]) -> list[Rows]:
        step, results = round(LEVEL_SECONDS * self.sample_rate), []
        for channels in (sound.samples[:MOST_CHANNELS] for sound in sounds):
            length = channels.shape[1] // step * step
            frames = channels[:, :length].reshape(len(channels), -1, step)
            power = np.pad(frames.var(axis=2), ((0, MOST_CHANNELS - len(channels)), (0, 0)))
            results.append(Rows.evenly(power.T, LEVEL_SECONDS))
        return results
