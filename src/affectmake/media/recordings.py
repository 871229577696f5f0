"""What is known of a recording before it is decoded."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from affectmake.errors import UserError
from affectmake.files import sha256_of
from affectmake.memo import FileMemo, signature

MAX_PIXELS = 8192 * 8192
READERS = 8


@dataclass(frozen=True)
class Recording:
    path: Path
    sha256: str = ""
    signature: list[int] = field(default_factory=list)
    seconds: float | None = None
    has_sound: bool = False
    has_picture: bool = False
    fault: str = ""

    def confirm(self) -> None:
        """Make sure that what was just decoded is the content that the cache keys name."""
        if signature(self.path) != self.signature and sha256_of(self.path) != self.sha256:
            raise UserError(f"{self.path} changed during the run. Run the same command again.")


def survey(paths: Iterable[Path], memo: FileMemo | None) -> dict[Path, Recording]:
    """Probe each file. With a memo, hash it too."""
    topic = f"probe 2 by av {version('av')}"  # a newer decoder may read what an older one could not

    def describe(path: Path) -> Recording:
        try:
            if not path.is_file():
                return Recording(path, fault="the file is missing")
            if memo is None:
                return Recording(path, **_probe(path))
            before = signature(path)
            return Recording(path, memo.sha256(path), before, **memo.recall(topic, path, _probe))
        except OSError as error:
            return Recording(path, fault=f"the file cannot be read ({error.strerror})")

    with ThreadPoolExecutor(READERS) as pool:
        return {recording.path: recording for recording in pool.map(describe, set(paths))}


def _probe(path: Path) -> dict[str, Any]:
    from affectmake.media.container import Unreadable, length_of, open_media, picture_stream

    if path.stat().st_size == 0:
        return {"fault": "the file is empty"}
    try:
        with open_media(path) as container:
            picture, has_sound = picture_stream(container), bool(container.streams.audio)
            if not (picture or has_sound):
                raise Unreadable("it holds neither sound nor picture")
            if picture and picture.codec_context and picture.width * picture.height > MAX_PIXELS:
                raise Unreadable("its frames are over the limit of 8192 x 8192 pixels")
            return {
                "seconds": length_of(container),
                "has_sound": has_sound,
                "has_picture": picture is not None,
            }
    except Unreadable as error:
        return {"fault": str(error)}
