"""A linear layer in 8-bit integers, with a range for each row of its input.

It needs no calibration, and its sums are exact, so a row does not depend on its batch.
"""

from functools import cache
from typing import Any

import torch
from torch.nn import functional

_OPS: Any = torch.ops.onednn
# Processors without VNNI add two products in 16 bits. With no larger weight, that cannot overflow.
LARGEST_WEIGHT = 64
# The level that stands for 0. After a GELU, most levels go to the positive side.
ZERO, ZERO_AFTER_GELU = 128, 17


class Int8Dense:
    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None, zero: int = ZERO) -> None:
        self._zero = zero
        self._scales = _steps(weight, LARGEST_WEIGHT, LARGEST_WEIGHT).flatten()
        rounded = (weight / self._scales[:, None]).round_()
        self._weight = rounded.to(torch.int8)
        # Told of a zero point, the operator would add the weights up at every call.
        self._offsets = -zero * rounded.sum(dim=1) * self._scales
        self._bias = torch.zeros(len(weight)) if bias is None else bias.detach().clone()
        self._zeros = torch.zeros(len(weight), dtype=torch.long)
        self._is_fused = False

    def fuse(self) -> None:
        self._weight, self._is_fused = _OPS.qlinear_prepack(self._weight, None), True

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        steps = _steps(rows, self._zero - 1, 255 - self._zero)
        levels = torch.addcdiv(torch.tensor(self._zero + 0.5), rows, steps).byte()
        if self._is_fused:
            weights = (self._weight, self._scales, self._zeros, self._offsets)
            unchanged = (1.0, 0, torch.float32, "none", (), "")
            sums = _OPS.qlinear_pointwise(levels, 1.0, 0, *weights, *unchanged)
        else:
            sums = (
                functional.linear(levels.float() - self._zero, self._weight.float()) * self._scales
            )
        return torch.addcmul(self._bias, sums, steps, out=sums)


def int8_dense(weight: torch.Tensor, bias: torch.Tensor | None, zero: int = ZERO) -> Int8Dense:
    layer = Int8Dense(weight, bias, zero)
    if _passes_self_check():
        layer.fuse()
    return layer


def _steps(rows: torch.Tensor, below: int, above: int) -> torch.Tensor:
    """For each row, the least with which it fits into so many levels on either side of 0."""
    highest, lowest = rows.amax(-1, keepdim=True), rows.amin(-1, keepdim=True)
    return torch.maximum(highest / above, lowest / -below).clamp_(min=1e-14)


@cache
def _passes_self_check() -> bool:
    """Whether torch's private operators are there, and give the plain sums."""
    generator = torch.Generator().manual_seed(0)
    weight, rows = (torch.randn(size, 64, generator=generator).clamp(-1, 1) for size in (32, 5))
    layer = Int8Dense(weight, None)
    plain = layer.forward(rows)
    try:
        layer.fuse()
        return torch.allclose(layer.forward(rows), plain, atol=1e-4)
    except Exception:  # a missing operator, or another signature
        return False
