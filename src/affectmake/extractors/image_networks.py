"""VGG16 and ResNet50 on the aligned face: the layer before the classifier of a timm model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from affectmake.extractors.base import FaceExtractor
from affectmake.weights import ModelName, Pretrained

if TYPE_CHECKING:
    from affectmake.media.faces import Face


class TimmExtractor(FaceExtractor):
    is_network = True

    def load(self, device: str) -> None:
        from affectmake.networks.image import ImageNetwork

        self._network = ImageNetwork(self.weights, device)
        self.number_columns(self._network.width)

    def extract(self, faces: Sequence[Face]) -> np.ndarray:
        return self._network.embed(np.stack([face.crop for face in faces]))


class Vgg16(TimmExtractor):
    name = "vgg16"
    cost = 1.0

    class Settings(Pretrained):
        model: ModelName = "timm/vgg16.tv_in1k"


class Resnet50(TimmExtractor):
    name = "resnet50"
    cost = 0.5

    class Settings(Pretrained):
        model: ModelName = "timm/resnet50.a1_in1k"
