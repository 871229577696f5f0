"""The face track: MTCNN's box and five landmarks of one face. Every face feature is cut from it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from affectmake.extractors.base import FaceExtractor
from affectmake.schema import Section

if TYPE_CHECKING:
    from PIL.Image import Image

    from affectmake.media.faces import Face

# Pictures are shrunk until the smallest face looked for has this many pixels.
MIN_FACE_PIXELS = 28


class Video(Section):
    fps: float = Field(gt=0, le=240)
    min_face: float = Field(ge=0.01, le=1)


class Faces(FaceExtractor):
    name = "faces"
    is_auxiliary = True
    libraries = ("facenet-pytorch",)  # its wheel holds the weights
    Settings = Video
    cost = 0.15
    is_network = True

    def load(self, device: str) -> None:
        import torch
        from facenet_pytorch import MTCNN

        from affectmake.media.faces import COLUMNS
        from affectmake.networks.runtime import choose_device

        self._detector = MTCNN(min_face_size=MIN_FACE_PIXELS, device=choose_device(device)).eval()
        self._detector.to(memory_format=torch.channels_last)  # pooling is far faster so
        self.columns = COLUMNS

    def detect(self, pictures: Sequence[Image]) -> list[np.ndarray]:
        """The rows of all faces in each picture, largest first."""
        from PIL.Image import Resampling

        shorter = min(pictures[0].size)
        scale = min(MIN_FACE_PIXELS / (self.settings.min_face * shorter), 1)
        size = (round(pictures[0].width * scale), round(pictures[0].height * scale))
        found = [np.empty((0, len(self.columns)), np.float32) for _ in pictures]
        if min(size) <= MIN_FACE_PIXELS:
            return found
        batch = np.stack([np.asarray(p.resize(size, Resampling.BOX)) for p in pictures])
        boxes, confidences, points = self._detector.detect(batch, landmarks=True)
        for index, picture in enumerate(pictures):
            if boxes[index] is not None:
                back = np.divide(picture.size, size)
                corners = np.asarray(boxes[index], float) * np.tile(back, 2)
                landmarks = (np.asarray(points[index], float) * back).reshape(-1, 10)
                rows = np.column_stack([corners, confidences[index], landmarks])
                found[index] = rows.astype(np.float32)
        return found

    def extract(self, faces: Sequence[Face]) -> np.ndarray:
        return np.stack([face.row for face in faces])
