"""What this machine has, found without importing torch, and how a job shares it with others."""

import ctypes
import fcntl
import gc
import itertools
import os
import platform
import signal
import sys
import tempfile
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import psutil

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
_PR_SET_PDEATHSIG = 1


def usable_cores() -> int:
    """Inside a cluster allocation, fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def usable_memory() -> int:
    """In bytes. A container or a cluster allocation has less than the machine."""
    limits = [psutil.virtual_memory().available]
    with suppress(OSError):
        group = Path(Path("/proc/self/cgroup").read_text().strip().rpartition("::/")[2])
        files = (Path("/sys/fs/cgroup", own, "memory.max") for own in (group, *group.parents))
        texts = [file.read_text().strip() for file in files if file.exists()]
        limits += [int(text) for text in texts if text.isdigit()]
    return min(limits)


@cache
def count_gpus() -> int:
    """Those that torch could use, as the driver tells."""
    torch = find_spec("torch")
    if not (torch and torch.origin and any(Path(torch.origin).parent.glob("lib/*torch_cuda.*"))):
        return 0
    try:
        driver, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    except OSError:
        return 0
    return 0 if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) else count.value


def fast_formats(on_gpu: bool) -> list[str]:
    """The number formats that the hardware computes faster than float32."""
    if on_gpu:
        return ["float16"]
    info = Path("/proc/cpuinfo")
    flags = set(info.read_text().partition("\n\n")[0].split()) if info.exists() else set()
    needs = {"int8": {"avx512_vnni", "avx_vnni"}, "bfloat16": {"avx512_bf16"}}
    return [name for name, any_of in needs.items() if flags & any_of]


@cache
def claim_gpu(count: int) -> int:
    """The index of a GPU with the fewest of this user's jobs. The claim ends with the process."""
    for seat in itertools.count() if count > 1 else ():
        path = Path(tempfile.gettempdir(), f"affectmake-{os.getuid()}-gpu-seat-{seat}")
        descriptor = os.open(path, os.O_CREAT | os.O_RDWR | os.O_NOFOLLOW, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return seat % count
        except BlockingIOError:
            os.close(descriptor)
    return 0


def die_with_parent() -> None:
    """Then `kill -9` on a command leaves nothing of it running."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))


def tune_process() -> None:
    """For a process that plans a run, or runs one job."""
    gc.set_threshold(100_000)  # at the usual 700, collections take a quarter of the imports' time
    if platform.libc_ver()[0] == "glibc":
        # By default each large tensor is mapped afresh, and page faults take a third of the time.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 256 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 2000 << 20)


def release_memory() -> None:
    """Give the heap's holes back. Batches of ever-changing shapes leave gigabytes of them."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
