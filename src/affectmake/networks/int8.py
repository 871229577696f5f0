"""A trunk in 8-bit integers. Their sums are exact, so no value depends on the batch.

Each channel of an activation has a fixed range, which is folded into the weights on both sides of
it. Steps that were not measured stay in float32.
"""

from collections.abc import Mapping
from typing import Any

import torch

from affectmake.networks.trunk import IMAGES, Layer, Step, in_floats, trunk_of

_OPS: Any = torch.ops.onednn
# The size of a step and the place of zero, in activations with one sign and with both.
_UNSIGNED, _SIGNED = (1.0, 0), (2.0, 128)
# Processors without VNNI add two products in 16 bits. With no larger weight, that cannot overflow.
LARGEST_WEIGHT = 64


class Int8Trunk:
    """`measured` has each activation's range by its name, and each step's mean input by its own."""

    def __init__(self, model: Any, measured: Mapping[str, torch.Tensor]) -> None:
        self._measured = {name: own.float() for name, own in measured.items()}
        self._codings = {IMAGES: _SIGNED}
        self._trunk: Any = trunk_of(model, self._make)

    def __call__(self, images: torch.Tensor) -> torch.Tensor:
        return self._trunk(images) * self._last_units.view(-1, 1, 1)

    def _make(self, step: Step) -> Layer:
        if step.name not in self._measured:
            return in_floats(step)
        source, target = (self._measured[name] / 255 for name in (step.source, step.target))
        # What a block adds to is either its shortcut's result or the block before's.
        read, added = (self._codings.get(name, _UNSIGNED) for name in (step.source, step.target))
        self._codings[step.target] = written = _UNSIGNED if step.has_relu else _SIGNED
        self._last_units = target
        return _Convolution(step, source, target, self._measured[step.name], (read, added, written))


class _Convolution:
    def __init__(
        self,
        step: Step,
        source_units: torch.Tensor,
        target_units: torch.Tensor,
        mean_input: torch.Tensor,
        codings: tuple[tuple[float, int], ...],
    ) -> None:
        conv: Any = step.conv
        self._units = source_units.view(-1, 1, 1)
        weight = conv.weight * self._units
        scales = weight.abs().amax(dim=(1, 2, 3), keepdim=True).clamp(min=1e-12) / LARGEST_WEIGHT
        rounded = (weight / scales).round()
        # Rounding shifts each filter's mean output, by far more than it adds noise.
        shift = ((rounded * scales - weight) / self._units * mean_input.view(-1, 1, 1)).double()
        self._bias = (conv.bias - shift.sum(dim=(1, 2, 3)).float()) / target_units
        self._weight, self._scales = rounded.to(torch.int8), scales.flatten() / target_units
        self._zeros = torch.zeros(len(scales), dtype=torch.long)
        self._geometry = (conv.stride, conv.padding, conv.dilation, conv.groups)
        self._read, self._added, self._written = codings
        self._activation = ("relu" if step.has_relu else "none", (), "")
        self._shape = torch.Size()

    def __call__(self, maps: torch.Tensor, plus: torch.Tensor | None = None) -> torch.Tensor:
        if maps.is_floating_point():
            step, zero = self._read
            maps = (maps / (step * self._units)).add_(zero + 0.5).clamp_(0, 255).byte()
        if maps.shape != self._shape:  # the best layout depends on it
            self._shape = maps.shape
            self._laid_out = _OPS.qconv_prepack(
                self._weight, self._scales, *self._read, *self._geometry, self._shape
            )
        inputs = (maps, *self._read, self._laid_out, self._scales, self._zeros)
        rest = (self._bias, *self._geometry, *self._written, None)
        if plus is None:
            return _OPS.qconv2d_pointwise(*inputs, *rest, *self._activation)
        return _OPS.qconv2d_pointwise.binary(
            *inputs, plus, *rest, *self._added, "sum", 1.0, *self._activation
        )
