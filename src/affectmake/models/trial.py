"""A trial is one experiment on one target with one seed. Its result lies in the store."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from affectmake.errors import LOST, UserError
from affectmake.files import digest_of, read_json, write_json
from affectmake.models.base import Model
from affectmake.registry import code_identity
from affectmake.store.feature_file import FeatureFile
from affectmake.store.recipes import Feature
from affectmake.training import metrics
from affectmake.training.lesson import Lesson
from affectmake.training.schedule import Schedule
from affectmake.training.targets import Example, Label, labelled, require_splits
from affectmake.weights import Weights

FORMAT_VERSION = 1
RESULT = "result.json"
HELD_OUT = ("valid", "test")


@dataclass(frozen=True)
class Trial:
    experiment: str
    target: str
    seed: int
    model: Model
    schedule: Schedule
    features: dict[str, Feature]
    contents: dict[str, str]  # the digest of each feature's file
    encoder: Feature | None
    examples: list[Example]

    @property
    def title(self) -> str:
        return f"{self.experiment} ({self.target}, seed {self.seed})"

    @cached_property
    def recipe(self) -> dict[str, Any]:
        """All that the result depends on."""
        examples = self.examples
        return code_identity(type(self.model)) | {
            "model": self.model.name,
            "settings": self.model.settings.model_dump(mode="json"),
            "train": self.schedule.model_dump(),
            "seed": self.seed,
            "features": self.contents,
            "encoder": self.encoder and self.encoder.recipe["weights"],
            "utterances": digest_of([example.id for example in examples]),
            "splits": digest_of([example.split for example in examples]),
            "labels": digest_of([example.label for example in examples]),
            "transcripts": self.encoder and digest_of([example.text for example in examples]),
        }

    def folder(self, store: Path) -> Path:
        return store / "models" / f"{self.model.name}-{digest_of(self.recipe)}"


def read_result(folder: Path) -> dict[str, Any]:
    """A trial's result; empty unless it and its checkpoint are whole."""
    result = read_json(folder / RESULT)
    return result if result and result["files"].items() <= _sizes(folder).items() else {}


def train(
    trial: Trial,
    paths: Mapping[str, Path],
    encoder: Weights | None,
    store: Path,
    device: str,
    report: Callable[[float, str], None],
) -> None:
    folder = trial.folder(store)
    with ExitStack() as stack:
        files = {name: stack.enter_context(FeatureFile(paths[name])) for name in trial.features}
        for name, file in files.items():
            if file.attributes.get("contents") != trial.contents[name]:
                raise UserError(f"{paths[name]} changed during the run. Run the command again.")
        examples = [
            example if trial.encoder else replace(example, text="")
            for example in trial.examples
            if not any(p.stage == LOST for f in files.values() for p in f.problems[example.row])
        ]
        require_splits(examples, trial.target)
        held_out = [example for example in examples if example.split in HELD_OUT]
        lesson = Lesson(
            train=labelled(examples, "train"),
            valid=labelled(examples, "valid"),
            questions=[replace(example, label=None) for example in held_out],
            features=files,
            modalities={name: f.extractor.modality for name, f in trial.features.items()},
            encoder=encoder,
            schedule=trial.schedule,
            seed=trial.seed,
            device=device,
            folder=folder,
            report=report,
        )
        folder.mkdir(parents=True, exist_ok=True)
        outcome = trial.model.fit(lesson)

    guesses = dict(zip(held_out, outcome.predictions, strict=True))
    result = {
        "format_version": FORMAT_VERSION,
        "recipe": trial.recipe,
        "features": {name: feature.recipe for name, feature in trial.features.items()},
        "details": outcome.details,
        "files": _sizes(folder),
        "metrics": list(_scores(lesson.train, guesses)),
        "predictions": [(e.split, e.id, e.label, guess) for e, guess in guesses.items()],
        "problems": outcome.problems,
    }
    write_json(folder / RESULT, result)


def _scores(train: list[Example], guesses: dict[Example, Label]) -> Iterator[tuple[Any, ...]]:
    seen: list[Any] = [example.label for example in train]
    for split in HELD_OUT:
        if not (scored := labelled(list(guesses), split)):
            continue
        truth, guess = np.array([e.label for e in scored]), np.array([guesses[e] for e in scored])
        if isinstance(seen[0], str):
            scores = metrics.class_scores(truth, guess)
        else:
            scores = metrics.regression_scores(truth, guess, metrics.is_sentiment_scale(seen))
        yield from ((split, *score) for score in scores)


def _sizes(folder: Path) -> dict[str, int]:
    return {f.name: f.stat().st_size for f in folder.glob("[!.]*") if f.name != RESULT}
