"""What each output folder needs of a store. Cleaning leaves all that any of them claims."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from affectmake.files import digest_of, read_json, write_json

OWNER = "owner"
MODELS = "models-"


class Claim(NamedTuple):
    """A folder of the store, with the keys that are needed of it. None: all it holds."""

    folder: str
    keys: Collection[str] | None


class Claims:
    """One output folder's. Each file is named by a digest, so an unchanged one costs nothing."""

    def __init__(self, store: Path, out: Path) -> None:
        # The usual store lies in OUT, and moves with it.
        depth = len(store.relative_to(out).parts) if store.is_relative_to(out) else None
        self._owner = str(out if depth is None else Path(*[".."] * depth))
        self.folder = store / "claims" / digest_of(self._owner)

    def add(self, claims: Mapping[str, list[Claim]]) -> None:
        write_json(self.folder / f"{OWNER}.json", {"out": self._owner})
        for name, own in claims.items():
            if not (path := self.folder / f"{name}.json").exists():
                write_json(path, {f: None if keys is None else list(keys) for f, keys in own})

    def keep_only(self, names: Collection[str], keep_models: bool) -> None:
        for path in self.folder.glob("*.json"):
            is_kept = path.stem in (*names, OWNER) or (keep_models and path.stem.startswith(MODELS))
            if not is_kept:
                path.unlink()


def owners(store: Path) -> Iterator[tuple[Path, Path]]:
    """Each output folder that has used the store, and the folder of its claims."""
    for path in sorted(store.glob(f"claims/*/{OWNER}.json")):
        yield (store / read_json(path).get("out", "")).resolve(), path.parent


def read_claims(folder: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    return ((path, read_json(path)) for path in folder.glob("*.json") if path.stem != OWNER)
