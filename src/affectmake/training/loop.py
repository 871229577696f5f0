"""The training loop that all networks share."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from torch import nn

from affectmake.errors import UserError
from affectmake.files import atomic
from affectmake.networks.runtime import by_length, choose_device
from affectmake.training.lesson import Lesson, Outcome
from affectmake.training.targets import Example, Label

WARM_UP = 0.1
MAX_GRADIENT_NORM = 1.0
# A batch goes through in parts of like length, which bounds memory and saves padding.
POSITIONS_AT_ONCE = {"cpu": 320, "cuda": 4096}


class Network(nn.Module):
    """`forward` takes a sequence of examples, and gives a row of outputs for each."""

    def length(self, example: Example) -> int:
        raise NotImplementedError

    def parameter_groups(self) -> list[dict[str, Any]]:
        raise NotImplementedError


class Regression:
    """Mean absolute error. Outputs are in standard units, so any scale of labels trains alike."""

    outputs = 1

    def __init__(self, labels: Sequence[Any]) -> None:
        self.centre, self.spread = float(np.median(labels)), float(np.std(labels)) or 1.0

    def loss(self, outputs: torch.Tensor, labels: Sequence[Any]) -> torch.Tensor:
        wanted = outputs.new_tensor([(label - self.centre) / self.spread for label in labels])
        return (outputs[:, 0] - wanted).abs().sum()

    def predict(self, outputs: torch.Tensor) -> list[Label]:
        return (outputs[:, 0].double() * self.spread + self.centre).tolist()


class Classification:
    """Cross-entropy over the training rows' classes. Others cannot be learnt, and add no loss."""

    def __init__(self, labels: Sequence[Any]) -> None:
        self.classes = sorted(set(labels))
        self.outputs = len(self.classes)

    def loss(self, outputs: torch.Tensor, labels: Sequence[Any]) -> torch.Tensor:
        indices = [self.classes.index(label) if label in self.classes else -1 for label in labels]
        wanted = torch.tensor(indices, device=outputs.device)
        return nn.functional.cross_entropy(outputs, wanted, ignore_index=-1, reduction="sum")

    def predict(self, outputs: torch.Tensor) -> list[Label]:
        return [self.classes[index] for index in outputs.argmax(dim=1).tolist()]


def fit(build: Callable[[int], Network], lesson: Lesson) -> Outcome:
    """Train the network that `build` makes for a number of outputs, and keep its best epoch."""
    device = choose_device(lesson.device)
    labels = [example.label for example in lesson.train]
    objective = Classification(labels) if isinstance(labels[0], str) else Regression(labels)
    torch.manual_seed(lesson.seed)
    network = build(objective.outputs).to(device)

    epochs, batch_size = lesson.schedule.epochs, lesson.schedule.batch_size
    steps = epochs * math.ceil(len(lesson.train) / batch_size)
    rising = math.ceil(WARM_UP * steps)
    optimiser = torch.optim.Adam(network.parameter_groups(), fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / rising, (steps - step) / max(steps - rising, 1))
    )

    def in_parts(examples: Sequence[Example]) -> Iterator[tuple[list[Example], torch.Tensor]]:
        for group in by_length(list(map(network.length, examples)), POSITIONS_AT_ONCE[device.type]):
            part = [examples[index] for index in group]
            yield part, network(part)

    def losses(examples: Sequence[Example]) -> Iterator[torch.Tensor]:
        for part, outputs in in_parts(examples):
            yield objective.loss(outputs, [example.label for example in part])

    history: list[dict[str, float]] = []
    best_loss, best_epoch, best_state = math.inf, 0, {}
    shuffler = np.random.default_rng(lesson.seed)
    for epoch in range(1, epochs + 1):
        network.train()
        order, train_loss = shuffler.permutation(len(lesson.train)), 0.0
        for first in range(0, len(order), batch_size):
            batch = [lesson.train[index] for index in order[first : first + batch_size]]
            for loss in losses(batch):
                (loss / len(batch)).backward()
                train_loss += loss.item() / len(order)
            nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT_NORM)
            optimiser.step()
            schedule.step()
            optimiser.zero_grad()
            lesson.report(schedule.last_epoch / (steps + 1), f"epoch {epoch} of {epochs}")

        network.eval()
        with torch.no_grad():
            valid_loss = sum(loss.item() for loss in losses(lesson.valid)) / len(lesson.valid)
        history.append({"epoch": epoch, "train_loss": train_loss, "valid_loss": valid_loss})
        print(history[-1], flush=True)
        if valid_loss < best_loss:
            best_loss, best_epoch = valid_loss, epoch
            for name, tensor in network.state_dict().items():
                best_state[name] = tensor.to("cpu", copy=True).contiguous()
    if not best_state:
        raise UserError("training diverged: the loss was never finite. Lower the learning rates.")

    network.load_state_dict(best_state)
    with atomic(lesson.folder / "model.safetensors") as temporary:
        save_file(best_state, temporary)
    predictions: dict[Example, Label] = {}
    with torch.no_grad():
        for part, outputs in in_parts(lesson.questions):
            predictions |= zip(part, objective.predict(outputs), strict=True)
    details = {"objective": vars(objective), "best_epoch": best_epoch, "history": history}
    return Outcome([predictions[example] for example in lesson.questions], details)
