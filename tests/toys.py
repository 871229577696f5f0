"""A plug-in with extractors and a model that cost nothing, for tests of the workflow."""

import time
from pathlib import Path

import numpy as np

from affectmake.extractors import AudioExtractor, FaceExtractor, Rows, TextExtractor
from affectmake.models import Model, Outcome
from affectmake.schema import Section
from affectmake.weights import ModelName, Pretrained


class Level(AudioExtractor):
    """The mean sample of each tenth of a second."""

    name = "level"

    def load(self, device):
        self.columns = ["level"]

    def extract(self, sounds):
        frames = [s.samples[: len(s.samples) // 1600 * 1600].reshape(-1, 1600) for s in sounds]
        return [
            Rows(own.mean(axis=1, keepdims=True), (np.arange(len(own))[:, None] + [0, 1]) / 10)
            for own in frames
        ]


class Pace(AudioExtractor):
    """Reads sound and transcript, as `words` does."""

    name = "pace"
    reads = (*AudioExtractor.reads, "transcript")

    def load(self, device):
        self.columns = ["letters_per_sample"]

    def extract(self, sounds):
        return [
            Rows(np.array([[len(s.text) / len(s.samples)]]), np.array([[0, 1]])) for s in sounds
        ]


class Colour(FaceExtractor):
    name = "colour"

    def load(self, device):
        self.columns = ["red", "green", "blue"]

    def extract(self, faces):
        return np.array([face.crop.mean(axis=(0, 1)) for face in faces])


class Letters(TextExtractor):
    """Each word's length, times the number in its weights file."""

    name = "letters"

    class Settings(Pretrained):
        model: ModelName = "none"

    def load(self, device):
        self._factor = float(self.weights.files()[0].read_text())
        self.columns = ["letters"]

    def extract(self, texts):
        return [
            Rows(
                np.array([[self._factor * len(word)] for word in words]),
                np.full((len(words), 2), np.nan),
                tokens=words,
                word=range(len(words)),
            )
            for words in map(str.split, texts)
        ]


class Mean(Model):
    """The mean training label, nudged by every feature so that stale ones would show."""

    name = "mean"

    class Settings(Section):
        nudge: float = 0.001

    def fit(self, lesson):
        (lesson.folder / "checkpoint").write_text("toy")
        mean = np.mean([example.label for example in lesson.train])
        sums = [
            sum(float(file.rows(example.row).values.sum()) for file in lesson.features.values())
            for example in lesson.questions
        ]
        return Outcome([float(mean + self.settings.nudge * total) for total in sums])


class Gate(Level):
    """Stands for a network. It waits for the file `wait_for`, and says so in another."""

    name = "gate"
    is_network = True

    class Settings(Section):
        wait_for: str = "/"

    def load(self, device):
        super().load(device)
        while not (path := Path(self.settings.wait_for)).exists():
            path.with_suffix(".waiting").touch()
            time.sleep(0.1)
