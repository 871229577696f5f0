"""A trunk in 8-bit integers. Their sums are exact, so no value depends on the batch.

Each channel of an activation has a fixed range, which is folded into the weights on both sides of
it. Steps that were not measured stay in float32.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any

import torch
from torch import nn

from affectmake.nn.cpu.int8_dense import LARGEST_WEIGHT
from affectmake.nn.cpu.trunk import IMAGES, Layer, Step, in_floats, trunk_of

_OPS: Any = torch.ops.onednn
# The size of a step and the place of zero, in activations with one sign and with both.
_UNSIGNED, _SIGNED = (1.0, 0), (2.0, 128)


class Int8Trunk:
    """`measured` has each activation's range by its name, and each step's mean input by its own."""

    def __init__(self, model: Any, measured: Mapping[str, torch.Tensor]) -> None:
        self._measured = {name: tensor.float() for name, tensor in measured.items()}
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
        return self._fused(maps, plus) if _passes_self_check() else self._plain(maps, plus)

    def _plain(self, maps: torch.Tensor, plus: torch.Tensor | None) -> torch.Tensor:
        """The same sums and rounding in floats, which hold such whole numbers exactly."""
        (step, zero), (added_step, added_zero) = self._read, self._added
        sums = nn.functional.conv2d(
            maps.float() - zero, self._weight.float(), None, *self._geometry
        )
        values = sums * (step * self._scales).view(-1, 1, 1) + self._bias.view(-1, 1, 1)
        if plus is not None:
            values += added_step * (plus.float() - added_zero)
        if self._activation[0] == "relu":
            values.relu_()
        return (values / self._written[0] + self._written[1]).round_().clamp_(0, 255).byte()

    def _fused(self, maps: torch.Tensor, plus: torch.Tensor | None) -> torch.Tensor:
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


@cache
def _passes_self_check() -> bool:
    """Whether torch's private operators are there, and round as the plain sums do."""
    with torch.random.fork_rng([]), torch.no_grad():
        torch.manual_seed(0)
        step, units = Step(nn.Conv2d(16, 16, 3, padding=1), True, "", ""), torch.ones(16)
        layer = _Convolution(step, units, units, units, (_SIGNED, _SIGNED, _UNSIGNED))
        maps, plus = (
            torch.randint(256, (2, 7, 7, 16), dtype=torch.uint8).permute(0, 3, 1, 2)
            for _ in range(2)
        )
        try:
            return all(
                (layer._plain(maps, added).int() - layer._fused(maps, added)).abs().max() <= 1
                for added in (None, plus)
            )
        except Exception:  # a missing operator, or another signature
            return False
