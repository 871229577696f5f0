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
ZERO = 128


class Int8Dense:
    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None) -> None:
        self._scales = _peaks(weight).flatten() / LARGEST_WEIGHT
        rounded = (weight / self._scales[:, None]).round_()
        self._weight = rounded.to(torch.int8)
        # Told of a zero point, the operator would add the weights up at every call.
        self._offsets = -ZERO * rounded.sum(dim=1) * self._scales
        self._bias = torch.zeros(len(weight)) if bias is None else bias.detach().clone()
        self._zeros = torch.zeros(len(weight), dtype=torch.long)
        self._is_fused = False

    def fuse(self) -> None:
        self._weight, self._is_fused = _OPS.qlinear_prepack(self._weight, None), True

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        steps = _peaks(rows) / (ZERO - 1)
        levels = torch.addcdiv(torch.tensor(ZERO + 0.5), rows, steps).byte()
        if self._is_fused:
            weights = (self._weight, self._scales, self._zeros, self._offsets)
            unchanged = (1.0, 0, torch.float32, "none", (), "")
            sums = _OPS.qlinear_pointwise(levels, 1.0, 0, *weights, *unchanged)
        else:
            sums = functional.linear(levels.float() - ZERO, self._weight.float()) * self._scales
        return torch.addcmul(self._bias, sums, steps, out=sums)


def int8_dense(weight: torch.Tensor, bias: torch.Tensor | None) -> Int8Dense:
    layer = Int8Dense(weight, bias)
    if _passes_self_check():
        layer.fuse()
    return layer


def _peaks(rows: torch.Tensor) -> torch.Tensor:
    highest, lowest = rows.amax(-1, keepdim=True), rows.amin(-1, keepdim=True)
    return torch.maximum(highest, -lowest).clamp_(min=1e-12)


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
