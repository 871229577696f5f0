"""Following one face through an utterance, and cutting it out aligned."""

import math
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

CROP_SIZE = 224
# Where the eyes, the nose and the corners of the mouth go in a crop. It holds brow to chin.
_TEMPLATE = CROP_SIZE * np.array(
    [0.345 + 0.4j, 0.655 + 0.4j, 0.5 + 0.575j, 0.375 + 0.74j, 0.625 + 0.74j]
)
# The least overlap between a track's last box and its next.
SAME_FACE = 0.1

LANDMARKS = ("left_eye", "right_eye", "nose", "left_mouth", "right_mouth")
COLUMNS = ["left", "top", "right", "bottom", "confidence"] + [
    f"{landmark}_{axis}" for landmark in LANDMARKS for axis in "xy"
]


@dataclass(frozen=True)
class Face:
    """A face in one frame: its row of the face track, in pixels, and the picture around it."""

    row: np.ndarray
    patch: Image.Image
    # A point z of the crop, as a complex number, lies at turn * z + shift in the patch.
    turn: complex
    shift: complex

    @property
    def crop(self) -> np.ndarray:
        """The aligned face: height x width x RGB, from 0 to 255.

        Not rounded, or the last digit of a landmark could flip pixels and show in the features.
        """
        turn, shift = self.turn, self.shift
        affine = (turn.real, -turn.imag, shift.real, turn.imag, turn.real, shift.imag)
        size, method = (CROP_SIZE, CROP_SIZE), Image.Transform.AFFINE
        bands = (band.convert("F") for band in self.patch.split())
        warped = (band.transform(size, method, affine, Image.Resampling.BILINEAR) for band in bands)
        return np.stack([np.asarray(band) for band in warped], axis=-1)


def cut_out(picture: Image.Image, row: np.ndarray) -> Face:
    # As complex numbers, the best turn, scale and shift from crop to picture is a straight line.
    points = row[5::2].astype(float) + 1j * row[6::2]
    centred = _TEMPLATE - _TEMPLATE.mean()
    turn = np.vdot(centred, points) / np.vdot(centred, centred)
    shift = points.mean() - turn * _TEMPLATE.mean()
    # Pillow's affine transform does not smooth, so a large face is first reduced.
    factor = max(int(abs(turn)), 1)
    turn, shift = turn / factor, shift / factor
    corners = turn * CROP_SIZE * np.array([0, 1, 1j, 1 + 1j]) + shift
    left, top = (math.floor(axis.min()) - 1 for axis in (corners.real, corners.imag))
    right, bottom = (math.ceil(axis.max()) + 1 for axis in (corners.real, corners.imag))
    patch = picture.crop((factor * left, factor * top, factor * right, factor * bottom))
    return Face(row, patch.reduce(factor), turn, shift - complex(left, top))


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
