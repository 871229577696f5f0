"""py-feat's multitask network, on squares around the boxes of our face track."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from affectmake.media.faces import Face
from affectmake.networks.runtime import IMAGES_AT_ONCE, choose_device
from affectmake.weights import Weights, loading


class MultitaskNetwork:
    def __init__(self, weights: Weights, device: str) -> None:
        # Only after torch: unless OMP_NUM_THREADS is set, this would leave it on one thread.
        from feat.multitask import inference

        self._device, file = choose_device(device), weights.files()[0]
        with loading(weights, "py-feat's multitask network"):
            if file.suffix != ".safetensors":  # py-feat would unpickle any other file
                raise ValueError("it is not a .safetensors file")
            self._model = inference.MultitaskModel(self._device, str(file), amp=False)
        self._size, self._margin = inference.CHIP_SIZE, inference.EXPAND_BBOX
        config = self._model.cfg
        self._mesh_unit = 1 if config.mesh_normalized else config.image_size

    def read(self, faces: Sequence[Face]) -> Iterator[tuple[np.ndarray, dict[str, float]]]:
        """Each face's mesh, with x and y in pixels of the picture, and its units' probabilities."""
        step = IMAGES_AT_ONCE[self._device.type]
        for first in range(0, len(faces), step):
            batch = faces[first : first + step]
            squares = [self._square(face) for face in batch]
            chips = [
                face.view(side / self._size, complex(*corner), self._size)
                for face, (corner, side) in zip(batch, squares, strict=True)
            ]
            output = self._model(torch.from_numpy(np.stack(chips)).permute(0, 3, 1, 2) / 255)
            for (corner, side), mesh, units in zip(squares, output.mesh478, output.au, strict=True):
                placed = mesh.astype(float) * side / self._mesh_unit + [*corner, 0]
                yield placed, dict(zip(output.au_names, units.tolist(), strict=True))

    def _square(self, face: Face) -> tuple[np.ndarray, float]:
        box = face.row[:4].reshape(2, 2).astype(float)
        side = self._margin * (box[1] - box[0]).max()
        return box.mean(axis=0) - side / 2, side
