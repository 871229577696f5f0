"""The interface of an extractor, by what it reads: sound, faces, text or a table."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, get_args

import numpy as np

from affectmake.data import Rows
from affectmake.schema import Section
from affectmake.util.errors import Problem
from affectmake.weights import Weights

if TYPE_CHECKING:
    from affectmake.corpus.clip import Clip
    from affectmake.faces.crops import Face

Modality = Literal["text", "audio", "face"]
MODALITIES: tuple[str, ...] = get_args(Modality)
TORCH = ("torch",)
# Importing one model imports most of what any other needs.
TRANSFORMERS = (*TORCH, "transformers", "transformers.models.bert.modeling_bert")


@dataclass(frozen=True)
class Sound:
    """Mono float32 samples at the extractor's rate. `text` is empty unless it reads transcripts."""

    samples: np.ndarray
    text: str = ""


class Extractor:
    """An utterance's rows must not depend on what else is in its batch."""

    name: ClassVar[str]
    # Raise it with every change of the values, or cached ones would pass for new.
    version: ClassVar[int] = 1
    # Libraries that define the feature. Their versions are part of its recipe.
    libraries: ClassVar[tuple[str, ...]] = ()
    # The same for weights or definitions that we carry ourselves: each source, with its version.
    bundled: ClassVar[Mapping[str, str]] = {}
    # The package's extra that installs what it imports.
    extra: ClassVar[str | None] = None
    # Modules that take long to import. A run imports them once for all its jobs on one machine.
    imports: ClassVar[tuple[str, ...]] = ()
    # Only settings that change values. Derive from `Weighted` for an extractor with weights.
    Settings: ClassVar[type[Section]] = Section
    # Roughly the seconds on one core per second of speech. It balances jobs and progress.
    cost: ClassVar[float] = 0.02
    # Roughly the values that it gives for a second of speech, or for a face. It predicts disk use.
    density: ClassVar[float] = 1500
    # Whether `load` uses its device. Only such extractors' jobs ask for a GPU.
    is_network: ClassVar[bool] = False
    # Whether an utterance has a single row, which needs no word times to be aligned.
    has_one_row: ClassVar[bool] = False
    # Whether rows come with `tokens` and `word`.
    has_tokens: ClassVar[bool] = False
    # Whether it only serves other features, so that models read it only if they ask for it.
    is_auxiliary: ClassVar[bool] = False
    # The number formats that it is faithful and faster in, the best first, for `precision: fast`.
    fast_formats: ClassVar[tuple[str, ...]] = ()

    # Set by the kinds below: what feeds it, what a model takes it for, and the fields of a clip
    # that enter the key.
    kind: ClassVar[str]
    modality: ClassVar[str]
    reads: ClassVar[tuple[str, ...]]

    columns: list[str]

    def __init__(
        self, settings: Any, weights: Weights | None = None, numbers: str = "float32"
    ) -> None:
        self.settings = settings
        self.numbers = numbers
        self._weights = weights

    @property
    def weights(self) -> Weights:
        if self._weights is None:
            raise TypeError(f"the settings of {self.name} name no weights")
        return self._weights

    @classmethod
    def implementation(cls, settings: Any) -> type[Extractor]:
        """The class that does the work under these settings."""
        return cls

    @classmethod
    def fast_format(cls, offered: Collection[str], weights: Mapping[str, Any] | None) -> str | None:
        """Its choice among the hardware's formats. `weights` is what the recipe says of them."""
        return next((name for name in cls.fast_formats if name in offered), None)

    def load(self, device: str) -> None:
        """Import libraries, load networks and set `columns`. Called once per job."""

    def number_columns(self, width: int) -> None:
        self.columns = [f"{self.name}_{index}" for index in range(width)]


# Extractors that are ready, by their recipe's digest and their device.
Loaded = dict[tuple[str, str], Extractor]


def imports_of(extractors: Iterable[type[Extractor]]) -> list[str]:
    return list(dict.fromkeys(module for extractor in extractors for module in extractor.imports))


class AudioExtractor(Extractor):
    kind = modality = "audio"
    reads: ClassVar[tuple[str, ...]] = ("sound", "span", "channel")
    sample_rate = 16000
    # Shorter sounds are padded with silence.
    min_seconds = 0.1
    # Whether its samples are channels x time, and not mixed down.
    hears_channels = False
    # The sound that it wants at once, if that is more than usual.
    batch_seconds: ClassVar[float] = 0

    def extract(self, sounds: Sequence[Sound]) -> list[Rows]:
        """Times count from the start of each sound."""
        raise NotImplementedError


class FaceExtractor(Extractor):
    kind = modality = "face"
    # The sound tells which of several faces speaks.
    reads = ("recording", "sound", "span", "region", "channel")
    imports: ClassVar[tuple[str, ...]] = TORCH

    def extract(self, faces: Sequence[Face]) -> np.ndarray:
        """One row per face. A row with a NaN is masked."""
        raise NotImplementedError


class TextExtractor(Extractor):
    kind = modality = "text"
    reads = ("transcript",)
    has_tokens = True

    def extract(self, texts: Sequence[str]) -> list[Rows]:
        raise NotImplementedError


class TableExtractor(Extractor):
    """Reads a file that another program wrote about each recording, and not the recording."""

    kind = "table"
    reads = ("span", "region")
    cost = 0.005

    @classmethod
    def locate(cls, settings: Any, recordings: Collection[Path]) -> dict[Path, Path]:
        """The file of each recording that has one."""
        raise NotImplementedError

    @classmethod
    def revision_for(cls, path: Path) -> int:
        """Above 0 for a file whose values have changed since `version` was last raised."""
        return 0

    def extract(self, path: Path, clips: Sequence[Clip], fps: float) -> Iterable[Rows | Problem]:
        """Each clip's rows, timed from the start of the recording; or why it has none."""
        raise NotImplementedError
