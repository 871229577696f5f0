"""Which utterances train, choose and test: the corpus's own split, another one, or folds."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from pydantic import Field, model_validator

from affectmake.corpus.utterance import PARTICIPANT, Corpus
from affectmake.errors import UserError, choose, count
from affectmake.evaluation.metrics import Scale, scale_of
from affectmake.files import digest_of
from affectmake.schema import Section, Several
from affectmake.tables import column_name
from affectmake.training.targets import (
    Example,
    by_target,
    column_of,
    labelled,
    read_examples,
    read_labels,
    require_splits,
)

# The share of the training groups that chooses the checkpoint, where no split says which do.
HELD_OUT = 0.1


class Splitting(Section):
    cross_validate: str | None
    folds: int = Field(ge=2, le=1000)
    redraw_valid: bool
    test_videos: Several[str]

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.cross_validate and (self.redraw_valid or self.test_videos):
            raise ValueError("cross_validate goes with neither redraw_valid nor test_videos")
        return self


@dataclass(frozen=True)
class Fold:
    """The examples of one or more targets, each with the split that it has here."""

    targets: tuple[str, ...]
    examples: list[Example]
    number: int | None = None  # None without cross-validation

    @cached_property
    def scales(self) -> list[Scale]:
        columns = by_target([example.label for example in labelled(self.examples, "train")])
        return [scale_of([label for label in own if label is not None]) for own in columns]

    @cached_property
    def digests(self) -> dict[str, str]:
        examples = self.examples
        return {
            "utterances": digest_of([example.id for example in examples]),
            "splits": digest_of([example.split for example in examples]),
            "labels": digest_of([example.label for example in examples]),
            "transcripts": digest_of([example.text for example in examples]),
            "videos": digest_of([example.video for example in examples]),
        }


def make_folds(
    corpus: Corpus, targets: Sequence[str], task: str, splitting: Splitting
) -> list[Fold]:
    """For the targets that have labels; none if none has."""
    columns = {target: read_labels(corpus, target, task) for target in targets}
    columns = {target: own for target, own in columns.items() if set(own) != {None}}
    targets = tuple(columns)
    examples = read_examples(corpus, list(columns.values())) if columns else []
    if all(example.label is None for example in examples):
        return []
    if splitting.cross_validate:
        groups = _groups(corpus, splitting.cross_validate, examples)
        drawn = enumerate(_cross_validation(examples, groups, splitting), start=1)
        folds = [Fold(targets, own, number) for number, own in drawn]
    elif splitting.redraw_valid or splitting.test_videos:
        folds = [Fold(targets, _redrawn(examples, set(splitting.test_videos), corpus))]
    else:
        folds = [Fold(targets, examples)]
    for fold in folds:
        require_splits(fold.examples, targets)
        if fold.number or any(column_of(corpus, target) in corpus.levels for target in targets):
            _refuse_shared_participants(corpus, fold)
    return folds


def _refuse_shared_participants(corpus: Corpus, fold: Fold) -> None:
    splits: dict[str, str] = {}
    for example in fold.examples:
        name = corpus.utterances[example.row].labels.get(PARTICIPANT)
        if name and splits.setdefault(name, example.split) != example.split:
            raise UserError(
                f"the participant {name} would be in both {splits[name]} and {example.split}. "
                "Give each participant one split, or set `train.cross_validate: participant`."
            )


def _groups(corpus: Corpus, column: str, examples: Sequence[Example]) -> list[str]:
    where = f"train.cross_validate, in {corpus.source}"
    column = choose({column_name(c): c for c in corpus.columns}, column_name(column), where)
    groups = [corpus.utterances[example.row].cells()[column] for example in examples]
    if blank := [e.id for e, group in zip(examples, groups, strict=True) if not group]:
        raise UserError(
            f"{where}: '{column}' is blank for {count(len(blank), 'utterance')}, such as {blank[0]}"
        )
    return groups


def _cross_validation(
    examples: Sequence[Example], groups: Sequence[str], splitting: Splitting
) -> Iterator[list[Example]]:
    """Each group is tested once. A fold validates on part of the next, so no group does twice."""
    pairs = list(zip(examples, groups, strict=True))
    names = _shuffled(group for example, group in pairs if example.label is not None)
    if len(names) < 3:
        raise UserError(
            f"train.cross_validate: '{splitting.cross_validate}' has {count(len(names), 'value')} "
            "among the labelled utterances. Training, validation and test each need their own."
        )
    names += _shuffled(set(groups) - set(names))
    folds = min(splitting.folds, len({g for e, g in pairs if e.label is not None}))
    for number in range(folds):
        test = names[number::folds]
        valid = names[(number + 1) % folds :: folds][: _held_out(len(names) - len(test))]
        split_of = dict.fromkeys(test, "test") | dict.fromkeys(valid, "valid")
        yield [replace(e, split=split_of.get(g, "train")) for e, g in pairs]


def _redrawn(examples: Sequence[Example], test: Collection[str], corpus: Corpus) -> list[Example]:
    def is_test(example: Example) -> bool:
        return example.video in test if test else example.split == "test"

    if test and not any(map(is_test, examples)):
        raise UserError(f"train.test_videos: {corpus.source} has none of them")
    group = [utterance.group for utterance in corpus.utterances]
    names = _shuffled(group[e.row] for e in examples if e.label is not None and not is_test(e))
    valid = set(names[: _held_out(len(names))])
    return [
        replace(e, split="test" if is_test(e) else "valid" if group[e.row] in valid else "train")
        for e in examples
    ]


def _shuffled(names: Iterable[str]) -> list[str]:
    """By the names alone, so that all experiments and seeds meet the same folds."""
    return sorted(set(names), key=digest_of)


def _held_out(groups: int) -> int:
    return math.ceil(HELD_OUT * groups)
