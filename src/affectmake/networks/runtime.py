"""Choosing the device, loading weights, and forming batches."""

import ctypes
import platform
from collections.abc import Sequence

import torch
from safetensors.torch import load_file

from affectmake.errors import UserError
from affectmake.weights import Weights

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
# On a CPU, convolutions are fastest while the images' activations fit the cache.
IMAGES_AT_ONCE = {"cpu": 4, "cuda": 64}


def choose_device(setting: str) -> torch.device:
    """Resolve the `device` setting, and set the process up for exact float32 on it."""
    if setting == "auto":
        setting = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(setting)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise UserError(f"`device` is {setting}, and this machine has no such GPU")
    # TF32 keeps three digits, and a feature must be the same on every device.
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    if platform.libc_ver()[0] == "glibc":
        # By default each large tensor is mapped afresh, and page faults take a third of the time.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 64 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 512 << 20)
    return device


def release_memory() -> None:
    """Give the heap's holes back. Batches of ever-changing shapes leave gigabytes of them."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def read_state(weights: Weights) -> dict[str, torch.Tensor]:
    state: dict[str, torch.Tensor] = {}
    for file in weights.files():
        is_safetensors = file.suffix == ".safetensors"
        state |= load_file(file) if is_safetensors else torch.load(file, "cpu", weights_only=True)
    return state


def lacks(missing: Sequence[str]) -> str:
    return f"it lacks {len(missing)} of the network's tensors, such as {missing[0]}"


def by_length(lengths: Sequence[int], budget: int) -> list[list[int]]:
    """Group indices, longest first, so that no group pads to more than `budget` in all."""
    groups: list[list[int]] = []
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        if groups and lengths[groups[-1][0]] * (len(groups[-1]) + 1) <= budget:
            groups[-1].append(index)
        else:
            groups.append([index])
    return groups


def padding_mask(lengths: Sequence[int], device: torch.device) -> torch.Tensor:
    """True at the real positions of a padded batch."""
    return torch.arange(max(lengths), device=device) < torch.tensor(lengths, device=device)[:, None]
