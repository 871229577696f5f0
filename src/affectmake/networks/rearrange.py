"""Rearranges a convolutional network to run faster on a CPU, with the same values."""

from typing import Any

import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from affectmake.networks.winograd import WinogradConv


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


def rearrange_for_cpu(model: Any) -> None:
    for parent in list(model.modules()):
        # By name, since importing timm takes seconds.
        kind = f"{type(parent).__module__}.{type(parent).__name__}"
        if kind == "timm.models.vgg.ConvMlp":
            parent.fc1, parent.fc2 = _Dense(parent.fc1), _Dense(parent.fc2)
            continue
        if kind == "timm.models.resnet.Bottleneck":
            for number in "123":
                conv, norm = getattr(parent, f"conv{number}"), getattr(parent, f"bn{number}")
                if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                    setattr(parent, f"conv{number}", fuse_conv_bn_eval(conv, norm))
                    setattr(parent, f"bn{number}", nn.Identity())
        for name, child in parent.named_children():
            if isinstance(child, nn.Conv2d):
                faster = WinogradConv(child) if WinogradConv.suits(child) else child
                setattr(parent, name, faster.to(memory_format=torch.channels_last))
