"""Recordings as they came from the camera, in a folder or in folders within it."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from affectmake.corpus.utterance import UNCUT, folder_of
from affectmake.errors import UserError
from affectmake.tables import MAX_ROWS, SUFFIXES, Row

MEDIA = {
    f".{suffix}"
    for kind in (
        "3gp asf avi dv flv m2ts m4v mkv mov mp4 mpeg mpg mts mxf ogv ts vob webm wmv",
        "aac ac3 aif aiff amr au caf flac m4a mka mp2 mp3 oga ogg opus sph w64 wav wma",
    )
    for suffix in kind.split()
}
NAME = "recordings"
LOOKS_FOR = "video or audio files (.mp4, .mov, .wav, .mp3 and the like), at any depth"
RANK = 1  # every other layout holds recordings too


def find(path: Path) -> Path | None:
    return path if any(_recordings(path)) else None


def read(source: Path) -> Iterator[Row | str]:
    folder = folder_of(source)
    files = [file.relative_to(folder) for file in _recordings(source)]
    stems = Counter(file.with_suffix("") for file in files)
    for file in files:
        if any("\ud800" <= character <= "\udfff" for character in str(file)):
            raise UserError(f"the name {str(folder / file)!a} is not UTF-8. Rename it.")
        cells = {"media": str(file), "start": UNCUT}
        if stems[file.with_suffix("")] > 1:
            cells["id"] = str(file)
        yield Row(0, cells, folder / file)
    for stem in (stem for stem, number in stems.items() if number > 1):
        yield f"{stem}.* are read as separate recordings; a manifest's `audio_file` can pair them"
    for table in sorted(source.glob("*")):
        is_own = table.name.startswith(".") or Path(table.stem) in stems
        if table.suffix.lower() in SUFFIXES and not is_own:
            yield f"{table.name} is not read; give it as the corpus, or as `study.participants`"


def _recordings(path: Path) -> Iterator[Path]:
    if path.is_file() and path.suffix.lower() in MEDIA:
        yield path
    if not path.is_dir():
        return
    seen: set[Path] = set()
    entries = 0
    for top, folders, names in os.walk(path, onerror=_raise, followlinks=True):
        here = Path(top)
        # Links can lead in circles. Output folders of ours hold no recordings of the user's.
        if here.resolve() in seen or (seen and ".affectmake" in folders):
            folders.clear()
            continue
        seen.add(here.resolve())
        if (entries := entries + len(folders) + len(names)) > MAX_ROWS:
            raise UserError(f"{path} holds over {MAX_ROWS:,} files, the limit for a folder")
        folders[:] = sorted(name for name in folders if not _is_hidden(name))
        for name in sorted(names):
            if Path(name).suffix.lower() in MEDIA and not _is_hidden(name):
                yield here / name


def _is_hidden(name: str) -> bool:
    """Also what file systems and archivers keep for themselves."""
    own = ("__MACOSX", "$RECYCLE.BIN", "System Volume Information", "lost+found", "@eaDir")
    return name.startswith(".") or name in own


def _raise(error: OSError) -> None:
    raise error
