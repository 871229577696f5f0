"""Any of timm's image networks, and Oxford's face-trained ones, up to the classifier."""

import copy
import json
import sys
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import timm
import torch
from safetensors.torch import load_file
from torch import nn

from affectmake.extractors.image.oxford import CONVERTERS, State, source_of, unfilled
from affectmake.nn.cpu import onednn
from affectmake.nn.cpu.int8 import Int8Trunk
from affectmake.nn.cpu.trunk import Layer, in_floats, trunk_of
from affectmake.nn.device import choose_device
from affectmake.nn.runtime import in_parts, lacks, read_state
from affectmake.weights import Weights, loading
from affectmake.weights.ranges import ranges_file
from affectmake.weights.table import FILES


class _Input(NamedTuple):
    size: tuple[int, ...]
    # Of pixels that run from 0 to 255.
    mean: torch.Tensor
    std: torch.Tensor

    def prepare(self, images: torch.Tensor) -> torch.Tensor:
        if images.shape[2:] != self.size:
            images = nn.functional.interpolate(images, self.size, mode="bilinear", antialias=True)
        mean, std = (part.to(images.device).view(3, 1, 1) for part in (self.mean, self.std))
        return (images - mean).div_(std)


class ImageNetwork:
    def __init__(self, weights: Weights, device: str, numbers: str = "float32") -> None:
        self.device = choose_device("cpu" if numbers.startswith("int8") else device)
        with loading(weights, "a timm model, VGG-Face or VGGFace2"):
            model, self._input = load_image_model(weights)
            self.width: int = model.head_hidden_size
        self._model = model.to(self.device)
        self._maps = _feature_maps(model, self.device, numbers)
        is_vgg = type(model).__name__ == "VGG" and self._input.size == (224, 224)
        if is_vgg:
            head = model.pre_logits
            head.fc1, head.fc2 = _Dense(head.fc1), _Dense(head.fc2)

    @torch.inference_mode()
    def embed(self, crops: torch.Tensor) -> np.ndarray:
        """From N x RGB x height x width (0 to 255) to the layer before the classifier."""
        maps = self._maps(self._input.prepare(crops)).float()
        return self._model.forward_head(maps, pre_logits=True).cpu().numpy()


def _feature_maps(model: Any, device: torch.device, numbers: str) -> Layer:
    """The network up to its head, which stays in float32."""
    if numbers.startswith("int8"):
        return Int8Trunk(model, load_file(ranges_file(numbers)))
    dtype = getattr(torch, numbers)
    make = partial(in_floats, dtype=dtype)
    maps: Layer | None = trunk_of(model, make) if onednn.runs_on(device, dtype) else None
    if maps and dtype == torch.float32:
        return maps  # it forms its own parts
    if not maps:
        body = model if dtype == torch.float32 else copy.deepcopy(model).to(dtype)
        maps = body.forward_features
    return lambda images: torch.cat(list(map(maps, in_parts(images, dtype))))[: len(images)]


class _Dense(nn.Module):
    """timm has VGG's dense layers as convolutions that are as large as their input."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        weight = conv.weight.flatten(1)
        if onednn.runs_on(weight.device):
            self._product: Layer = onednn.Dense(weight, conv.bias)
        else:
            self._product = partial(nn.functional.linear, weight=weight, bias=conv.bias)

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        return self._product(maps.flatten(1))[:, :, None, None]


def load_image_model(weights: Weights) -> tuple[Any, _Input]:
    model, state, expected = _build(weights)
    if missing := model.load_state_dict(state, strict=False, assign=True).missing_keys:
        raise ValueError(lacks(missing))
    return model.float().eval().requires_grad_(False), expected


def _build(weights: Weights) -> tuple[Any, State, _Input]:
    state = read_state(weights)
    # By its content, so that `weights` alone is enough to choose one of these.
    if source := source_of(state):
        mean = torch.tensor(FILES[source].mean)
        return *CONVERTERS[source](state), _Input((224, 224), mean, torch.ones(3))
    config = json.loads((weights.folder / "config.json").read_bytes())
    pretrained = config["pretrained_cfg"]
    # Other networks can have buffers that no checkpoint holds.
    if config["architecture"] in ("vgg16", "resnet50") and not config.get("model_args"):
        model = unfilled(config["architecture"])
    else:
        model = timm.create_model(
            config["architecture"],
            pretrained_cfg_overlay={"input_size": tuple(pretrained["input_size"])},
            **config.get("model_args", {}) | {"num_classes": 0},
        )
    # Many checkpoints keep their authors' names, which timm translates as it loads them.
    translate = getattr(sys.modules[type(model).__module__], "checkpoint_filter_fn", None)
    if translate and not model.state_dict().keys() <= state.keys():
        state = translate(state, model)
    mean, std = (255 * torch.tensor(pretrained[name]) for name in ("mean", "std"))
    return model, state, _Input(tuple(pretrained["input_size"][1:]), mean, std)
