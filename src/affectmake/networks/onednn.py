"""Layers that infer through oneDNN, with their activation fused and their weights laid out once.

These are the operators that torch's compiler emits. Its eager layers lay the weights out again at
every call, and multiply through MKL, which is half as fast on AMD's CPUs.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import torch
from torch import nn
from torch.nn.utils import parametrize

_OPS: Any = torch.ops.mkldnn
_IS_BUILT = hasattr(_OPS, "_linear_pointwise")  # builds for macOS have no oneDNN
# A copy of a larger matrix takes more time and memory than it saves.
MOST_LAID_OUT = 10**7


def runs_on(device: torch.device, dtype: torch.dtype = torch.float32) -> bool:
    """A cluster's node can lack the format that was planned. Torch's own layers then emulate it."""
    if not (_IS_BUILT and device.type == "cpu"):
        return False
    return dtype == torch.float32 or (dtype == torch.bfloat16 and _OPS._is_mkldnn_bf16_supported())


def _activation(name: str) -> tuple[str, list[float], str]:
    return name, [], "none" if name == "gelu" else ""  # GELU with no approximation


class Convolution(nn.Module):
    """On channels-last images."""

    def __init__(
        self,
        weight: torch.Tensor,
        bias: torch.Tensor | None = None,
        activation: str = "none",
        padding: Sequence[int] = (0, 0),
        stride: Sequence[int] = (1, 1),
        dilation: Sequence[int] = (1, 1),
        groups: int = 1,
    ) -> None:
        super().__init__()
        self._weight, self._bias, self._activation = weight.detach(), bias, activation
        self._geometry = (list(padding), list(stride), list(dilation), groups)
        self._shape = torch.Size()

    @classmethod
    def of(cls, conv: Any, activation: str = "none") -> Self:
        geometry = (conv.padding, conv.stride, conv.dilation, conv.groups)
        return cls(conv.weight, conv.bias, activation, *geometry)

    def forward(self, images: torch.Tensor, plus: torch.Tensor | None = None) -> torch.Tensor:
        """`plus` is added before the activation, and overwritten."""
        if images.shape != self._shape:  # the best layout depends on it
            self._shape = images.shape
            self._laid_out = _OPS._reorder_convolution_weight(
                self._weight, *self._geometry, self._shape
            )
        layer = (self._laid_out, self._bias, *self._geometry)
        if plus is None:
            return _OPS._convolution_pointwise(images, *layer, *_activation(self._activation))
        return _OPS._convolution_pointwise_.binary(
            plus, images, *layer, "add", 1.0, *_activation(self._activation)
        )


def convolution(weight: torch.Tensor, bias: torch.Tensor) -> Callable[[torch.Tensor], torch.Tensor]:
    """With no padding, on any CPU."""
    if _IS_BUILT:
        return Convolution(weight, bias).forward
    return partial(nn.functional.conv2d, weight=weight, bias=bias)


class Dense(nn.Module):
    def __init__(
        self, weight: torch.Tensor, bias: torch.Tensor | None, activation: str = "none"
    ) -> None:
        super().__init__()
        self._weight, self._bias = weight.detach(), bias
        if weight.numel() <= MOST_LAID_OUT:
            self._weight = _OPS._reorder_linear_weight(self._weight, 256)
        self._activation = _activation(activation)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return _OPS._linear_pointwise(rows, self._weight, self._bias, *self._activation)


class _Strided(Dense):
    """A convolution over time as a matrix product, whose layout does not depend on the length."""

    def __init__(self, conv: nn.Conv1d) -> None:
        super().__init__(conv.weight.mT.flatten(1), conv.bias)
        self._window = (conv.kernel_size[0], conv.stride[0])

    @staticmethod
    def suits(conv: nn.Conv1d) -> bool:
        is_plain = (conv.padding, conv.dilation, conv.groups) == ((0,), (1,), 1)
        return is_plain and conv.in_channels > 1

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        return super().forward(frames.mT.contiguous().unfold(1, *self._window).mT.flatten(2)).mT


class _Linear(nn.Linear):
    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        if torch.is_grad_enabled() or not runs_on(inputs.device, inputs.dtype):
            return super().forward(inputs)
        return _OPS._linear_pointwise(inputs, self.weight, self.bias, *_activation("none"))


def speed_up_linears(model: nn.Module) -> None:
    """For a model that may yet be trained or moved."""
    for module in model.modules():
        if type(module) is nn.Linear:
            module.__class__ = _Linear


def freeze(model: Any, device: torch.device, dtype: torch.dtype = torch.float32) -> None:
    """Move a model that will only infer. Its layers keep their weights, which some callers read."""
    for module in list(model.modules()):
        if parametrize.is_parametrized(module, "weight"):  # or each call would compute it anew
            parametrize.remove_parametrizations(module, "weight")
    model.eval().requires_grad_(False).to(device, dtype)
    for module in model.modules() if runs_on(device, dtype) else ():
        kind = type(module)
        if kind in (nn.Linear, _Linear):
            module.forward = Dense(module.weight, module.bias).forward
        elif kind is nn.Conv1d and _Strided.suits(module):
            module.forward = _Strided(module).forward
