"""Feeds audio extractors: cut, mix down, resample, and batch across clips."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from affectmake.corpus.clip import MAX_SECONDS, TOO_LONG
from affectmake.extractors.base import AudioExtractor, Sound
from affectmake.media.audio import SILENCE, Excerpt, read_sound, resample
from affectmake.media.recordings import Recording
from affectmake.runners import gaps, work
from affectmake.runners.noise import add_noise
from affectmake.runners.work import Result, Task
from affectmake.util.errors import Problem

# A batch holds at most so much sound, and so much work on one core: a kill loses it.
BATCH_SECONDS, BATCH_COST = 90, 8
FAINT = 10 ** (-50 / 20)
# Sound is clipped if this share of its samples is at full scale.
CLIPPED, FULL_SCALE = 0.001, 0.99


@dataclass(frozen=True)
class _Decoded:
    task: Task
    samples: np.ndarray
    rate: int
    problems: list[Problem]
    channels: np.ndarray | None = None

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate


class AudioDriver:
    def __init__(
        self, extractors: Mapping[str, AudioExtractor], noise: Mapping[str, Any] | None = None
    ) -> None:
        self._extractors, self._noise = extractors, noise
        self._batches = {name: work.Batches(name, e) for name, e in extractors.items()}

    def run(
        self, tasks: Iterable[Task], decode_ahead: bool, save: Callable[[], None]
    ) -> Iterator[Result]:
        """`save` is called after each large batch, so that a kill loses only the one under way."""
        read = work.per_recording(tasks, self._extractors, "audio", self._read)
        batch: list[_Decoded] = []
        most = min(BATCH_SECONDS, BATCH_COST / sum(e.cost for e in self._extractors.values()))
        wanted = max(extractor.batch_seconds for extractor in self._extractors.values())
        for item in work.ahead(read) if decode_ahead else read:
            if not isinstance(item, _Decoded):
                yield item
                continue
            batch.append(item)
            if sum(decoded.seconds for decoded in batch) >= max(most, wanted):
                yield from self._extract(batch)
                batch = []
                if wanted:
                    save()
        yield from self._extract(batch)

    def _read(self, recording: Recording, tasks: Sequence[Task]) -> Iterator[Result | _Decoded]:
        for index, excerpt in read_sound(recording.path, [task.span for task in tasks]):
            recording.confirm()
            decoded = _mixed_down(tasks[index], excerpt)
            if isinstance(decoded, Problem):
                yield from work.masked(tasks[index], self._extractors, decoded)
                continue
            heard: dict[str, Any] = {"samples": decoded.samples}
            if any(e.hears_channels for e in self._extractors.values()):
                heard["channels"] = excerpt.samples
            if self._noise:
                for part, samples in heard.items():
                    heard[part] = add_noise(samples, excerpt.rate, decoded.task.clip, self._noise)
            yield replace(decoded, **heard)

    def _extract(self, batch: list[_Decoded]) -> Iterator[Result]:
        for name, extractor in self._extractors.items():
            wanted = []
            for decoded in batch:
                if name not in decoded.task.features:
                    continue
                if "transcript" in extractor.reads and not decoded.task.clip.text:
                    rows = work.masked_rows(decoded.task.clip, extractor, work.NO_TEXT)
                    yield decoded.task, name, rows
                else:
                    wanted.append(decoded)
            if not wanted:
                continue
            results = self._batches[name]([_sound(decoded, extractor) for decoded in wanted])
            for decoded, rows in zip(wanted, results, strict=True):
                clip = decoded.task.clip
                rows.times = clip.start + np.clip(rows.times, 0, decoded.seconds)
                if clip.sound_gaps and extractor.has_one_row:  # it was measured without them
                    rows.times = clip.start + np.array([[0, decoded.seconds]])
                elif clip.sound_gaps and not isinstance(extractor, gaps.SegmentationExtractor):
                    gaps.mask(rows, clip.sound_gaps)
                rows.problems += decoded.problems
                yield decoded.task, name, rows


def _mixed_down(task: Task, excerpt: Excerpt) -> _Decoded | Problem:
    """The speaker's sound, or the reason why there is none."""
    clip, (channels, length) = task.clip, excerpt.samples.shape
    if length / excerpt.rate > MAX_SECONDS:
        return TOO_LONG
    if clip.channel is not None and clip.channel >= channels:
        return Problem("audio", f"no channel {clip.channel}: it has {channels}, counted from 0")
    if length == 0:
        return Problem("audio", "the span is empty, or lies past the end of the sound")
    samples = excerpt.mono(clip.channel)
    missing = gaps.missing("audio", clip.sound_gaps)
    if (peak := np.abs(samples).max()) < SILENCE:
        return missing[0] if missing else Problem("silence", "silent")
    problems = work.span_problems(clip, "audio", length / excerpt.rate) + missing
    problems += gaps.joins("audio", clip)
    if peak < FAINT:
        decibels = 20 * np.log10(peak)
        problems.append(Problem("silence", f"nearly silent: its peak is {decibels:.0f} dB"))
    used = excerpt.samples if clip.channel is None else samples[None]
    if (share := (np.abs(used) >= FULL_SCALE).mean(axis=1).max()) >= CLIPPED:
        problems.append(Problem("clipping", f"{share:.1%} of its samples are at full scale"))
    if excerpt.damaged and not missing:
        problems.append(Problem("audio", "part of the sound is damaged, and reads as silence"))
    return _Decoded(task, samples, excerpt.rate, problems)


def _sound(decoded: _Decoded, extractor: AudioExtractor) -> Sound:
    def prepared(samples: np.ndarray) -> np.ndarray:
        if extractor.has_one_row:
            samples = gaps.without(samples, decoded.rate, decoded.task.clip)
        samples = resample(samples, decoded.rate, extractor.sample_rate)
        lacking = max(round(extractor.min_seconds * extractor.sample_rate) - len(samples), 0)
        return np.pad(samples, (0, lacking))

    text = decoded.task.clip.text if "transcript" in extractor.reads else ""
    if extractor.hears_channels and decoded.channels is not None:
        return Sound(np.array(list(map(prepared, decoded.channels))), text)
    return Sound(prepared(decoded.samples), text)
