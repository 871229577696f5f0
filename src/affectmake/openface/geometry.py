"""Gaze, landmarks, head pose and shape in OpenFace 2's units, from a 478-point mesh.

A mesh is in pixels of the picture, with depth on the same scale. 3D results are in mm from the
camera: x to the picture's right, y down, z away. Angles are in radians.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.fft import dct
from scipy.spatial.transform import Rotation

from affectmake.openface.columns import Group

_TABLE = np.loadtxt(Path(__file__).with_name("template.csv"), delimiter=",")
# OpenFace's mean face is smaller than the canonical one, and distances scale with it.
VERTICES, TEMPLATE = _TABLE[:, :2].astype(int), 0.95 * _TABLE[:, 2:]
# The landmarks that expressions move least: temples, nose and the corners of the eyes.
RIGID = [0, 1, 2, 14, 15, 16, *range(27, 36), 36, 39, 42, 45]
# The landmarks of the jaw, the brows, the nose, the eyes and the lips, with the number of shape
# parameters that each contour gets along x, and along y.
CONTOURS = {
    (0, 17): 3,
    (17, 22): 2,
    (22, 27): 2,
    (27, 36): 1,
    (36, 42): 2,
    (42, 48): 2,
    (48, 60): 3,
    (60, 68): 2,
}

# For the eye on the picture's left, then the other. Lids run clockwise from the left corner.
LIDS = np.array(
    [
        [33, 161, 160, 159, 158, 157, 133, 154, 153, 145, 144, 163],
        [362, 384, 385, 386, 387, 388, 263, 390, 373, 374, 380, 381],
    ]
)
IRISES = np.arange(468, 478).reshape(2, 5)  # centre, right, top, left, bottom
# OpenFace goes clockwise round the iris from its left, and anticlockwise round the pupil.
IRIS_ANGLES = np.radians(180 + 45 * np.arange(8))
PUPIL_ANGLES = np.radians(135 - 45 * np.arange(8))
# The mesh has the pupil's place but not its size.
PUPIL_SHARE = 0.47
# OpenFace's eyeballs: their centres, from midway between each eye's corners, and their radius.
# The mesh has the inner corners nearer the nose, so without the 1.6 the eyes would diverge.
EYEBALL_OFFSETS, EYEBALL_RADIUS = np.array([[-1.6, -3.5, 7], [1.6, -3.5, 7]]), 12


class Head(NamedTuple):
    """Where the template lies in a mesh: at scale * rotation(template) + centre."""

    scale: float
    rotation: Rotation
    centre: np.ndarray


def landmarks_of(mesh: np.ndarray) -> np.ndarray:
    return mesh[VERTICES].mean(axis=1)


def measure(mesh: np.ndarray, picture_size: tuple[int, int]) -> dict[Group, np.ndarray]:
    landmarks, eyes = landmarks_of(mesh), _eye_landmarks(mesh)
    head = _fit(landmarks)
    # With no calibration, OpenFace assumes this focal length.
    focal = float(np.mean(500 * np.divide(picture_size, (640, 480))))
    middle = np.divide(picture_size, 2)

    def rays(points: np.ndarray) -> np.ndarray:
        return np.insert((points[..., :2] - middle) / focal, 2, 1, axis=-1)

    # The mesh is seen along the line of sight to the head, and not along the camera's axis.
    sight = Rotation.align_vectors(rays(head.centre), [0, 0, 1])[0]
    distance, rotation = focal / head.scale, sight * head.rotation

    def in_space(points: np.ndarray) -> np.ndarray:
        return rays(points) * (distance + sight.apply(points - head.centre)[:, 2:] / head.scale)

    face = in_space(landmarks)
    eyeballs = face[[[36, 39], [42, 45]]].mean(axis=1) + rotation.apply(EYEBALL_OFFSETS)
    frontal = head.rotation.inv().apply(landmarks - head.centre) / head.scale
    return {
        "gaze": _gaze(eyeballs, rays(mesh[IRISES[:, 0]])),
        "eyes_2d": eyes[:, :2].T.ravel(),
        "eyes_3d": in_space(eyes).T.ravel(),
        "pose": np.r_[distance * rays(head.centre), rotation.as_euler("XYZ")],
        "landmarks_2d": landmarks[:, :2].T.ravel(),
        "landmarks_3d": face.T.ravel(),
        "shape": np.r_[head.scale, head.rotation.as_euler("XYZ"), head.centre[:2], _shape(frontal)],
    }


def with_depth_to_scale(mesh: np.ndarray) -> np.ndarray:
    """For a mesh whose depth has a unit of its own: match it to that of the template so posed."""
    rigid = landmarks_of(mesh)[RIGID]
    template = TEMPLATE[RIGID] - TEMPLATE[RIGID].mean(axis=0)
    across, down = np.linalg.lstsq(template, rigid[:, :2])[0].T
    away = np.cross(across, down)
    expected = template @ away / np.sqrt(np.linalg.norm(away))
    return mesh * [1, 1, np.polyfit(rigid[:, 2], expected, 1)[0]]


def _fit(landmarks: np.ndarray) -> Head:
    seen, template = landmarks[RIGID], TEMPLATE[RIGID]
    seen_centred, centred = seen - seen.mean(axis=0), template - template.mean(axis=0)
    rotation = Rotation.align_vectors(seen_centred, centred)[0]
    scale = float(np.linalg.norm(seen_centred) / np.linalg.norm(centred))
    return Head(scale, rotation, seen.mean(axis=0) - scale * rotation.apply(template.mean(axis=0)))


def _eye_landmarks(mesh: np.ndarray) -> np.ndarray:
    parts = []
    for lids, (centre, right, top, left, bottom) in zip(mesh[LIDS], mesh[IRISES], strict=True):
        radii = np.array([right - left, bottom - top]) / 2
        iris, pupil = (np.c_[np.cos(a), np.sin(a)] @ radii for a in (IRIS_ANGLES, PUPIL_ANGLES))
        parts += [centre + iris, lids, centre + PUPIL_SHARE * pupil]
    return np.concatenate(parts)


def _gaze(eyeballs: np.ndarray, to_pupils: np.ndarray) -> np.ndarray:
    """From each eyeball's centre to where the camera's ray through the pupil meets it."""
    rays = to_pupils / np.linalg.norm(to_pupils, axis=1, keepdims=True)
    aside = rays * (rays * eyeballs).sum(axis=1, keepdims=True) - eyeballs
    inside = EYEBALL_RADIUS**2 - np.square(aside).sum(axis=1, keepdims=True)
    gaze = aside - rays * np.sqrt(inside.clip(0))
    gaze /= np.linalg.norm(gaze, axis=1, keepdims=True)
    mean = gaze.mean(axis=0)
    return np.r_[gaze.ravel(), np.arctan2(mean[:2], -mean[2])]


def _shape(frontal: np.ndarray) -> np.ndarray:
    """The first cosine terms of each contour's distance from the template, in mm."""
    moved = (frontal - TEMPLATE)[:, :2]
    terms = [dct(moved[a:b], axis=0, norm="ortho")[:count] for (a, b), count in CONTOURS.items()]
    return np.concatenate(terms).ravel()
