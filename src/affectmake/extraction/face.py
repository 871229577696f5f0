"""Feeds face extractors: sample frames, follow one face, and batch its crops across clips."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from PIL.Image import Image

from affectmake.errors import Problem
from affectmake.extraction import work
from affectmake.extraction.speaker import SpeakerChooser
from affectmake.extraction.work import Result, Task
from affectmake.extractors.base import FaceExtractor, Rows
from affectmake.extractors.faces import Faces
from affectmake.media.faces import Face, Tracker, cut_out
from affectmake.media.recordings import Recording
from affectmake.media.video import Sample, read_pictures
from affectmake.store.recipes import FACE_TRACK, MAX_SECONDS, TOO_LONG, Clip

BATCH_FACES = 48
# Fixed, and counted from the utterance's start, so that no detection depends on other utterances.
DETECT_FRAMES = 8
MOST_FACES = 6


@dataclass
class _Watcher:
    """Follows the face through one utterance, or replays its stored track."""

    task: Task
    finder: Faces
    stored: Rows | None
    tracker: Tracker
    times: list[tuple[float, float]] = field(default_factory=list)
    undetected: dict[int, Image] = field(default_factory=dict)
    faces: dict[int, Face] = field(default_factory=dict)

    def see(self, sample: Sample) -> None:
        frame = len(self.times)
        recording = self.task.clip.recording
        length = (recording and recording.seconds) or 0  # a header's, which can be too short
        self.times.append(
            (sample.start, length if sample.start < length < sample.end else sample.end)
        )
        if sample.picture is None:
            return
        if self.stored is None:
            self.undetected[frame] = sample.picture
            if len(self.undetected) == DETECT_FRAMES:
                self._detect()
        elif self.stored.values[frame : frame + 1].any():
            self.faces[frame] = cut_out(sample.picture, self.stored.values[frame])

    def finish(self, chooser: SpeakerChooser) -> list[Problem]:
        """Settle on one face."""
        if self.stored is not None:
            return self.stored.problems
        self._detect()
        tracks, clip, frames = self.tracker.ranked(), self.task.clip, len(self.times)
        problems = work.span_problems(clip, "video", self.times[-1][1] - clip.start)
        if tracks:
            track, doubts = chooser.choose(self.task, tracks, np.array(self.times))
            self.faces, problems = track.faces, problems + doubts
        if missing := frames - len(self.faces):
            text = f"no face in {missing} of {frames} frames" if self.faces else "no face"
            problems.append(Problem(FACE_TRACK, text))
        return problems

    def _detect(self) -> None:
        pictures, self.undetected = self.undetected, {}
        found = self.finder.detect(list(pictures.values())) if pictures else []
        for (frame, picture), rows in zip(pictures.items(), found, strict=True):
            if region := self.task.clip.region:
                centres = (rows[:, :2] + rows[:, 2:4]) / 2 / picture.size
                rows = rows[((centres >= region[:2]) & (centres <= region[2:])).all(axis=1)]
            self.tracker.add(frame, [cut_out(picture, row) for row in rows[:MOST_FACES]])


@dataclass
class _Queue:
    """Faces that wait for a full batch, and the utterances that wait for their faces."""

    name: str
    extractor: FaceExtractor
    faces: deque[tuple[Rows, int, Face]] = field(default_factory=deque)
    utterances: deque[tuple[Task, Rows]] = field(default_factory=deque)

    def add(self, watcher: _Watcher, problems: list[Problem]) -> None:
        frames = len(watcher.times)
        values = np.zeros((frames, len(self.extractor.columns)), np.float32)
        valid = np.isin(np.arange(frames), list(watcher.faces))
        rows = Rows(values, np.array(watcher.times), valid, problems=list(problems))
        self.faces += ((rows, frame, face) for frame, face in watcher.faces.items())
        self.utterances.append((watcher.task, rows))

    def drain(self, at_least: int) -> Iterator[Result]:
        while len(self.faces) >= at_least:
            batch = [self.faces.popleft() for _ in range(min(len(self.faces), BATCH_FACES))]
            values = self.extractor.extract([face for _, _, face in batch])
            for (rows, frame, _), row in zip(batch, values, strict=True):
                rows.values[frame] = row
        while self.utterances and not (self.faces and self.faces[0][0] is self.utterances[0][1]):
            task, rows = self.utterances.popleft()
            yield task, self.name, rows


class FaceDriver:
    def __init__(
        self,
        extractors: Mapping[str, FaceExtractor],
        finder: Faces,
        stored_track: Callable[[Clip], Rows],
    ) -> None:
        self._extractors = extractors
        self._finder = finder
        self._stored_track = stored_track
        self._queues = {name: _Queue(name, extractor) for name, extractor in extractors.items()}

    def run(self, tasks: Iterable[Task]) -> Iterator[Result]:
        yield from work.per_recording(tasks, self._extractors, "face", self._read)
        for queue in self._queues.values():
            yield from queue.drain(at_least=1)

    def _read(self, recording: Recording, tasks: Sequence[Task]) -> Iterator[Result]:
        if not recording.has_picture:
            for task in tasks:
                yield from work.masked(task, self._extractors, Problem("video", "no picture"))
            return
        with SpeakerChooser(recording.path, tasks) as chooser:
            for watcher in self._watch(recording, tasks):
                yield from self._finish(watcher, chooser, recording)

    def _watch(self, recording: Recording, tasks: Sequence[Task]) -> Iterator[_Watcher]:
        """Each task's watcher, once its span is over."""
        watchers: dict[int, _Watcher] = {}
        spans, fps = [task.span for task in tasks], self._finder.settings.fps
        for index, sample in read_pictures(recording.path, spans, fps):
            if index not in watchers:
                task = tasks[index]
                stored = None if FACE_TRACK in task.features else self._stored_track(task.clip)
                watchers[index] = _Watcher(task, self._finder, stored, Tracker(fps))
            if sample:
                watchers[index].see(sample)
            else:
                recording.confirm()
                yield watchers.pop(index)

    def _finish(
        self, watcher: _Watcher, chooser: SpeakerChooser, recording: Recording
    ) -> Iterator[Result]:
        task = watcher.task
        if not watcher.times:
            problem = Problem("video", "the span lies past the end of the picture")
            yield from work.masked(task, self._extractors, problem)
        elif watcher.times[-1][0] - task.clip.start > MAX_SECONDS:
            yield from work.masked(task, self._extractors, TOO_LONG)
        else:
            problems = watcher.finish(chooser)
            recording.confirm()  # choosing can have read it again
            for name in task.features:
                self._queues[name].add(watcher, problems)
                # The track is stored no later than what is cut from it.
                yield from self._queues[name].drain(1 if name == FACE_TRACK else BATCH_FACES)
