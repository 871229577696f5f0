"""A split for corpora that have none, and the check for leaks between splits."""

from collections import defaultdict
from dataclasses import replace

from affectmake.corpus.utterance import PARTICIPANT, SPLITS, Utterance
from affectmake.errors import Problem
from affectmake.files import digest_of

TRAIN_BELOW, VALID_BELOW = 0.7, 0.85


def assign_splits(utterances: list[Utterance]) -> list[Utterance]:
    """By participant, else speaker, else video. A name alone decides, so growth moves nobody."""
    draws = {group: int(digest_of(group), 16) / 16**32 for group in set(map(_group, utterances))}
    members: dict[str, list[str]] = {split: [] for split in SPLITS}
    for group in sorted(draws, key=draws.__getitem__):
        members[SPLITS[(draws[group] >= TRAIN_BELOW) + (draws[group] >= VALID_BELOW)]].append(group)
    # With few groups chance leaves a split empty, and it borrows one from the largest.
    for split in SPLITS:
        largest = max(members.values(), key=len)
        if not members[split] and (len(largest) > 1 or split == "train"):
            members[split].append(largest.pop())
    split_of = {group: split for split, groups in members.items() for group in groups}
    return [replace(utterance, split=split_of[_group(utterance)]) for utterance in utterances]


def find_leaks(utterances: list[Utterance]) -> list[tuple[str, Problem]]:
    """The held-out utterances whose speaker, video or participant is also in another split."""
    splits: dict[tuple[str, str], set[str]] = defaultdict(set)
    for utterance in utterances:
        for column, name in _owners(utterance):
            if utterance.split and name:
                splits[column, name].add(utterance.split)
    leaks = []
    for utterance in utterances:
        for column, name in _owners(utterance):
            shared = sorted(splits[column, name])
            if utterance.split in ("valid", "test") and len(shared) > 1:
                text = f"its {column} is in {' and '.join(shared)}"
                leaks.append((utterance.id, Problem("leakage", text)))
    return leaks


def _owners(u: Utterance) -> tuple[tuple[str, str], ...]:
    return ("speaker", u.speaker), ("video", u.video), (PARTICIPANT, u.labels.get(PARTICIPANT, ""))


def _group(utterance: Utterance) -> str:
    return utterance.labels.get(PARTICIPANT) or utterance.speaker or utterance.video
