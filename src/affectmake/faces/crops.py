"""Following one face through an utterance, and cutting it out aligned."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from affectmake.nn.runtime import upload

CROP_SIZE = 224
# Where the eyes, the nose and the corners of the mouth go in a crop. It holds brow to chin.
_TEMPLATE = CROP_SIZE * np.array(
    [0.345 + 0.4j, 0.655 + 0.4j, 0.5 + 0.575j, 0.375 + 0.74j, 0.625 + 0.74j]
)
# Midway between the hairline and the chin.
CENTRE = CROP_SIZE * (0.5 + 0.556j)
# How much of the picture around that point is kept, in widths of the crop.
SURROUNDINGS = 1.7
# How far, in its own widths, a face can seem to move: at once, and within a second more.
JITTER, MOTION = 0.8, 1.0
MAX_GROWTH = 2.0
# After a cut, another person can be in the same place. Both their colours and their layout differ
# by more than this, which hardly any frame does from the one before.
OTHER_COLOURS, OTHER_LAYOUT = 0.12, 0.15
# MTCNN takes clocks and patterns for faces, but with less confidence than a face gets at times.
SURE = 0.95

LANDMARKS = ("left_eye", "right_eye", "nose", "left_mouth", "right_mouth")
COLUMNS = ["left", "top", "right", "bottom", "confidence"] + [
    f"{landmark}_{axis}" for landmark in LANDMARKS for axis in "xy"
]


@dataclass(frozen=True)
class Face:
    """A face in one frame: its row of the face track, in pixels, and the picture around it."""

    row: np.ndarray
    picture_size: tuple[int, int]
    # A point z of the crop, as a complex number, lies at turn * z + shift in the picture.
    turn: complex
    shift: complex
    # A point z of the patch lies at factor * (z + corner) in the picture.
    patch: np.ndarray
    factor: int
    corner: complex
    # By the network's file, so that the features that need its mesh share one pass.
    meshes: dict[Path, np.ndarray | None] = field(default_factory=dict, init=False, compare=False)

    @property
    def crop(self) -> np.ndarray:
        """The aligned face: height x width x RGB, from 0 to 255."""
        return self.view(self.turn, self.shift, CROP_SIZE)

    @cached_property
    def look(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the head and what is just around it: a histogram's roots, and a tiny picture."""
        steps = CROP_SIZE * (1.4 / 24 * (np.arange(24) + 0.5) - 0.2)
        places = (self.turn * (steps + 1j * steps[:, None]) + self.shift) / self.factor
        places -= self.corner
        down, across = places.imag.astype(int), places.real.astype(int)
        height, width = self.patch.shape[:2]
        pixels = self.patch[down.clip(0, height - 1), across.clip(0, width - 1)]
        counts = np.bincount(((pixels * (6 / 256)).astype(int) @ [36, 6, 1]).ravel(), None, 216)
        layout = pixels.reshape(6, 4, 6, 4, 3).mean(axis=(1, 3))
        return np.sqrt(counts / counts.sum()), layout / (layout.mean() + 1)

    def is_unlike(self, other: Face) -> bool:
        (colours, layout), (other_colours, other_layout) = self.look, other.look
        differences = 1 - colours @ other_colours, np.abs(layout - other_layout).mean()
        return bool(differences[0] > OTHER_COLOURS and differences[1] > OTHER_LAYOUT)

    def view(self, turn: complex, shift: complex, size: int) -> np.ndarray:
        """`pixels` as an array of height x width x RGB."""
        pixels = self.pixels(turn, shift, size, torch.device("cpu"))
        return pixels.permute(1, 2, 0).contiguous().numpy()

    def pixels(
        self, turn: complex, shift: complex, size: int, device: torch.device, mirror: bool = False
    ) -> torch.Tensor:
        """A square whose point z shows the picture at turn * z + shift; black far from the face.

        With `mirror`, an upright square shows the picture's reflection past its edges.
        Not rounded, or the last digit of a landmark could flip pixels and show in the features.
        """
        turn, shift = turn / self.factor, shift / self.factor - self.corner
        steps, (height, width) = np.arange(size) + 0.5, self.patch.shape[:2]
        # The places of a row and of a column, from -1 to 1 across the patch. Their sums are all.
        places = np.stack([turn * steps + shift, turn * 1j * steps]).view(float).reshape(2, -1, 2)
        if mirror:
            # Across is all in the row's places, and down differs by the column's.
            corner, down = np.array([self.corner.real, self.corner.imag]), places[0, 0, 1]
            inside = np.array(self.picture_size) // self.factor
            xy = np.column_stack([places[0, :, 0], places[1, :, 1] + down]) + corner
            xy = (inside - np.abs(inside - np.abs(xy))).clip(0.5, inside - 0.5) - corner
            places[0, :, 0], places[1, :, 1] = xy[:, 0], xy[:, 1] - down
        places = places * [2 / width, 2 / height] - 0.5
        row, column = upload(places.astype(np.float32).view(np.complex64), device)
        grid = torch.view_as_real(row.T + column)[None]
        patch = upload(self.patch, device).permute(2, 0, 1).float()[None]
        return torch.nn.functional.grid_sample(patch, grid, align_corners=False)[0]


def crops_of(faces: Sequence[Face], device: torch.device) -> torch.Tensor:
    return torch.stack([face.pixels(face.turn, face.shift, CROP_SIZE, device) for face in faces])


def cut_out(picture: Image.Image, row: np.ndarray, in_grey: bool = False) -> Face:
    # As complex numbers, the best turn, scale and shift from crop to picture is a straight line.
    points = row[5::2].astype(float) + 1j * row[6::2]
    centred = _TEMPLATE - _TEMPLATE.mean()
    turn = np.vdot(centred, points) / np.vdot(centred, centred)
    shift = points.mean() - turn * _TEMPLATE.mean()
    # Bilinear sampling does not smooth, so a large face is first reduced.
    factor = max(int(abs(turn)), 1)
    square = CENTRE + SURROUNDINGS * CROP_SIZE / 2 * np.array([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j])
    corners = turn * square + shift
    across, down = corners.real.clip(0, picture.width), corners.imag.clip(0, picture.height)
    left, top = (math.floor(axis.min() / factor) - 1 for axis in (across, down))
    right, bottom = (math.ceil(axis.max() / factor) + 1 for axis in (across, down))
    patch = picture.crop((factor * left, factor * top, factor * right, factor * bottom))
    patch = patch.convert("L") if in_grey else patch
    pixels = np.atleast_3d(np.array(patch.reduce(factor) if factor > 1 else patch))
    return Face(row, picture.size, turn, shift, pixels, factor, complex(left, top))


@dataclass
class Track:
    faces: dict[int, Face] = field(default_factory=dict)

    @property
    def rows(self) -> dict[int, np.ndarray]:
        return {frame: face.row for frame, face in self.faces.items()}

    @property
    def presence(self) -> float:
        return float(sum(np.prod(face.row[2:4] - face.row[:2]) for face in self.faces.values()))

    def stretch(self, frame: int, face: Face, fps: float) -> float:
        """The distance to a face, as a share of how far this one can have moved."""
        last_frame, last = next(reversed(self.faces.items()))
        widths = sorted(max(row[2] - row[0], 1) for row in (last.row, face.row))
        if widths[1] > MAX_GROWTH * widths[0] or face.is_unlike(last):
            return math.inf
        moved = (face.row - last.row)[:4].reshape(2, 2).mean(axis=0)
        reach = JITTER + MOTION * min((frame - last_frame) / fps, 1)
        return math.hypot(*moved) / (reach * widths[1])


class Tracker:
    """Links the faces of successive frames, nearest first, so that a track stays on one person."""

    def __init__(self, fps: float) -> None:
        self._fps = fps
        self._tracks: list[Track] = []

    def add(self, frame: int, faces: list[Face]) -> None:
        pairs = [(t.stretch(frame, f, self._fps), t, f) for t in self._tracks for f in faces]
        unlinked = {id(face): face for face in faces}
        for stretch, track, face in sorted(pairs, key=lambda pair: pair[0]):
            if stretch <= 1 and id(face) in unlinked and frame not in track.faces:
                track.faces[frame] = unlinked.pop(id(face))
        self._tracks += [Track({frame: face}) for face in unlinked.values()]

    def ranked(self) -> list[Track]:
        """The real faces' tracks, the one that fills most of the picture for longest first."""
        real = [t for t in self._tracks if any(face.row[4] >= SURE for face in t.faces.values())]
        return sorted(real, key=lambda track: -track.presence)
