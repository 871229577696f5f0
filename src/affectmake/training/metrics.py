"""Scores, defined as the field's tables define them. See docs/models.md."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np


class Score(NamedTuple):
    metric: str
    value: float
    n: int


def is_sentiment_scale(training_labels: Sequence[float]) -> bool:
    return -3 <= min(training_labels) < 0 < max(training_labels) <= 3


def regression_scores(truth: np.ndarray, guess: np.ndarray, sentiment: bool) -> Iterator[Score]:
    """A score that is not defined on these rows is left out."""
    n = len(truth)
    yield Score("mae", float(np.abs(truth - guess).mean()), n)
    covariance = np.mean((truth - truth.mean()) * (guess - guess.mean()))
    if np.ptp(truth) and np.ptp(guess):
        yield Score("corr", float(covariance / (truth.std() * guess.std())), n)
    if spread := truth.var() + guess.var() + (truth.mean() - guess.mean()) ** 2:
        yield Score("ccc", float(2 * covariance / spread), n)
    if not sentiment:
        return
    signed = truth != 0
    for name, true_side, guessed_side in [
        ("has0", truth >= 0, guess >= 0),
        ("non0", truth[signed] > 0, guess[signed] > 0),
    ]:
        if len(true_side):
            yield Score(f"acc2_{name}", float(np.mean(true_side == guessed_side)), len(true_side))
            yield Score(f"f1_{name}", _weighted_f1(true_side, guessed_side), len(true_side))
    for limit in (2, 3):
        same = np.round(truth.clip(-limit, limit)) == np.round(guess.clip(-limit, limit))
        yield Score(f"acc{2 * limit + 1}", float(same.mean()), n)


def class_scores(truth: np.ndarray, guess: np.ndarray) -> Iterator[Score]:
    n, classes = len(truth), np.union1d(truth, guess)
    recalls = [np.mean(guess[truth == name] == name) for name in np.unique(truth)]
    f1s = [_f1(truth == name, guess == name) for name in classes]
    yield Score("accuracy", float(np.mean(truth == guess)), n)
    yield Score("balanced_accuracy", float(np.mean(recalls)), n)
    yield Score("macro_f1", float(np.mean(f1s)), n)
    yield Score("weighted_f1", _weighted_f1(truth, guess), n)
    for name, f1 in zip(classes, f1s, strict=True):
        yield Score(f"accuracy:{name}", float(np.mean((truth == name) == (guess == name))), n)
        yield Score(f"f1:{name}", f1, n)


def _f1(true: np.ndarray, guessed: np.ndarray) -> float:
    return float(2 * np.sum(true & guessed) / (true.sum() + guessed.sum()))


def _weighted_f1(truth: np.ndarray, guess: np.ndarray) -> float:
    return float(sum(np.mean(truth == c) * _f1(truth == c, guess == c) for c in np.unique(truth)))
