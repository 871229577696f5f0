"""timm's image networks, rearranged to run faster on a CPU with the same values."""

import json
from typing import Any

import numpy as np
import timm
import torch
from timm.models.vgg import ConvMlp
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from affectmake.networks.runtime import choose_device, loading, read_state
from affectmake.networks.winograd import WinogradConv
from affectmake.weights import Weights

# On a CPU the convolutions are fastest while a few images' activations fit the cache, but
# VGG16's dense layers want many rows for each pass over their 500 MB.
CPU_IMAGES_AT_ONCE = 4


class ImageNetwork:
    def __init__(self, weights: Weights, device: str) -> None:
        self._device = choose_device(device)
        with loading(weights, "a timm model"):
            config = json.loads((weights.folder / "config.json").read_bytes())
            self._model = _build(config, read_state(weights))
            preprocessing = config["pretrained_cfg"]
            self._size = tuple(preprocessing["input_size"][1:])
            self._mean, self._std = (
                255 * torch.tensor(preprocessing[name], device=self._device).view(3, 1, 1)
                for name in ("mean", "std")
            )
        if self._device.type == "cpu":
            _rearrange_for_cpu(self._model)
        self._model.to(self._device)
        self.width: int = self._model.head_hidden_size

    @torch.inference_mode()
    def embed(self, crops: np.ndarray) -> np.ndarray:
        """From N x height x width x RGB (0 to 255) to the layer before the classifier."""
        images = torch.from_numpy(crops).to(self._device).permute(0, 3, 1, 2).float()
        if images.shape[2:] != self._size:
            images = nn.functional.interpolate(images, self._size, mode="bilinear", antialias=True)
        images = (images - self._mean) / self._std
        step = CPU_IMAGES_AT_ONCE if self._device.type == "cpu" else len(images)
        maps = torch.cat([self._model.forward_features(part) for part in images.split(step)])
        return self._model.forward_head(maps, pre_logits=True).cpu().numpy()


def _build(config: dict, state: dict[str, torch.Tensor]) -> Any:
    arguments = {"num_classes": 0, **config.get("model_args", {})}
    model = timm.create_model(config["architecture"], **arguments)
    if missing := model.load_state_dict(state, strict=False, assign=True).missing_keys:
        raise ValueError(f"it lacks {len(missing)} of the network's tensors, such as {missing[0]}")
    return model.float().eval().requires_grad_(False)


class _Dense(nn.Module):
    """A convolution as large as its input, as the matrix product that it is."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv = conv

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        if maps.shape[2:] != self.conv.kernel_size:
            return self.conv(maps)
        rows = nn.functional.linear(maps.flatten(1), self.conv.weight.flatten(1), self.conv.bias)
        return rows[:, :, None, None]


def _rearrange_for_cpu(model: nn.Module) -> None:
    for parent in list(model.modules()):
        if isinstance(parent, ConvMlp):
            parent.fc1, parent.fc2 = _Dense(parent.fc1), _Dense(parent.fc2)
            continue
        if type(parent) is timm.models.resnet.Bottleneck:
            for number in "123":
                conv, norm = getattr(parent, f"conv{number}"), getattr(parent, f"bn{number}")
                if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                    setattr(parent, f"conv{number}", fuse_conv_bn_eval(conv, norm))
                    setattr(parent, f"bn{number}", nn.Identity())
        for name, child in parent.named_children():
            if isinstance(child, nn.Conv2d):
                faster = WinogradConv(child) if WinogradConv.suits(child) else child
                setattr(parent, name, faster.to(memory_format=torch.channels_last))
