"""What a model is given to learn from, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from affectmake.errors import Problem
from affectmake.store.feature_file import FeatureFile
from affectmake.training.schedule import Schedule
from affectmake.training.targets import Example, Label
from affectmake.weights import Weights


@dataclass(frozen=True)
class Lesson:
    train: list[Example]
    valid: list[Example]
    # The rows to predict. Their labels are withheld.
    questions: list[Example]
    features: dict[str, FeatureFile]
    modalities: dict[str, str]
    encoder: Weights | None
    schedule: Schedule
    seed: int
    device: str
    # Where the checkpoint goes.
    folder: Path
    # Takes the share of the work that is done, and a few words on it.
    report: Callable[[float, str], None]


@dataclass(frozen=True)
class Outcome:
    predictions: list[Label]  # one for each of the lesson's questions
    details: dict[str, Any] = field(default_factory=dict)  # kept beside the checkpoint, as JSON
    problems: list[tuple[str, Problem]] = field(default_factory=list)
