"""VGG16 and ResNet50 on the aligned face: the layer before the classifier."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from affectmake.extractors.base import FaceExtractor
from affectmake.weights import ModelName, Pretrained

if TYPE_CHECKING:
    from affectmake.media.faces import Face

MESH = "face-landmarker"


class ImageSettings(Pretrained):
    blackout: bool = False  # of all that lies outside the face's contour

    @property
    def helpers(self) -> tuple[str, ...]:
        return (MESH,) if self.blackout else ()


class ImageExtractor(FaceExtractor):
    is_network = True

    def load(self, device: str) -> None:
        from affectmake.networks.image import ImageNetwork

        self._network = ImageNetwork(self.weights, device)
        self.number_columns(self._network.width)
        if self.settings.blackout:
            from affectmake.networks.mesh import MeshNetwork

            self._mesh = MeshNetwork(self.weights.helpers[MESH])

    def extract(self, faces: Sequence[Face]) -> np.ndarray:
        crops = np.stack([face.crop for face in faces])
        if not self.settings.blackout:
            return self._network.embed(crops)
        masks = np.stack([self._mesh.contour(face) for face in faces])
        values = self._network.embed(crops * masks[..., None])
        values[~masks.any(axis=(1, 2))] = np.nan
        return values


class Vgg16(ImageExtractor):
    name = "vgg16"
    cost = 1.0

    class Settings(ImageSettings):
        model: ModelName = "timm/vgg16.tv_in1k"


class Resnet50(ImageExtractor):
    name = "resnet50"
    cost = 0.5

    class Settings(ImageSettings):
        model: ModelName = "timm/resnet50.a1_in1k"
