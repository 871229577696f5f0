"""The content-addressed store: a folder per recipe, and many utterances to a file (a pack).

Packs are written whole under a temporary name and never changed, so any number of jobs and runs
can share a store with no lock.
"""

import json
import secrets
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from affectmake.extractors.base import Rows
from affectmake.store.feature_file import FeatureFile, write_feature_file
from affectmake.store.recipes import Feature

OPEN_PACKS = 32


class _Place(NamedTuple):
    pack: Path
    position: int
    length: int


class Shelf:
    """The stored utterances of one feature."""

    def __init__(self, store: Path, feature: Feature) -> None:
        self._feature = feature
        self._folder = store / "features" / f"{feature.extractor.name}-{feature.digest}"
        self._open: OrderedDict[Path, FeatureFile] = OrderedDict()
        self._places: dict[str, _Place] = {}
        for pack in sorted(self._folder.glob("*.h5")):
            self._index(pack)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._open:
            self._open.popitem()[1].close()

    def __contains__(self, key: str) -> bool:
        return key in self._places

    def get(self, key: str) -> Rows:
        place = self._places[key]
        return self._pack(place.pack).rows(place.position)

    def put(self, entries: Mapping[str, Rows], columns: Sequence[str]) -> None:
        write_feature_file(
            self._folder / f"{secrets.token_hex(12)}.h5",
            list(entries),
            [len(rows.values) for rows in entries.values()],
            entries.values(),
            columns=columns,
            has_tokens=self._feature.extractor.has_tokens,
            attributes={"recipe": json.dumps(self._feature.recipe)},
        )

    def merge(
        self, path: Path, keys: Mapping[str, str], attributes: Mapping[str, str], only_valid: bool
    ) -> None:
        """Write the self-contained file of the utterances in `keys`, which maps ids to keys."""
        places = [self._places[key] for key in keys.values()]
        read = self._valid_rows if only_valid else self.get
        lengths = [place.length for place in places]
        write_feature_file(
            path,
            list(keys),
            [len(read(key).values) for key in keys.values()] if only_valid else lengths,
            map(read, keys.values()),
            columns=self._pack(places[0].pack).columns,
            has_tokens=self._feature.extractor.has_tokens,
            attributes={"recipe": json.dumps(self._feature.recipe), **attributes},
        )

    def _valid_rows(self, key: str) -> Rows:
        """An utterance with none keeps one masked row."""
        rows = self.get(key)
        assert rows.valid is not None
        kept = rows.valid if rows.valid.any() else slice(1)
        return Rows(rows.values[kept], rows.times[kept], rows.valid[kept], problems=rows.problems)

    def _index(self, pack: Path) -> None:
        try:
            with FeatureFile(pack) as file:
                keys, lengths = file.ids, (file.offsets[1:] - file.offsets[:-1]).tolist()
        except (OSError, KeyError):
            return  # a damaged pack counts as absent, and its utterances are computed again
        for position, (key, length) in enumerate(zip(keys, lengths, strict=True)):
            self._places.setdefault(key, _Place(pack, position, length))

    def _pack(self, path: Path) -> FeatureFile:
        if path not in self._open:
            self._open[path] = FeatureFile(path)
        self._open.move_to_end(path)
        if len(self._open) > OPEN_PACKS:
            self._open.popitem(last=False)[1].close()
        return self._open[path]
