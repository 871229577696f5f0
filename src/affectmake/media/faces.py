"""Following one face through an utterance, and cutting it out aligned."""

from dataclasses import dataclass, field

import numpy as np
from PIL import Image

CROP_SIZE = 224
# Where the eyes, the nose and the corners of the mouth go in a crop. It holds brow to chin.
_TEMPLATE = CROP_SIZE * np.array(
    [0.365 + 0.41j, 0.635 + 0.41j, 0.5 + 0.565j, 0.39 + 0.71j, 0.61 + 0.71j]
)
# The least overlap between a track's last box and its next.
SAME_FACE = 0.1

LANDMARKS = ("left_eye", "right_eye", "nose", "left_mouth", "right_mouth")
COLUMNS = ["left", "top", "right", "bottom", "confidence"] + [
    f"{landmark}_{axis}" for landmark in LANDMARKS for axis in "xy"
]


@dataclass(frozen=True)
class Face:
    """A face in one frame: its row of the face track, in pixels, and its aligned RGB crop."""

    row: np.ndarray
    crop: np.ndarray


def cut_out(picture: Image.Image, row: np.ndarray) -> Face:
    # As complex numbers, the best turn, scale and shift from crop to picture is a straight line.
    points = row[5::2].astype(float) + 1j * row[6::2]
    centred = _TEMPLATE - _TEMPLATE.mean()
    turn = np.vdot(centred, points) / np.vdot(centred, centred)
    shift = points.mean() - turn * _TEMPLATE.mean()
    # Pillow's affine transform does not smooth, so a large face is first reduced.
    factor = max(int(abs(turn)), 1)
    turn, shift = turn / factor, shift / factor
    crop = (picture.reduce(factor) if factor > 1 else picture).transform(
        (CROP_SIZE, CROP_SIZE),
        Image.Transform.AFFINE,
        (turn.real, -turn.imag, shift.real, turn.imag, turn.real, shift.imag),
        Image.Resampling.BILINEAR,
    )
    return Face(row, np.asarray(crop))


@dataclass
class Track:
    faces: dict[int, Face] = field(default_factory=dict)

    @property
    def last(self) -> Face:
        return next(reversed(self.faces.values()))

    @property
    def presence(self) -> float:
        return sum(_area(face.row) for face in self.faces.values())


class Tracker:
    """Links the faces of successive frames by overlap, so that a track stays on one person."""

    def __init__(self) -> None:
        self._tracks: list[Track] = []

    def add(self, frame: int, faces: list[Face]) -> None:
        pairs = [(_overlap(t.last.row, f.row), t, f) for t in self._tracks for f in faces]
        unlinked = {id(face): face for face in faces}
        for overlap, track, face in sorted(pairs, key=lambda pair: -pair[0]):
            if overlap >= SAME_FACE and id(face) in unlinked and frame not in track.faces:
                track.faces[frame] = unlinked.pop(id(face))
        self._tracks += [Track({frame: face}) for face in unlinked.values()]

    def ranked(self) -> list[Track]:
        """The tracks, the one that fills most of the picture for longest first."""
        return sorted(self._tracks, key=lambda track: -track.presence)


def _area(box: np.ndarray) -> float:
    return float(max(box[2] - box[0], 0) * max(box[3] - box[1], 0))


def _overlap(a: np.ndarray, b: np.ndarray) -> float:
    shared = _area(np.concatenate([np.maximum(a[:2], b[:2]), np.minimum(a[2:4], b[2:4])]))
    return shared / max(_area(a) + _area(b) - shared, 1)
