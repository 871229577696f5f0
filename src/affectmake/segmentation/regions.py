"""Ties each speaker to a face, by whose mouth moves with the sound in a few of their turns.

A face is known by its place in the picture. Where faces keep no place, as in an edited programme,
nobody is tied, and each utterance chooses by itself.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from affectmake.corpus.clip import Clip
from affectmake.corpus.utterance import NOWHERE, Region
from affectmake.extractors.faces import Faces, Video
from affectmake.extractors.recipes import FACE_TRACK
from affectmake.faces.crops import Face
from affectmake.media.container import Unreadable
from affectmake.media.recordings import Recording
from affectmake.runners.face import follow_faces
from affectmake.runners.speaker import SpeakerChooser, candidates
from affectmake.runners.work import Task

FPS = 5
# Of each speaker: one window in each of so many parts of their speech, for at most so long.
WINDOWS, WINDOW_SECONDS = 6, 5.0
# A place holds a face in this share of all windows.
STEADY = 0.75
# Log odds from which a mouth surely does, or does not, go with a voice.
SURE = 5.0
# A listener's mouth can go with a voice by chance, but by far less each second than the speaker's.
LIKE_PACE = 1 / 3


class _FaceDetection(NamedTuple):
    window: int
    speaker: int
    face: Face
    # Its track by frame, and the start and end of each frame.
    rows: dict[int, np.ndarray]
    times: np.ndarray

    @property
    def centre(self) -> np.ndarray:
        return self.face.row[:4].reshape(2, 2).mean(axis=0)


class SpeakerRegions:
    def __init__(
        self, clip: Clip, times: np.ndarray, speakers: np.ndarray, by_channel: bool, settings: Any
    ) -> None:
        assert clip.recording
        self._recording, self._speakers = clip.recording, sorted(set(speakers.tolist()))
        windows = sorted(_windows(times, speakers))
        self._tasks = [
            Task(replace(clip, start=a, end=b, channel=who if by_channel else None), (FACE_TRACK,))
            for a, b, who in windows
        ]
        places: list[list[_FaceDetection]] = []
        with suppress(Unreadable):
            owners = [who for *_, who in windows]
            for found in _detect(self._recording, self._tasks, owners, settings.min_face):
                width = found.face.row[2] - found.face.row[0]
                gaps = [np.hypot(*(_centre(place) - found.centre)) / width for place in places]
                if gaps and min(gaps) < 1:
                    places[int(np.argmin(gaps))].append(found)
                else:
                    places.append([found])
        self._seconds: defaultdict[int, float] = defaultdict(float)
        for start, end, who in windows:
            self._seconds[who] += end - start
        least = STEADY * len(windows)
        self.places = [place for place in places if len({s.window for s in place}) >= least]

    @cached_property
    def _evidence(self) -> dict[int, np.ndarray]:
        """For each speaker, the log odds of each place. It takes every frame of the windows."""
        totals = {speaker: np.zeros(len(self.places)) for speaker in self._speakers}
        with suppress(Unreadable), SpeakerChooser(self._recording.path, self._tasks) as chooser:
            for window, task in enumerate(self._tasks):
                seen = [
                    (n, s) for n, own in enumerate(self.places) for s in own if s.window == window
                ]
                tracks = [found.rows for _, found in seen]
                if seen and (evidence := chooser.evidence(task, tracks, seen[0][1].times)):
                    for (place, found), odds in zip(seen, evidence, strict=True):
                        totals[found.speaker][place] += odds
        self._recording.confirm()
        return totals

    @property
    def is_sure(self) -> bool:
        """Whether each speaker surely has a face of their own."""
        sure = {e.argmax() for e in self._evidence.values() if e.size and e.max() > SURE}
        return len(sure) == len(self._evidence)

    def join_those_with_one_face(self, labels: np.ndarray) -> np.ndarray:
        """One person's voice can sound like two, as when they laugh or turn away."""
        for a, b in combinations(self._speakers if self.places else [], 2):
            if a in self._evidence and b in self._evidence and self._have_one_face(a, b):
                self._evidence[a] += self._evidence.pop(b)
                self._seconds[a] += self._seconds.pop(b)
                labels = np.where(labels == b, a, labels)
        return labels

    def regions(self) -> dict[int, Region]:
        if not self.places or len(self.places) == len(self._speakers) == 1:
            return {}
        speakers, evidence = list(self._evidence), np.array(list(self._evidence.values()))
        regions = {}
        if evidence.max() > SURE:  # or sound and picture may be out of step
            regions = {who: NOWHERE for who in speakers if self._evidence[who].max() < -SURE}
        if len(self.places) > 1:
            areas = _areas(np.array([_centre(s) / s[0].face.picture_size for s in self.places]))
            for row, place in zip(*linear_sum_assignment(evidence, maximize=True), strict=True):
                if len(speakers) == len(self.places) or evidence[row, place] > 0:
                    regions[speakers[row]] = areas[place]
        return regions

    def _have_one_face(self, a: int, b: int) -> bool:
        place = int(self._evidence[a].argmax())
        weakest = min(self._evidence[a][place], self._evidence[b][place])
        if place != self._evidence[b].argmax() or weakest < SURE:
            return False
        paces = [self._evidence[who][place] / self._seconds[who] for who in (a, b)]
        if min(paces) < LIKE_PACE * max(paces):
            return False
        # A video call can show whoever speaks in the same place.
        faces = ([s.face for s in self.places[place] if s.speaker == who] for who in (a, b))
        return bool(np.mean([one.is_unlike(other) for one, other in product(*faces)]) < 0.5)


def _windows(times: np.ndarray, speakers: np.ndarray) -> Iterator[tuple[float, float, int]]:
    for speaker in set(speakers.tolist()):
        pieces = [
            (first, min(first + WINDOW_SECONDS, end))
            for start, end in times[speakers == speaker].tolist()
            for first in np.arange(start, end, WINDOW_SECONDS).tolist()
        ]
        for part in np.array_split(pieces, min(WINDOWS, len(pieces))):
            start, end = part[np.diff(part).argmax()].tolist()
            yield start, end, speaker


def _detect(
    recording: Recording, tasks: list[Task], speakers: list[int], min_face: float
) -> Iterator[_FaceDetection]:
    finder = Faces(Video(fps=FPS, min_face=min_face))
    finder.load("cpu")
    for faces in follow_faces(recording, tasks, finder):
        window = tasks.index(faces.task)
        for track in candidates(faces.tracks()):
            face = list(track.faces.values())[len(track.faces) // 2]
            yield _FaceDetection(window, speakers[window], face, track.rows, np.array(faces.times))


def _centre(place: list[_FaceDetection]) -> np.ndarray:
    return np.mean([found.centre for found in place], axis=0)


def _areas(centres: np.ndarray) -> list[Region]:
    """Each ends halfway to the other places, across or down, whichever parts them more."""
    areas = []
    for centre in centres:
        low, high = np.zeros(2), np.ones(2)
        for other in centres:
            axis = np.abs(other - centre).argmax()
            middle = (centre[axis] + other[axis]) / 2
            if other[axis] < centre[axis]:
                low[axis] = max(low[axis], middle)
            elif other[axis] > centre[axis]:
                high[axis] = min(high[axis], middle)
        areas.append((low[0], low[1], high[0], high[1]))
    return areas
