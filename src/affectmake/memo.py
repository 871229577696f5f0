"""Facts about files, remembered until the file changes."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from affectmake.files import read_json, sha256_of, write_json

# A file system's clock ticks as slowly as every 2 s: a younger file can change unnoticed.
SETTLED_NS = 2_000_000_000


def signature(path: Path) -> list[int]:
    """Changes with the content: unlike the mtime, the ctime cannot be set back."""
    status = path.stat()
    return [status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns]


class FileMemo:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._known = read_json(path)
        self._changed = False

    def recall(self, topic: str, file: Path, compute: Callable[[Path], Any]) -> Any:
        key, current = f"{topic} {file}", signature(file)
        known = self._known.get(key)
        if known and known[0] == current:
            return known[1]
        settled = abs(time.time_ns() - current[-1]) > SETTLED_NS
        fact = compute(file)
        if settled:
            self._known[key] = [current, fact]
            self._changed = True
        return fact

    def sha256(self, file: Path) -> str:
        return self.recall("sha256", file, sha256_of)

    def save(self) -> None:
        if self._changed:
            write_json(self._path, self._known)
