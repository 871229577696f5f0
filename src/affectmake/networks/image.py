"""Any of timm's image networks, and Oxford's face-trained ones, up to the classifier."""

import json
import sys
from typing import Any, NamedTuple

import numpy as np
import timm
import torch
from torch import nn

from affectmake.networks.oxford import State, format_of
from affectmake.networks.rearrange import rearrange_for_cpu
from affectmake.networks.runtime import IMAGES_AT_ONCE, choose_device, lacks, read_state
from affectmake.weights import Weights, loading
from affectmake.weights.table import FILES


class _Input(NamedTuple):
    size: tuple[int, ...]
    # Of pixels that run from 0 to 255.
    mean: torch.Tensor
    std: torch.Tensor


class ImageNetwork:
    def __init__(self, weights: Weights, device: str) -> None:
        self._device = choose_device(device)
        with loading(weights, "a timm model, VGG-Face or VGGFace2"):
            model, state, expected = _build(weights)
            if missing := model.load_state_dict(state, strict=False, assign=True).missing_keys:
                raise ValueError(lacks(missing))
            self._model = model.float().eval().requires_grad_(False)
            self.width: int = model.head_hidden_size
        self._size = expected.size
        self._mean, self._std = (v.to(self._device).view(3, 1, 1) for v in expected[1:])
        if self._device.type == "cpu":
            rearrange_for_cpu(self._model)
        self._model.to(self._device)

    @torch.inference_mode()
    def embed(self, crops: np.ndarray) -> np.ndarray:
        """From N x height x width x RGB (0 to 255) to the layer before the classifier."""
        images = torch.from_numpy(crops).to(self._device).permute(0, 3, 1, 2).float()
        if images.shape[2:] != self._size:
            images = nn.functional.interpolate(images, self._size, mode="bilinear", antialias=True)
        parts = ((images - self._mean) / self._std).split(IMAGES_AT_ONCE[self._device.type])
        maps = torch.cat([self._model.forward_features(part) for part in parts])
        # VGG16's dense layers want many rows for each pass over their 500 MB.
        return self._model.forward_head(maps, pre_logits=True).cpu().numpy()


def _build(weights: Weights) -> tuple[Any, State, _Input]:
    state = read_state(weights)
    # By its content, so that `weights` alone is enough to choose one of these.
    if oxford := format_of(state):
        mean = torch.tensor(FILES[oxford.source].mean)
        return *oxford.convert(state), _Input((224, 224), mean, torch.ones(3))
    config = json.loads((weights.folder / "config.json").read_bytes())
    own = config["pretrained_cfg"]
    model = timm.create_model(
        config["architecture"],
        pretrained_cfg_overlay={"input_size": tuple(own["input_size"])},
        **config.get("model_args", {}) | {"num_classes": 0},
    )
    # Many checkpoints keep their authors' names, which timm translates as it loads them.
    translate = getattr(sys.modules[type(model).__module__], "checkpoint_filter_fn", None)
    if translate and not model.state_dict().keys() <= state.keys():
        state = translate(state, model)
    mean, std = (255 * torch.tensor(own[name]) for name in ("mean", "std"))
    return model, state, _Input(tuple(own["input_size"][1:]), mean, std)
