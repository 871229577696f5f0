"""The words in a window of speech, by Whisper. Each valid row is a word."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import BeforeValidator, StringConstraints

from affectmake.corpus.cutting import Span, Timed, stretches
from affectmake.data import Rows
from affectmake.extractors.base import TORCH, Sound
from affectmake.runners.gaps import SegmentationExtractor
from affectmake.schema import Section
from affectmake.segmentation.voice import Voice
from affectmake.util.errors import Problem
from affectmake.util.hardware import DYNAMIC_INT8
from affectmake.weights import ModelName, Pretrained

if TYPE_CHECKING:
    from affectmake.segmentation.whisper import Transcription

# Whisper gets this much around each stretch of speech, and none of what lies between.
# It invents words over silence and music.
AROUND = 0.2
MOST_SECONDS = 30
# Speech this long in which no word begins was skipped. Whisper then gets each half by itself.
SKIPPED_SECONDS = 2.5
LEAST_HALVED = 5.0

# YAML reads Norwegian's code as false.
Language = Annotated[
    str, StringConstraints(to_lower=True), BeforeValidator(lambda v: "no" if v is False else v)
]


class Transcript(SegmentationExtractor):
    name = "transcript"
    libraries = Voice.libraries
    version = 3
    cost = 0.25
    fast_formats = (DYNAMIC_INT8, "float16")
    batch_seconds = 420
    imports = (*TORCH, "transformers", "affectmake.segmentation.whisper")
    is_network = True
    has_tokens = True

    class Settings(Pretrained):
        model: ModelName = "openai/whisper-small"
        language: Language = "auto"

    def load(self, device: str) -> None:
        from affectmake.segmentation.whisper import Whisper

        self._whisper = Whisper(self.weights, self.settings.language, device, self.numbers)
        self._voice = Voice(Section())
        self._voice.load(device)
        self.columns = ["word"]

    def extract(self, sounds: Sequence[Sound]) -> list[Rows]:
        from affectmake.segmentation.silero import levelled

        parts = [_Part(levelled(sound.samples), self._speech(sound.samples)) for sound in sounds]
        return [self._rows(readings) for readings in self._read(parts)]

    def _speech(self, samples: np.ndarray) -> list[Span]:
        length = len(samples) / self.sample_rate
        near = [(max(a - AROUND, 0), min(b + AROUND, length)) for a, b in self._voice.find(samples)]
        return stretches(near, pause=1e-9)

    def _read(self, parts: list[_Part]) -> list[list[Transcription]]:
        """Each as a whole, or else in halves. Words are timed within the whole sound."""
        fitting = [part for part in parts if 0 < part.seconds <= MOST_SECONDS]
        found: dict[_Part, list[Transcription]] = {part: [] for part in parts if not part.spans}
        for part, result in zip(
            fitting, self._whisper.read([p.joined() for p in fitting]), strict=True
        ):
            starts = [0, *(word.start for word in result.words), part.seconds]
            is_whole = max(b - a for a, b in pairwise(starts)) < SKIPPED_SECONDS
            if is_whole or part.seconds < LEAST_HALVED:
                words = [_placed(word, part.spans) for word in result.words]
                found[part] = [replace(result, words=words)]
        if rest := [part for part in parts if part not in found]:
            halves = iter(self._read([half for part in rest for half in part.halves()]))
            found |= {part: [*next(halves), *next(halves)] for part in rest}
        return [found[part] for part in parts]

    def _rows(self, readings: list[Transcription]) -> Rows:
        words = [word for reading in readings for word in reading.words]
        others = (r.language for r in readings if r.words and r.language != "en")
        problems = [
            Problem("language", f"taken for the language '{code}' (see `transcript.language`)")
            for code in dict.fromkeys(others if self.settings.language == "auto" else ())
        ]
        rows = words or [Timed(0, 0)]
        return Rows(
            np.ones((len(rows), 1)),
            np.array([word[:2] for word in rows], float),
            np.full(len(rows), bool(words)),
            [word.text for word in rows],
            range(len(rows)),
            problems,
        )


@dataclass(frozen=True, eq=False)
class _Part:
    """Some stretches of a sound, which Whisper gets with nothing between them."""

    samples: np.ndarray
    spans: list[Span]

    @property
    def seconds(self) -> float:
        return sum(end - start for start, end in self.spans)

    def joined(self) -> np.ndarray:
        rate = Transcript.sample_rate
        return np.concatenate(
            [self.samples[round(a * rate) : round(b * rate)] for a, b in self.spans]
        )

    def halves(self) -> list[_Part]:
        halves = _halves(self.samples, Transcript.sample_rate, self.spans)
        return [_Part(self.samples, spans) for spans in halves]


def _placed(word: Timed, spans: list[Span]) -> Timed:
    """A word at its time in the whole sound, within the span that holds its end.

    Its start is no guide: after a pause, attention moves on to the next word at once.
    """
    ends = np.cumsum([end - start for start, end in spans])
    index = int(np.searchsorted(ends[:-1], word.end - 0.1))
    start, end = np.clip(np.add(word[:2], spans[index][1] - ends[index]), *spans[index])
    return Timed(start, end, word.text)


def _halves(samples: np.ndarray, rate: int, spans: list[Span]) -> tuple[list[Span], list[Span]]:
    """Parted at a pause near the middle, or else where it is quietest there."""
    ends = np.cumsum([end - start for start, end in spans])
    index = int(np.abs(ends - ends[-1] / 2).argmin())
    if abs(ends[index] / ends[-1] - 0.5) < 0.3:
        return spans[: index + 1], spans[index + 1 :]
    index = int(np.searchsorted(ends, ends[-1] / 2))
    start, end = spans[index]
    times = np.linspace(start + (end - start) / 3, end - (end - start) / 3, 50)
    middle = min(times, key=lambda t: samples[int(t * rate) - 800 : int(t * rate) + 800].var())
    return [*spans[:index], (start, middle)], [(middle, end), *spans[index + 1 :]]
