"""Layers that infer through oneDNN, with their activation fused and their weights laid out once.

These are the operators that torch's compiler emits. Its eager layers lay the weights out again at
every call, and multiply through MKL, which leaves the AVX-512 of AMD's CPUs unused.

They are private to torch: some builds lack them, and releases change them. So `runs_on` first
tries each against the plain layer, and callers keep the plain layers if that fails.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any, Self

import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import parametrize

from affectmake.nn.cpu.int8_dense import int8_dense

_OPS: Any = torch.ops.mkldnn
# The largest relative error in the self-check. Rounding stays ten times below it.
TOLERANCES = {torch.float32: 1e-5, torch.bfloat16: 0.1}
# A copy of a larger matrix takes more time and memory than it saves.
MOST_LAID_OUT = 10**7
# With AVX2 alone, MKL multiplies many rows of float32 a fifth faster, and needs no copy.
PREFERS_MKL = (
    torch.backends.cpu.get_cpu_capability() == "AVX2" and torch.backends.mkl.is_available()
)


def runs_on(device: torch.device, dtype: torch.dtype = torch.float32) -> bool:
    """A cluster's node can lack the format that was planned. Torch's own layers then emulate it."""
    return device.type == "cpu" and dtype in TOLERANCES and _passes_self_check(dtype)


def _multiplies_faster(device: torch.device, dtype: torch.dtype) -> bool:
    """Than torch's own layer, for many rows."""
    return not (PREFERS_MKL and dtype == torch.float32) and runs_on(device, dtype)


@cache
def _passes_self_check(dtype: torch.dtype) -> bool:
    try:
        if dtype == torch.bfloat16 and not _OPS._is_mkldnn_bf16_supported():
            return False
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            return all(
                ours.shape == plain.shape
                and (ours - plain).abs().max() <= TOLERANCES[dtype] * plain.abs().max()
                for ours, plain in _examples(dtype)
            )
    except Exception:  # a missing operator, another signature, or a CPU that it does not serve
        return False


def _examples(dtype: torch.dtype) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Each way in which we call the operators, beside what the plain layers give."""
    generator = torch.Generator().manual_seed(0)  # training's own draws must not move

    def draw(*shape: int) -> torch.Tensor:
        return torch.randn(shape, generator=generator).to(dtype)

    rows, matrix, bias = draw(2, 5, 24), draw(32, 24), draw(32)
    product = functional.linear(rows, matrix, bias)
    yield _OPS._linear_pointwise(rows, matrix, bias, *_activation("none")), product
    yield Dense(matrix, bias, "gelu")(rows), functional.gelu(product)
    images = draw(2, 32, 9, 9).contiguous(memory_format=torch.channels_last)
    for activation, stride, groups in (("none", 1, 32), ("none", 1, 2), ("relu", 2, 1)):
        kernel = draw(32, 32 // groups, 3, 3)
        layer = Convolution(kernel, bias, activation, (1, 1), (stride, stride), groups=groups)
        plain = functional.conv2d(images, kernel, bias, stride, 1, groups=groups)
        yield layer(images), plain.relu() if activation == "relu" else plain
    plus = draw(*plain.shape).contiguous(memory_format=torch.channels_last)
    yield layer(images, plus.clone()), (plain + plus).relu()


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
        has_one_shape: bool = False,
    ) -> None:
        """With `has_one_shape`, it keeps its weights only as laid out for the first images."""
        super().__init__()
        self._has_one_shape = has_one_shape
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
            if self._has_one_shape:
                del self._weight
        layer = (self._laid_out, self._bias, *self._geometry)
        if plus is None:
            return _OPS._convolution_pointwise(images, *layer, *_activation(self._activation))
        return _OPS._convolution_pointwise_.binary(
            plus, images, *layer, "add", 1.0, *_activation(self._activation)
        )


def convolution(weight: torch.Tensor, bias: torch.Tensor) -> Callable[[torch.Tensor], torch.Tensor]:
    """With no padding, on any CPU."""
    if runs_on(weight.device):
        return Convolution(weight, bias).forward
    return partial(functional.conv2d, weight=weight, bias=bias)


class Dense(nn.Module):
    def __init__(
        self,
        weight: torch.Tensor,
        bias: torch.Tensor | None,
        activation: str = "none",
        most_laid_out: float = MOST_LAID_OUT,
    ) -> None:
        super().__init__()
        self._weight, self._bias = weight.detach(), bias
        if weight.numel() <= most_laid_out:
            self._weight = _OPS._reorder_linear_weight(self._weight, 256)
        self._activation = _activation(activation)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return _OPS._linear_pointwise(rows, self._weight, self._bias, *self._activation)


def linear(rows: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    """For many rows, with the weights as they are."""
    if _multiplies_faster(rows.device, rows.dtype):
        return _OPS._linear_pointwise(rows, weight, bias, *_activation("none"))
    return functional.linear(rows, weight, bias)


def few_rows_linear(
    weight: torch.Tensor, bias: torch.Tensor
) -> Callable[[torch.Tensor], torch.Tensor]:
    """Laying the weights out at every call would take longer than the product."""
    if runs_on(weight.device, weight.dtype):
        return Dense(weight, bias, most_laid_out=math.inf).forward
    return partial(functional.linear, weight=weight, bias=bias)


class _Strided:
    """A convolution over time as a matrix product, whose layout does not depend on the length."""

    def __init__(self, conv: nn.Conv1d, make: Callable[..., Any]) -> None:
        self._product = make(conv.weight.mT.flatten(1), conv.bias)
        self._window = (conv.kernel_size[0], conv.stride[0])

    @staticmethod
    def suits(conv: nn.Conv1d) -> bool:
        is_plain = (conv.padding, conv.dilation, conv.groups) == ((0,), (1,), 1)
        return is_plain and conv.in_channels > 1

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        return self._product(frames.mT.contiguous().unfold(1, *self._window).mT.flatten(2)).mT


class _Linear(nn.Linear):
    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        product = functional.linear if torch.is_grad_enabled() else linear
        return product(inputs, self.weight, self.bias)


def speed_up_linears(model: nn.Module) -> None:
    """For a model that may yet be trained or moved."""
    for module in model.modules():
        if type(module) is nn.Linear:
            module.__class__ = _Linear


def freeze(
    model: Any, device: torch.device, dtype: torch.dtype = torch.float32, in_int8: bool = False
) -> None:
    """Move a model that will only infer. Its layers keep their weights, which some callers read."""
    for module in list(model.modules()):
        if parametrize.is_parametrized(module, "weight"):  # or each call would compute it anew
            parametrize.remove_parametrizations(module, "weight")
    model.eval().requires_grad_(False).to(device, dtype)
    if not (in_int8 or runs_on(device, dtype)):
        return

    def make(weight: torch.Tensor, bias: torch.Tensor | None) -> Callable[..., torch.Tensor]:
        if in_int8:
            return int8_dense(weight, bias).forward
        if _multiplies_faster(device, dtype):
            return Dense(weight, bias).forward
        return partial(functional.linear, weight=weight, bias=bias)

    for module in model.modules():
        kind = type(module)
        if kind in (nn.Linear, _Linear):
            module.forward = make(module.weight, module.bias)
        elif kind is nn.Conv1d and _Strided.suits(module):
            module.forward = _Strided(module, make).forward
