"""What the drivers share: tasks, masked rows, and the rules for utterances that cannot be read."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from affectmake.corpus.clip import MAX_SECONDS, TOO_LONG, Clip
from affectmake.data import Rows
from affectmake.extractors.base import Extractor
from affectmake.media.container import Unreadable
from affectmake.media.recordings import Recording
from affectmake.runners.stopwatch import timing
from affectmake.util.errors import UNREADABLE, Problem
from affectmake.util.gpus import is_gpu_full

SHORT_SECONDS = 1.0
# Streams of one file differ a little in length. Beyond this, a span is said to be cut short.
SLACK_SECONDS = 0.25
NO_TEXT = Problem("text", "no transcript")
NO_SOUND, NO_PICTURE = Problem("audio", "no audio stream"), Problem("video", "no picture")
UTTERANCES_AHEAD = 4


@dataclass(frozen=True, eq=False)
class Task:
    """A clip, and the features that it lacks."""

    clip: Clip
    features: tuple[str, ...]

    @property
    def span(self) -> tuple[float, float]:
        """What to decode. Headers can understate a length, so this too stops past the limit."""
        start, end = self.clip.start, self.clip.end
        return start, min(np.inf if end is None else end, start + MAX_SECONDS + 1)


Result = tuple[Task, str, Rows]
Extractors = Mapping[str, Extractor]


def masked(task: Task, extractors: Extractors, problem: Problem) -> Iterator[Result]:
    for name in task.features:
        yield task, name, masked_rows(task.clip, extractors[name], problem)


def masked_rows(clip: Clip, extractor: Extractor, problem: Problem) -> Rows:
    """Invalid zeros: a row per word where rows are words, else one row over the whole span."""
    if extractor.has_tokens:
        words = clip.text.split() if "transcript" in extractor.reads else []
        tokens, word = (words, list(range(len(words)))) if words else ([""], [-1])
        times = np.full((len(tokens), 2), np.nan)
    else:
        tokens, word = None, None
        times = np.array([[clip.start, clip.start if clip.end is None else clip.end]])
        if "span" not in extractor.reads:  # it is not in the key
            times = np.full((1, 2), np.nan)
    values = np.zeros((len(times), len(extractor.columns)), np.float32)
    return Rows(values, times, np.zeros(len(times), bool), tokens, word, [problem])


def span_problems(clip: Clip, stage: str, seconds_found: float) -> list[Problem]:
    problems = []
    file = clip.file_for(stage)
    expected = clip.end if clip.end is not None else file and file.seconds
    if expected and clip.start + seconds_found < expected - SLACK_SECONDS:
        text = f"the {stage} ends at {clip.start + seconds_found:.2f} s, before {expected:.2f} s"
        problems.append(Problem(stage, text))
    if clip.seconds < SHORT_SECONDS:
        problems.append(Problem("span", f"only {clip.seconds:.2f} s long"))
    return problems


def per_recording[T](
    tasks: Iterable[Task],
    extractors: Extractors,
    kind: str,
    read: Callable[[Recording, Sequence[Task]], Iterator[T]],
) -> Iterator[Result | T]:
    """Call `read` on each recording's tasks, and mask those that it cannot serve."""
    for recording, group in groupby(tasks, lambda task: task.clip.file_for(kind)):
        readable = []
        for task in group:
            if recording is None:
                yield from masked(task, extractors, Problem("corpus", "has no media"))
            elif recording.fault:
                yield from masked(task, extractors, Problem(UNREADABLE, recording.fault))
            elif task.clip.seconds > MAX_SECONDS:
                yield from masked(task, extractors, TOO_LONG)
            elif not (recording.has_sound if kind == "audio" else recording.has_picture):
                yield from masked(task, extractors, NO_SOUND if kind == "audio" else NO_PICTURE)
            else:
                readable.append(task)
        if not (recording and readable):
            continue
        try:
            yield from read(recording, readable)
        except Unreadable as error:  # raised before the first frame, so no task is under way
            recording.confirm()
            for task in readable:
                yield from masked(task, extractors, Problem(UNREADABLE, str(error)))


def ahead[T](items: Iterator[T]) -> Iterator[T]:
    """Makes the next items in a thread, so a GPU or an encoder does not wait for the decoder."""
    pool = ThreadPoolExecutor(1)
    try:
        coming = deque(pool.submit(next, items, None) for _ in range(UTTERANCES_AHEAD))
        while (item := coming.popleft().result()) is not None:
            coming.append(pool.submit(next, items, None))
            yield item
    finally:
        pool.shutdown(cancel_futures=True)


class Batches:
    """Calls an extractor, from then on with half as much whenever the GPU's memory runs out."""

    def __init__(self, name: str, extractor: Any) -> None:
        self._name, self._extractor, self._most = name, extractor, sys.maxsize

    def __call__(self, items: Sequence[Any]) -> list[Any]:
        results: list[Any] = []
        while items:
            part = items[: self._most]
            try:
                with timing(self._name):
                    results.extend(self._extractor.extract(part))
                items = items[len(part) :]
            except RuntimeError as error:
                if len(part) == 1 or not is_gpu_full(error):
                    raise
                self._most = len(part) // 2
        return results
