"""torchvggish's network and front end, with no PCA and no quantising."""

from collections.abc import Sequence

import numpy as np
import torch
import torchvggish

from affectmake.networks.rearrange import rearrange_for_cpu
from affectmake.networks.runtime import choose_device, read_state
from affectmake.weights import Weights, loading

PATCHES_AT_ONCE = 64


class VggishNetwork:
    width = torchvggish.EMBEDDING_SIZE
    seconds = torchvggish.EXAMPLE_HOP_SECONDS

    def __init__(self, weights: Weights, device: str) -> None:
        self._device = choose_device(device)
        with loading(weights, "VGGish"):
            with torch.device("meta"):
                self._model = torchvggish.VGG(torchvggish.make_layers(), postprocess=False)
            self._model.load_state_dict(read_state(weights), assign=True)
        self._model.float().eval().requires_grad_(False).to(self._device)
        if self._device.type == "cpu":
            rearrange_for_cpu(self._model)

    @torch.inference_mode()
    def embed(self, sounds: Sequence[np.ndarray]) -> list[np.ndarray]:
        rate = torchvggish.SAMPLE_RATE
        patches = [torchvggish.waveform_to_examples(s, rate, return_tensor=False) for s in sounds]
        inputs = torch.from_numpy(np.concatenate(patches)).float()[:, None].to(self._device)
        rows = torch.cat([self._model(part) for part in inputs.split(PATCHES_AT_ONCE)])
        return [part.numpy() for part in rows.cpu().split(list(map(len, patches)))]
