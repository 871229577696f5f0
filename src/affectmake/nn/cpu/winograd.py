"""3x3 convolution with a quarter of the multiplications (Lavin and Gray 2016, F(4x4, 3x3)).

Each tile of 6 x 6 pixels becomes 36 points, by interpolation at 0, 1, -1, 2, -2 and infinity. Each
point needs one matrix product over the channels, and the 36 results give 4 x 4 pixels.
"""

import math
from typing import Any

import numba
import numpy as np
import torch
from torch import nn

from affectmake.nn.cpu.onednn import Convolution

# Below this many channels the transforms cost more than they save.
MIN_CHANNELS = 32
# Enough for the matrix products to run at full speed, and few enough to stay in the cache.
TILES_AT_ONCE = 256
_KERNEL = torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]])

_compiled = numba.njit(cache=True, nogil=True, fastmath={"contract"}, error_model="numpy")
_inlined = numba.njit(inline="always")
_2, _4, _5, _8 = map(np.float32, (2, 4, 5, 8))  # with plain numbers, numba would take float64


def suits(conv: nn.Conv2d) -> bool:
    return (
        (conv.kernel_size, conv.groups) == ((3, 3), 1)
        and conv.stride == conv.padding == conv.dilation == (1, 1)
        and conv.in_channels >= MIN_CHANNELS
    )


class Winograd:
    """A convolution and its ReLU, for float32 images. With a `pool` of 2, their max pooling too."""

    pool = 1
    _step = 0

    def __init__(self, conv: nn.Conv2d) -> None:
        filters, channels = conv.weight.shape[:2]
        points = torch.kron(_KERNEL, _KERNEL) / 24**2 @ conv.weight.reshape(-1, 9).T
        weight = points.view(36 * filters, channels, 1, 1)
        self._products = Convolution(weight, groups=36, has_one_shape=True)
        self._bias = np.zeros(filters, np.float32) if conv.bias is None else conv.bias.numpy()

    def __call__(self, images: torch.Tensor) -> torch.Tensor:
        pixels = images.permute(0, 2, 3, 1).contiguous().numpy()
        count, height, width, channels = pixels.shape
        result = np.empty((count, height // self.pool, width // self.pool, len(self._bias)), "f4")
        down, across = math.ceil(height / 4), math.ceil(width / 4)
        strips = count * down
        # The products keep the shape of their first call, since another needs another layout.
        self._step = self._step or math.ceil(strips / math.ceil(strips * across / TILES_AT_ONCE))
        points = np.empty((self._step, across, 6, 6, channels), np.float32)
        points[strips:] = 0
        tiles = torch.from_numpy(points).view(1, 1, -1, 36 * channels).permute(0, 3, 1, 2)
        for first in range(0, strips, self._step):
            _to_points(pixels, first, points[: strips - first])
            products = self._products(tiles).permute(0, 2, 3, 1).numpy()
            products = products.reshape(*points.shape[:4], -1)[: strips - first]
            _to_pixels(products, self._bias, first, down, self.pool, result)
        return torch.from_numpy(result).permute(0, 3, 1, 2)


@_inlined
def _spread(source: Any, into: Any) -> None:
    """Along one axis, from 6 pixels to 6 points. Both are tuples of vectors."""
    (s0, s1, s2, s3, s4, s5), (o0, o1, o2, o3, o4, o5) = source, into
    for i in range(len(s0)):
        a, b, c, d, e, f = s0[i], s1[i], s2[i], s3[i], s4[i], s5[i]
        even, odd, far_even, far_odd = e - _4 * c, d - _4 * b, e - c, _2 * (d - b)
        o0[i], o5[i] = _4 * a - _5 * c + e, _4 * b - _5 * d + f
        o1[i], o2[i], o3[i], o4[i] = even + odd, even - odd, far_even + far_odd, far_even - far_odd


@_inlined
def _gather(source: Any, into: Any) -> None:
    """Along one axis, from 6 points to 4 pixels."""
    (s0, s1, s2, s3, s4, s5), (o0, o1, o2, o3) = source, into
    for i in range(len(s0)):
        a, b, c, d, e, f = s0[i], s1[i], s2[i], s3[i], s4[i], s5[i]
        even, odd, far_even, far_odd = b + c, b - c, d + e, d - e
        o0[i], o1[i] = a + even + far_even, odd + _2 * far_odd
        o2[i], o3[i] = even + _4 * far_even, odd + _8 * far_odd + f


@_inlined
def _six(rows: Any) -> Any:
    return rows[0], rows[1], rows[2], rows[3], rows[4], rows[5]


@_compiled
def _to_points(pixels: np.ndarray, first: int, points: np.ndarray) -> None:
    """For the strips of tiles from `first` on, counted through all the images."""
    count, height, width, channels = pixels.shape
    lines = pixels.reshape(count, height, -1)
    margin = np.zeros(width * channels, np.float32)
    half_done = np.zeros((6, 4 * points.shape[1] + 2, channels), np.float32)
    inside = _six([line[channels:] for line in half_done.reshape(6, -1)])
    for strip in range(len(points)):
        image, top = divmod(first + strip, (height + 3) // 4)
        near = [
            lines[image, y] if 0 <= y < height else margin for y in range(4 * top - 1, 4 * top + 5)
        ]
        _spread(_six(near), inside)
        for tile in range(points.shape[1]):
            for row in range(6):
                _spread(_six(half_done[row, 4 * tile :]), _six(points[strip, tile, row]))


@_compiled
def _to_pixels(
    points: np.ndarray, bias: np.ndarray, first: int, down: int, pool: int, pixels: np.ndarray
) -> None:
    _, height, width, filters = pixels.shape
    half_done = np.empty((4, 6, filters), np.float32)
    done = np.empty((4, 4, filters), np.float32)
    h, side = half_done.reshape(4, -1), 4 // pool
    for strip in range(len(points)):
        image, top = divmod(first + strip, down)
        for tile in range(points.shape[1]):
            _gather(_six(points[strip, tile].reshape(6, -1)), (h[0], h[1], h[2], h[3]))
            for y in range(4):
                _gather(_six(half_done[y]), (done[y, 0], done[y, 1], done[y, 2], done[y, 3]))
            for y in range(min(side, height - side * top)):
                for x in range(min(side, width - side * tile)):
                    pixel = pixels[image, side * top + y, side * tile + x]
                    upper, lower = done[pool * y, pool * x :], done[pool * y + pool - 1, pool * x :]
                    a, b, c, d = upper[0], upper[pool - 1], lower[0], lower[pool - 1]
                    for i in range(filters):
                        pixel[i] = max(max(a[i], b[i], c[i], d[i]) + bias[i], np.float32(0))
