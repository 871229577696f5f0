"""A column of the corpus as something to predict."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from affectmake.corpus import cells
from affectmake.corpus.rows import is_numeric, refuse, words_among_numbers
from affectmake.corpus.utterance import Corpus
from affectmake.errors import UserError, choose
from affectmake.tables import column_name

Label = float | str | None


@dataclass(frozen=True, slots=True)
class Example:
    row: int  # its place in the feature files
    id: str
    video: str
    split: str
    text: str
    label: Label


def read_examples(corpus: Corpus, target: str, task: str) -> list[Example]:
    """The utterances that have a split. Labels are floats to regress, or strings to classify."""
    utterances = corpus.utterances
    columns = {column_name(name): name for name in utterances[0].labels}
    target = choose(columns, column_name(target), f"train.targets, in {corpus.source}")
    column = [utterance.labels[target] for utterance in utterances]
    numeric = is_numeric(utterances, target)
    labels: Sequence[Label]
    if task == "classification" or (task == "auto" and not numeric):
        labels = _classes(column)
    elif not numeric and any(_classes(column)):
        raise UserError(f"train.task is regression, but '{target}' in {corpus.source} holds words")
    else:
        refuse(corpus.source, words_among_numbers(utterances, target))
        labels = list(map(cells.as_number, column))
    return [
        Example(row, utterance.id, utterance.video, utterance.split, utterance.text, label)
        for row, (utterance, label) in enumerate(zip(utterances, labels, strict=True))
        if utterance.split
    ]


def labelled(examples: Sequence[Example], split: str) -> list[Example]:
    return [example for example in examples if example.split == split and example.label is not None]


def require_splits(examples: Sequence[Example], target: str) -> None:
    for split in ("train", "valid"):
        if not labelled(examples, split):
            raise UserError(
                f"no usable utterance in the {split} split has a '{target}'. Training learns from "
                "`train` and chooses its checkpoint on `valid`.\n"
                "Put some rows in each with the `split` column, or stop with `--until features`."
            )


def _classes(column: Sequence[str]) -> list[str | None]:
    """`Happy` and `happy` are one class, under the commoner spelling."""
    spelling: dict[str, str] = {}
    for cell, _ in Counter(sorted(column)).most_common():
        if cell.lower() == "none" or not cells.is_no_number(cell):
            spelling.setdefault(cell.lower(), cell)
    return [spelling.get(cell.lower()) for cell in column]
