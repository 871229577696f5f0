"""What this machine has, found without importing torch, and how a job shares it with others."""

import ctypes
import gc
import math
import os
import platform
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

OWN_CGROUPS, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
_PR_SET_PDEATHSIG = 1
# Of linear layers. Convolutions gain from 8 bits only with VNNI, and their format is "int8".
DYNAMIC_INT8 = "dynamic_int8"


def usable_cores() -> int:
    """A container or a cluster allocation has fewer than the machine."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    quotas = [text.split() for text in _limits("cpu", "cpu.max")]
    v1 = zip(_limits("cpu", "cpu.cfs_quota_us"), _limits("cpu", "cpu.cfs_period_us"), strict=True)
    quotas += map(list, v1)
    shares = [math.ceil(int(quota) / int(period)) for quota, period in quotas if quota.isdigit()]
    return max(min([cores, *shares]), 1)


def usable_memory() -> int:
    """In bytes. A container or a cluster allocation has less than the machine."""
    texts = [*_limits("memory", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    return min([psutil.virtual_memory().available, *(int(t) for t in texts if t.isdigit())])


def _limits(controller: str, name: str) -> Iterator[str]:
    """That file's text in our control group and in each one above it, in cgroup v1 or v2."""
    with suppress(OSError):
        for line in OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and controller not in controllers.split(","):
                continue
            root, group = CGROUPS / controller if controllers else CGROUPS, Path(path.lstrip("/"))
            files = (root / folder / name for folder in (group, *group.parents))
            yield from (file.read_text().strip() for file in files if file.exists())


def fast_formats(on_gpu: bool) -> list[str]:
    """The number formats that the hardware computes faster than float32."""
    if on_gpu:
        return ["float16"]
    info = Path("/proc/cpuinfo")
    flags = set(info.read_text().partition("\n\n")[0].split()) if info.exists() else set()
    needs = {
        "int8": {"avx512_vnni", "avx_vnni"},
        "bfloat16": {"avx512_bf16"},
        DYNAMIC_INT8: {"avx2"},
    }
    return [name for name, any_of in needs.items() if flags & any_of]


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


def set_threads(number: int) -> None:
    """Of the libraries that are loaded already. The others will read the environment."""
    from threadpoolctl import threadpool_limits

    threadpool_limits(number)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(number)


def release_memory() -> None:
    """Give the heap's holes back. Batches of ever-changing shapes leave gigabytes of them."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
