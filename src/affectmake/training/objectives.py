"""From a network's outputs to losses and predictions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from affectmake.errors import UserError
from affectmake.evaluation.metrics import is_sentiment_scale
from affectmake.training.targets import Example, Label


class Regression:
    """Mean absolute error. Outputs are in standard units, so any scale of labels trains alike."""

    outputs = 1

    def __init__(self, labels: Sequence[Any]) -> None:
        self.centre, self.spread = float(np.median(labels)), float(np.std(labels)) or 1.0

    def losses(self, outputs: torch.Tensor, labels: Sequence[Any]) -> torch.Tensor:
        wanted = [(label - self.centre) / self.spread for label in labels]
        return (outputs[:, 0].float() - torch.tensor(wanted, device=outputs.device)).abs()

    def predict(self, outputs: torch.Tensor) -> list[Label]:
        return (outputs[:, 0].double() * self.spread + self.centre).tolist()


class Classification:
    """Cross-entropy over the training rows' classes. Others cannot be learnt, and add no loss."""

    def __init__(self, labels: Sequence[Any], smoothing: float = 0.0) -> None:
        self.classes = sorted(set(map(self.class_of, labels)))
        self.outputs = len(self.classes)
        self.smoothing = smoothing

    def class_of(self, label: Any) -> Any:
        return label

    def losses(self, outputs: torch.Tensor, labels: Sequence[Any]) -> torch.Tensor:
        classes = map(self.class_of, labels)
        indices = [self.classes.index(own) if own in self.classes else -1 for own in classes]
        return nn.functional.cross_entropy(
            outputs.float(),
            torch.tensor(indices, device=outputs.device),
            ignore_index=-1,
            reduction="none",
            label_smoothing=self.smoothing,
        )

    def predict(self, outputs: torch.Tensor) -> list[Label]:
        return [self.classes[index] for index in outputs.argmax(dim=1).tolist()]


class Binned(Classification):
    """Sentiment as the classes of Acc-2, -5 or -7. A class is predicted as its training mean."""

    def __init__(self, labels: Sequence[Any], bins: int) -> None:
        if isinstance(labels[0], str) or not is_sentiment_scale(labels):
            raise UserError(
                "`classes` needs sentiment labels: numbers of both signs, within -3 to 3"
            )
        self.bins = bins
        super().__init__(labels)
        own = np.array(list(map(self.class_of, labels)))
        self.means = [float(np.mean(labels, where=own == name)) for name in self.classes]

    def class_of(self, label: Any) -> Any:
        limit = self.bins // 2
        return int(label >= 0) if self.bins == 2 else round(min(max(label, -limit), limit))

    def predict(self, outputs: torch.Tensor) -> list[Label]:
        return [self.means[index] for index in outputs.argmax(dim=1).tolist()]


Objective = Regression | Classification


def objective_for(train: Sequence[Example], smoothing: float = 0.0) -> Objective:
    labels = [example.label for example in train]
    return Classification(labels, smoothing) if isinstance(labels[0], str) else Regression(labels)
