"""Linear layers that infer through oneDNN. Torch's default, MKL, is half as fast on AMD's CPUs."""

import torch
from torch import nn


class _Linear(nn.Linear):
    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        if torch.is_grad_enabled() or not inputs.is_cpu:
            return super().forward(inputs)
        return torch.ops.mkldnn._linear_pointwise(inputs, self.weight, self.bias, "none", [], "")


def speed_up_linears(model: nn.Module) -> None:
    if hasattr(torch.ops.mkldnn, "_linear_pointwise"):  # builds for macOS have no oneDNN
        for module in model.modules():
            if type(module) is nn.Linear:
                module.__class__ = _Linear
