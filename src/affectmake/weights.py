"""Pretrained weights: where they come from, what identifies them, and fetching them."""

import fnmatch
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, StringConstraints

from affectmake.errors import UserError
from affectmake.files import digest_of, read_json, write_json
from affectmake.memo import FileMemo
from affectmake.schema import AbsolutePath, Section

CONFIG_PATTERNS = ["*.json", "*.txt", "*.model"]
WEIGHT_PATTERNS = ["model*.safetensors", "pytorch_model*.bin"]  # the first that a model has


@dataclass(frozen=True)
class Pin:
    """One state of a model on the Hugging Face hub. Its preprocessing is in its own config."""

    revision: str
    sha256: str
    files: list[str]
    licence: str = ""


PINS = {
    "timm/vgg16.tv_in1k": Pin(
        "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
        "57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8",
        ["config.json", "model.safetensors"],
        "BSD-3-Clause",
    ),
    "timm/resnet50.a1_in1k": Pin(
        "767268603ca0cb0bfe326fa87277f19c419566ef",
        "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
        ["config.json", "model.safetensors"],
        "Apache-2.0",
    ),
    "google-bert/bert-base-uncased": Pin(
        "86b5e0934494bd15c9632b12f734a8a67f723594",
        "68d45e234eb4a928074dfd868cead0219ab85354cc53d20e772753c6bb9169d3",
        ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"],
        "Apache-2.0",
    ),
    "facebook/wav2vec2-base-960h": Pin(
        "22aad52d435eb6dbaf354bdad9b0da84ce7d6156",
        "8aa76ab2243c81747a1f832954586bc566090c83a0ac167df6f31f0fa917d74a",
        ["config.json", "model.safetensors", "preprocessor_config.json", "vocab.json"],
        "Apache-2.0",
    ),
}


def _absolute_if_folder(model: str) -> str:
    is_path = model.startswith((".", "/", "~")) or (model not in PINS and Path(model).is_dir())
    return str(Path(model).expanduser().resolve()) if is_path else model


ModelName = Annotated[str, StringConstraints(min_length=1), AfterValidator(_absolute_if_folder)]


class OwnFile(Section):
    path: AbsolutePath
    sha256: Annotated[str, StringConstraints(pattern="^[0-9a-fA-F]{64}$")] | None = None


class Pretrained(Section):
    """The settings of an extractor with weights."""

    model: ModelName
    weights: OwnFile | None = None


@dataclass(frozen=True)
class Weights:
    """A model's files on this machine."""

    folder: Path
    own_file: Path | None = None

    def files(self) -> list[Path]:
        return [self.own_file] if self.own_file else _weight_files(self.folder)


class WeightsIndex:
    """Identifies weights with no network, and fetches them only when a job will load them.

    A hub model outside `PINS` is pinned at first use, so a change upstream changes no result.
    """

    def __init__(self, own_pins: Path, memo: FileMemo, may_fetch: bool) -> None:
        self._own_pins = own_pins
        self._memo = memo
        self._may_fetch = may_fetch

    def identify(self, settings: Pretrained) -> dict[str, Any]:
        """What a recipe records. It names content, never a path."""
        folder = Path(settings.model)
        if folder.is_absolute():
            if not (folder / "config.json").is_file():
                raise UserError(f"{folder} is not a model's folder: it has no config.json")
            if not (settings.weights or _weight_files(folder)):
                raise UserError(f"{folder} has no {' or '.join(WEIGHT_PATTERNS)}")
            identity = {
                "config": self._digest(_matching(folder, CONFIG_PATTERNS)),
                "sha256": self._digest(_weight_files(folder)),
            }
        else:
            pin = self._pin(settings.model)
            identity = {"model": settings.model, "revision": pin.revision, "sha256": pin.sha256}
        if settings.weights:
            identity["sha256"] = self._own_digest(settings.weights)
        return identity

    def fetch(self, settings: Pretrained) -> Weights:
        own_file = settings.weights.path if settings.weights else None
        if Path(settings.model).is_absolute():
            return Weights(Path(settings.model), own_file)
        pin = self._pin(settings.model)
        needed = [name for name in pin.files if not (own_file and _is_weight_file(name))]
        folder = _cached(settings.model, pin.revision, needed) or _download(
            settings.model, pin.revision, needed
        )
        if not own_file and self._digest(_weight_files(folder)) != pin.sha256:
            raise UserError(
                f"the weights of {settings.model} do not have the SHA-256 {pin.sha256}. "
                f"Delete {folder.parents[1]} to fetch them again."
            )
        return Weights(folder, own_file)

    def _pin(self, model: str) -> Pin:
        if model in PINS:
            return PINS[model]
        record = self._own_pins / f"{digest_of(model)}.json"
        if known := read_json(record):
            return Pin(**known)
        if not self._may_fetch:
            return Pin("not fetched yet", "not fetched yet", [])
        for pattern in WEIGHT_PATTERNS:
            folder = _download(model, None, [*CONFIG_PATTERNS, pattern])
            if weight_files := _weight_files(folder):
                names = [file.name for file in _matching(folder, CONFIG_PATTERNS) + weight_files]
                pin = Pin(folder.name, self._digest(weight_files), names)
                write_json(record, vars(pin))
                return pin
        raise UserError(f"the hub's {model} has no {' or '.join(WEIGHT_PATTERNS)}")

    def _digest(self, files: list[Path]) -> str:
        digests = [self._memo.sha256(file) for file in files]
        return digests[0] if len(digests) == 1 else digest_of(digests)

    def _own_digest(self, own: OwnFile) -> str:
        if not own.path.is_file():
            raise UserError(f"the weights file {own.path} does not exist")
        digest = self._memo.sha256(own.path)
        if own.sha256 and own.sha256.lower() != digest:
            raise UserError(f"{own.path} has the SHA-256 {digest}, not {own.sha256}")
        return digest


def _matching(folder: Path, patterns: Iterable[str]) -> list[Path]:
    return sorted(file for pattern in patterns for file in folder.glob(pattern))


def _weight_files(folder: Path) -> list[Path]:
    return next(filter(None, (_matching(folder, [pattern]) for pattern in WEIGHT_PATTERNS)), [])


def _is_weight_file(name: str) -> bool:
    return any(fnmatch.fnmatch(name, pattern) for pattern in WEIGHT_PATTERNS)


def _hub() -> Any:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    import huggingface_hub

    return huggingface_hub


def _cached(model: str, revision: str, names: list[str]) -> Path | None:
    paths = [_hub().try_to_load_from_cache(model, name, revision=revision) for name in names]
    return Path(paths[0]).parent if all(isinstance(path, str) for path in paths) else None


def _download(model: str, revision: str | None, patterns: list[str]) -> Path:
    print(f"Fetching {model} from the Hugging Face hub", flush=True)
    try:
        folder = _hub().snapshot_download(
            model, revision=revision, allow_patterns=patterns, ignore_patterns=["*/*"]
        )
        # With no network the hub's client returns what it has, however little that is.
        if revision and not _cached(model, revision, patterns):
            raise ConnectionError("the hub is out of reach, and its cache has only some files")
    except Exception as error:  # the hub's client raises many kinds, its HTTP library's too
        cause = str(error).strip().partition("\n")[0]
        raise UserError(
            f"cannot fetch {model} from https://huggingface.co/{model}\n{cause}\n"
            "Check the name and the network, or set `model` to a folder that holds the model."
        ) from error
    return Path(folder)
