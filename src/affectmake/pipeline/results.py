"""The trials' predictions as the three result tables."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from affectmake.errors import UserError
from affectmake.evaluation.intervals import Answers
from affectmake.evaluation.metrics import Scale
from affectmake.models.trial import read_result

TABLES = {
    "metrics": ("experiment", "target", "seed", "split", "metric", "value", "n"),
    "predictions": ("experiment", "target", "seed", "split", "id", "label", "prediction"),
    "summary": (
        *("experiment", "target", "split", "metric", "mean", "sd", "seeds", "n"),
        *("videos", "low", "high", "withheld"),
    ),
}
# Raise it with every change of a metric or an interval, or old tables would pass for current.
VERSION = 1


class Trained(NamedTuple):
    experiment: str
    target: str
    seed: int
    scale: Scale
    folder: Path


class Results:
    """The folds of a cross-validation are pooled, and then scored as one."""

    def __init__(self, trials: Sequence[Trained], video_of: Mapping[str, str]) -> None:
        self.tables: dict[str, list[tuple[Any, ...]]] = {name: [] for name in TABLES}
        self.problems: list[tuple[str, list[str]]] = []
        groups: dict[tuple[str, str], list[Trained]] = defaultdict(list)
        for trial in trials:
            groups[trial.experiment, trial.target].append(trial)
        for (experiment, target), own in groups.items():
            for split, by_seed in self._read(own).items():
                if by_seed:
                    self._score(
                        experiment, target, split, Answers.of(own[0].scale, by_seed, video_of)
                    )

    def _read(self, trials: Sequence[Trained]) -> dict[str, Any]:
        """The label and the prediction of each labelled id, by split and seed."""
        answers: dict[str, Any] = {split: defaultdict(dict) for split in ("valid", "test")}
        for trial in trials:
            if not (result := read_result(trial.folder)):
                raise UserError("a trained model left the store during the run. Run it again.")
            self.problems += result["problems"]
            for split, id_, label, guess in result["predictions"]:
                self.tables["predictions"].append((*trial[:3], split, id_, label, guess))
                if label is not None:
                    answers[split][trial.seed][id_] = label, guess
        return answers

    def _score(self, experiment: str, target: str, split: str, answers: Answers) -> None:
        for seed, scores in answers.by_seed.items():
            self.tables["metrics"] += [
                (experiment, target, seed, split, s.metric, float(s.values[0]), s.n) for s in scores
            ]
        resampled = answers.resampled()
        for estimate in answers.estimates():
            interval = answers.interval(resampled[estimate.metric])
            row = (experiment, target, split, *estimate, answers.video_count, *interval)
            self.tables["summary"].append(row)
