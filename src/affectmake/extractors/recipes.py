"""Cache keys. A key holds all that a feature's values depend on, and nothing else."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from affectmake.corpus.clip import Clip
from affectmake.corpus.feature_table import plain_id
from affectmake.extractors.base import Extractor
from affectmake.media.recordings import Recording
from affectmake.schema import Section
from affectmake.util.extras import require_extra
from affectmake.util.files import canonical, digest_of, digest_of_text
from affectmake.util.hardware import fast_formats
from affectmake.util.registry import code_identity

# Raise a kind's number when decoding, cropping or masking changes what its extractors get.
INPUT_VERSIONS = {"audio": 2, "face": 5, "text": 1, "table": 1, "people": 1, "behaviour": 1}
FACE_TRACK = "faces"


@dataclass(frozen=True)
class RowDigests:
    """Of a table of features."""

    file: Recording
    by_id: dict[str, str]
    notes: list[str]


@dataclass(frozen=True)
class Feature:
    """An extractor with its settings."""

    name: str
    extractor: type[Extractor]
    settings: Section
    recipe: dict[str, Any]
    # What a `TableExtractor` reads, by the path of its recording.
    tables: dict[Path, Recording] = field(default_factory=dict)
    rows: RowDigests | None = None

    @cached_property
    def digest(self) -> str:
        return digest_of(self.recipe)

    @property
    def numbers(self) -> str:
        return self.recipe.get("numbers", "float32")

    @property
    def folder(self) -> str:
        """Within the store."""
        return f"features/{self.extractor.name}-{self.digest}"

    def key(self, clip: Clip, read: str | None = None) -> str:
        """`read` is what `as_read` gives, for those who share it between features."""
        read = read or as_read(clip.inputs(), self.extractor.reads)
        table = self.table_of(clip)
        more: list[Any] = [table.sha256] if table else []
        if table and table.revision:
            more.append(f"revision {table.revision}")
        if self.rows:
            more.append(self.rows.by_id.get(plain_id(clip.id)))
        corrections = clip.corrections(self.extractor.reads)
        if self.extractor.kind != "audio":  # a gap is silence to the choice of the speaking face
            corrections.pop("sound gaps", None)
        if corrections:
            more.append(corrections)
        rest = "".join(f",{canonical(part)}" for part in more)
        return digest_of_text(f'["{self.digest}",{read}{rest}]')

    def table_of(self, clip: Clip) -> Recording | None:
        return self.tables.get(clip.recording.path) if clip.recording and self.tables else None


def as_read(inputs: Mapping[str, Any], reads: Sequence[str]) -> str:
    return canonical([inputs[name] for name in reads])[1:-1]


def code_of(extractor: type[Extractor]) -> dict[str, Any]:
    """The part of a recipe that depends on what is installed."""
    if extractor.extra:
        require_extra(extractor.extra, f"the feature {extractor.name}")
    installed = {library: version(library) for library in extractor.libraries}
    return code_identity(extractor) | {
        "extractor": extractor.name,
        "input_version": INPUT_VERSIONS[extractor.kind],
        "libraries": {**installed, **extractor.bundled},
    }


def numbers_of(
    extractor: type[Extractor], recipe: Mapping[str, Any], on_gpu: bool
) -> dict[str, str]:
    """What `precision: fast` adds to a recipe."""
    numbers = extractor.fast_format(fast_formats(on_gpu), recipe["weights"])
    return {"numbers": numbers} if numbers else {}


def make_recipe(
    extractor: type[Extractor], settings: Section, weights: dict[str, Any] | None
) -> dict[str, Any]:
    # Weights and tables enter by their content, so that moving a file changes nothing.
    places = {"model", "weights"} if weights else set()
    places |= {"folder", "path", "drop"} if extractor.kind == "table" else set()
    values = settings.model_dump(mode="json", exclude=places)
    return code_of(extractor) | {"settings": values, "weights": weights}
