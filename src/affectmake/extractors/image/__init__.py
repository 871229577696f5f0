"""Image networks on the aligned face: the layer before the classifier."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from affectmake.extractors.base import TORCH, TRANSFORMERS, FaceExtractor
from affectmake.weights import ModelName, Pretrained
from affectmake.weights.ranges import int8_format

if TYPE_CHECKING:
    from affectmake.faces.crops import Face

MESH = "face-landmarker"


class ImageSettings(Pretrained):
    blackout: bool = False  # of all that lies outside the face's contour

    @property
    def helpers(self) -> tuple[str, ...]:
        return (MESH,) if self.blackout else ()


class ImageExtractor(FaceExtractor):
    is_network = True
    imports = (*TORCH, "timm")

    @classmethod
    def fast_format(cls, offered: Collection[str], weights: Mapping[str, Any] | None) -> str | None:
        int8 = "int8" in offered and weights and int8_format(weights["sha256"])
        return int8 or super().fast_format(offered, weights)

    def load(self, device: str) -> None:
        from affectmake.extractors.image.network import ImageNetwork

        self._network = ImageNetwork(self.weights, device, self.numbers)
        self.number_columns(self._network.width)
        if self.settings.blackout:
            from affectmake.faces.mesh import MeshNetwork

            self._mesh = MeshNetwork(self.weights.helpers[MESH])

    def extract(self, faces: Sequence[Face]) -> np.ndarray:
        from affectmake.faces.crops import crops_of

        crops = crops_of(faces, self._network.device)
        if not self.settings.blackout:
            return self._network.embed(crops)
        masks = np.stack([self._mesh.contour(face) for face in faces])
        values = self._network.embed(crops * crops.new_tensor(masks[:, None]))
        values[~masks.any(axis=(1, 2))] = np.nan
        return values


class Vgg16(ImageExtractor):
    name = "vgg16"
    density = 4100
    cost = 0.3
    fast_formats = ("float16",)  # on a CPU, Winograd's float32 beats bfloat16

    class Settings(ImageSettings):
        model: ModelName = "timm/vgg16.tv_in1k"


class Resnet50(ImageExtractor):
    name = "resnet50"
    density = 2050
    cost = 0.2
    fast_formats = ("bfloat16", "float16")

    class Settings(ImageSettings):
        model: ModelName = "timm/resnet50.a1_in1k"


class Image(FaceExtractor):
    name = "image"
    density = 770
    cost = 0.6
    imports = TRANSFORMERS
    is_network = True
    fast_formats = ("float16",)

    class Settings(Pretrained):
        model: ModelName = "facebook/dinov2-small"

    def load(self, device: str) -> None:
        from affectmake.extractors.image.encoder import ImageEncoder

        self._encoder = ImageEncoder(self.weights, device, self.numbers)
        self.number_columns(self._encoder.width)

    def extract(self, faces: Sequence[Face]) -> np.ndarray:
        from affectmake.faces.crops import crops_of

        return self._encoder.embed(crops_of(faces, self._encoder.device))
