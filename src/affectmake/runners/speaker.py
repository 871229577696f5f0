"""Chooses the speaker among several faces, by a second look at the mouths' own pace."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from affectmake.extractors.recipes import FACE_TRACK
from affectmake.faces import speaking
from affectmake.faces.crops import Track
from affectmake.media.audio import SILENCE, read_sound, resample
from affectmake.media.container import Unreadable
from affectmake.media.video import Replay
from affectmake.runners.work import Task
from affectmake.util.errors import Problem

# A track is a candidate with this share of the longest one's frames.
CANDIDATE = 0.2
# That is enough to tell, and bounds the work on a long utterance.
MOST_SECONDS = 30
# Log odds for each factor of e in size, which settles what the mouths leave open.
SIZE_WEIGHT = 0.2
CLEAR = 1.5


def candidates(tracks: list[Track]) -> list[Track]:
    longest = max((len(track.faces) for track in tracks), default=0)
    return [track for track in tracks if len(track.faces) >= CANDIDATE * longest]


class SpeakerChooser(ExitStack):
    """Serves the tasks of one recording, and decodes nothing until one has several faces."""

    def __init__(self, path: Path, tasks: Sequence[Task]) -> None:
        super().__init__()
        self._replay = self.enter_context(Replay(path))
        self._tasks = [task for task in tasks if FACE_TRACK in task.features]
        self._readers: dict[Path, Iterator[tuple[Task, np.ndarray | None]]] = {}
        self._sounds: dict[Task, np.ndarray | None] = {}

    def choose(
        self, task: Task, tracks: list[Track], times: np.ndarray
    ) -> tuple[Track, list[Problem]]:
        """`tracks` come largest first, and `times` has the start and end of each frame."""
        if len(tracks := candidates(tracks)) == 1:
            return tracks[0], []
        if (evidence := self.evidence(task, [track.rows for track in tracks], times)) is None:
            best, how = 0, "with no sound to go by, took the largest"
        else:
            sizes = SIZE_WEIGHT * np.log([track.presence for track in tracks])
            odds = sizes + evidence
            best, is_clear = int(odds.argmax()), np.diff(np.sort(odds))[-1] >= CLEAR
            how = "took the one that speaks" if is_clear else "it is unclear which one speaks"
        return tracks[best], [Problem("speaker", f"several faces; {how} (`region` picks one)")]

    def evidence(
        self, task: Task, tracks: list[dict[int, np.ndarray]], times: np.ndarray
    ) -> list[float] | None:
        """The log odds that each speaks, from its rows by frame. None where there is no sound."""
        if (sound := self._sound(task)) is None:
            return None
        moments = times[0, 0] + np.arange(len(sound) + 1) / speaking.FPS
        spans, rows = [], []
        for track in tracks:
            shown = times[list(track)]
            spans.append(range(*np.searchsorted(moments, [shown[0, 0], shown[-1, 1]])))
            found = np.stack(list(track.values()))
            rows.append(speaking.steady_rows(shown[:, 0], found, moments))
        faces = np.zeros((len(tracks), len(moments), speaking.PIXELS, speaking.PIXELS), np.float32)
        for step, picture in enumerate(self._replay.pictures(moments)):
            for crops, span, row in zip(faces, spans, rows, strict=True):
                if step in span:
                    last = crops[step - 1]
                    crops[step] = speaking.lower_face(picture, row[step]) if picture else last
        return [
            speaking.evidence(crops[span.start : span.stop], sound[span.start :])
            for crops, span in zip(faces, spans, strict=True)
        ]

    def _sound(self, task: Task) -> np.ndarray | None:
        if not ((file := task.clip.sound) and file.has_sound):
            return None
        reader = self._readers.setdefault(file.path, self._read(file.path))
        with suppress(Unreadable, StopIteration):
            while task not in self._sounds:
                self._sounds.update([next(reader)])
        file.confirm()
        return self._sounds.pop(task, None)

    def _read(self, path: Path) -> Iterator[tuple[Task, np.ndarray | None]]:
        tasks = [task for task in self._tasks if task.clip.sound and task.clip.sound.path == path]
        spans = [(start, min(end, start + MOST_SECONDS)) for start, end in (t.span for t in tasks)]
        for index, excerpt in read_sound(path, spans):
            channel, changes = tasks[index].clip.channel, None
            if excerpt.samples.size and (channel or 0) < len(excerpt.samples):
                samples = resample(excerpt.mono(channel), excerpt.rate, speaking.RATE)
                changes = speaking.sound_changes(samples) if np.ptp(samples) >= SILENCE else None
            yield tasks[index], changes
