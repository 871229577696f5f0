"""3x3 convolution with a quarter of the multiplications (Lavin and Gray 2016, F(4x4, 3x3))."""

import torch
from torch import nn

# Below this many channels the transforms cost more than they save.
MIN_CHANNELS = 128
# About as many tiles as keep the transformed input in the processor's cache.
TILES_AT_ONCE = 800

# Polynomial interpolation at 0, 1, -1, 2, -2 and infinity.
_INPUT = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
_KERNEL = [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]  # 24ths
_OUTPUT = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]


def _on_both_axes(matrix: list[list[int]]) -> torch.Tensor:
    tensor = torch.tensor(matrix, dtype=torch.float32)
    return torch.kron(tensor, tensor)


class WinogradConv(nn.Module):
    """For inference on channels-last tensors."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        taps = conv.weight.detach().permute(2, 3, 1, 0).reshape(9, -1)
        self.kernels = (_on_both_axes(_KERNEL) @ taps / 24**2).view(36, conv.in_channels, -1)
        self.bias = torch.zeros(conv.out_channels) if conv.bias is None else conv.bias.detach()
        self.to_spectrum, self.to_pixels = _on_both_axes(_INPUT), _on_both_axes(_OUTPUT)

    @staticmethod
    def suits(conv: nn.Module) -> bool:
        return (
            type(conv) is nn.Conv2d
            and (conv.kernel_size, conv.padding_mode, conv.groups) == ((3, 3), "zeros", 1)
            and conv.stride == conv.padding == conv.dilation == (1, 1)
            and conv.in_channels >= MIN_CHANNELS
        )

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        batch, channels, height, width = images.shape
        down, across, filters = -(-height // 4), -(-width // 4), len(self.bias)
        margins = (0, 0, 1, 4 * across - width + 1, 1, 4 * down - height + 1)
        result = images.new_empty(batch, down, 4, across, 4, filters)
        step = max(TILES_AT_ONCE // (down * across), 1)
        for part, into in zip(images.split(step), result.split(step), strict=True):
            padded = nn.functional.pad(part.permute(0, 2, 3, 1), margins)
            tiles = padded.unfold(1, 6, 4).unfold(2, 6, 4).permute(4, 5, 0, 1, 2, 3).reshape(36, -1)
            products = (self.to_spectrum @ tiles).view(36, -1, channels) @ self.kernels
            pixels = (self.to_pixels @ products.view(36, -1)).view(4, 4, -1, down, across, filters)
            torch.add(pixels.permute(2, 3, 0, 4, 1, 5), self.bias, out=into)
        result = result.view(batch, 4 * down, 4 * across, filters)
        return result[:, :height, :width].permute(0, 3, 1, 2)
