"""Cache keys. A key holds all that a feature's values depend on, and nothing else."""

from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from affectmake.corpus.utterance import Region, Utterance
from affectmake.errors import LOST, Problem
from affectmake.extractors.base import Extractor
from affectmake.files import digest_of
from affectmake.media.recordings import Recording
from affectmake.registry import code_identity
from affectmake.schema import Section

# Raise a kind's number when decoding, cropping or masking changes what its extractors get.
INPUT_VERSIONS = {"audio": 1, "face": 3, "text": 1, "table": 1}
FACE_TRACK = "faces"
# Nobody speaks this long in one utterance. Past it, alignment would need gigabytes.
MAX_SECONDS = 600.0
TOO_LONG = Problem(LOST, f"longer than {MAX_SECONDS / 60:g} minutes; give it spans (start, end)")
TYPICAL_SECONDS = 6.0


@dataclass(frozen=True, slots=True)
class Clip:
    """All of an utterance that extraction can read: no id, label or split."""

    recording: Recording | None
    start: float
    end: float | None
    region: Region | None
    channel: int | None
    text: str

    @classmethod
    def of(cls, utterance: Utterance, recording: Recording | None) -> "Clip":
        end = None if utterance.end is None else max(utterance.end, 0.0)
        start = max(0.0, utterance.start)
        return cls(recording, start, end, utterance.region, utterance.channel, utterance.text)

    def inputs(self) -> dict[str, Any]:
        """The parts of a key, under the names that `Extractor.reads` uses."""
        return {
            "recording": self.recording and self.recording.sha256 + self.recording.fault,
            "span": [self.start, self.end],
            "region": self.region and list(self.region),
            "channel": self.channel,
            "transcript": self.text,
        }

    @property
    def seconds(self) -> float:
        """Its length, as far as is known without decoding."""
        ends = [
            e
            for e in (self.end, self.recording.seconds if self.recording else None)
            if e is not None
        ]
        return max(min(ends) - self.start, 0) if ends else TYPICAL_SECONDS


@dataclass(frozen=True)
class Feature:
    """An extractor with its settings."""

    name: str
    extractor: type[Extractor]
    settings: Section
    recipe: dict[str, Any]
    # What a `TableExtractor` reads, by the path of its recording.
    tables: dict[Path, Recording] = field(default_factory=dict)

    @cached_property
    def digest(self) -> str:
        return digest_of(self.recipe)

    def key(self, clip: Clip) -> str:
        inputs = clip.inputs()
        parts = [self.digest, *(inputs[name] for name in self.extractor.reads)]
        return digest_of([*parts, table.sha256] if (table := self.table_of(clip)) else parts)

    def table_of(self, clip: Clip) -> Recording | None:
        return self.tables.get(clip.recording.path) if clip.recording and self.tables else None


def code_of(extractor: type[Extractor]) -> dict[str, Any]:
    """The part of a recipe that depends on what is installed."""
    return code_identity(extractor) | {
        "extractor": extractor.name,
        "input_version": INPUT_VERSIONS[extractor.kind],
        "libraries": {library: version(library) for library in extractor.libraries},
    }


def make_recipe(
    extractor: type[Extractor], settings: Section, weights: dict[str, Any] | None
) -> dict[str, Any]:
    # Weights and tables enter by their content, so that moving a file changes nothing.
    places = {"model", "weights"} if weights else set()
    places |= {"folder"} if extractor.kind == "table" else set()
    values = settings.model_dump(mode="json", exclude=places)
    return code_of(extractor) | {"settings": values, "weights": weights}
