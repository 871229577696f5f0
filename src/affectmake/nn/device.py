"""Choosing the device that torch can really use, and setting the process up for it."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch

from affectmake.util.errors import UserError
from affectmake.util.gpus import Gpu, is_gpu_full, reserve

# cuBLAS reads it when it starts. Without it, its results do not repeat.
os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
# What CUDA itself takes in each process, beside torch's tensors.
CONTEXT_MB = 600


def choose_device(setting: str) -> torch.device:
    """Resolve the `device` setting, and set the process up for exact float32 on it."""
    if setting in ("auto", "cuda"):
        with placed(setting, 0, {}) as found:
            return choose_device(found)
    device = torch.device(setting)
    if device.type == "cuda":
        torch.cuda.set_device(device)  # or pinning memory would start the first GPU as well
        # TF32 keeps three digits, and a feature must be the same on every device.
        torch.backends.cuda.matmul.allow_tf32 = False
        torch.backends.cudnn.allow_tf32 = False
        # cuDNN's attention builds a plan for each new shape, and our batches all differ.
        torch.backends.cuda.enable_cudnn_sdp(False)
    return device


def make_repeatable() -> None:
    """For training on CUDA. A plug-in's operator with no deterministic form only warns."""
    torch.use_deterministic_algorithms(True, warn_only=True)
    # Under `warn_only`, the fused attentions' backward passes stay non-deterministic.
    torch.backends.cuda.enable_flash_sdp(False)
    torch.backends.cuda.enable_mem_efficient_sdp(False)


@contextmanager
def placed(setting: str, need_mb: float, free_mb: Mapping[int, float]) -> Iterator[str]:
    """Reserve a GPU that works and has room. Without any, `auto` gives the CPU.

    `free_mb` has what other programs left free of each GPU, where that is known.
    """
    wanted = torch.device("cuda" if setting == "auto" else setting).index
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    numbers, capacity = {}, {}
    for number in range(count):
        if wanted in (None, number):
            card = torch.cuda.get_device_properties(number)
            numbers[str(card.uuid)] = number  # jobs that share a node can number them differently
            capacity[str(card.uuid)] = free_mb.get(number, card.total_memory / 1e6)
    fault = "torch finds no such GPU"
    while capacity:
        with reserve(capacity, need_mb) as uuid:
            if not (fault := try_gpu(numbers[uuid]).fault):
                yield f"cuda:{numbers[uuid]}"
                return
        del capacity[uuid]
    if setting != "auto":
        raise UserError(f"`device` is {setting}, and it cannot be used: {fault}")
    yield "cpu"


@contextmanager
def capped(device: str, need_mb: float) -> Iterator[None]:
    """Holds this process to what it has reserved.

    cuDNN takes the fastest algorithm that finds memory, which for VGG16 is three times as much.
    """
    before = torch.cuda.get_per_process_memory_fraction(device)
    allowed = torch.cuda.memory_reserved(device) + 1e6 * (need_mb - CONTEXT_MB)
    share = allowed / torch.cuda.get_device_properties(device).total_memory
    torch.cuda.set_per_process_memory_fraction(min(share, before), device)
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(before, device)


def try_gpu(number: int) -> Gpu:
    """Run cuDNN and cuBLAS on it. A card too old for this build of torch fails only then."""
    try:
        with torch.cuda.device(number):
            ones = torch.ones(1, 1, 4, 4, device=torch.device("cuda", number))
            torch.nn.functional.conv2d(ones @ ones, ones).item()
            free = torch.cuda.mem_get_info(number)[0]
            return Gpu(number, torch.cuda.get_device_name(number), free / 1e6)
    except (RuntimeError, AssertionError) as error:  # the second is from builds without CUDA
        cause = "its memory is full" if is_gpu_full(error) else str(error).strip().split("\n")[0]
        return Gpu(number, "", 0, cause)
