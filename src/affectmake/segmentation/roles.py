"""Keeps the utterances of one role, such as the interviewed."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from pydantic import Field

from affectmake.corpus.utterance import NOWHERE, Corpus, Region, Utterance
from affectmake.errors import Problem, UserError, count, listing
from affectmake.schema import Section

# One person's voice in two recordings is at least this alike.
RECURS = 0.8
# Of the edges of a region: the one at the picture's border, and the one opposite.
SIDES = {"left": (0, 2), "top": (1, 3), "right": (2, 0), "bottom": (3, 1)}

Videos = Mapping[str, list[Utterance]]


class Roles(Section):
    find: bool
    count: int | None = Field(ge=1, le=20)
    keep: str = Field(
        pattern=r"^(all|most-talk|not-recurring|left|right|top|bottom|channel-\d\d?)$"
    )


def keep_role(corpus: Corpus, role: str, voices: Mapping[str, np.ndarray]) -> Corpus:
    """A recording in which the role cannot be told is left out, and reported."""
    if role == "all" or any(u.is_uncut for u in corpus.utterances):
        return corpus
    videos: dict[str, list[Utterance]] = defaultdict(list)
    for utterance in corpus.utterances:
        videos[utterance.video].append(utterance)
    recurring = _recurring(videos, voices) if role == "not-recurring" else {}
    kept, doubts = [], []
    for video, own in videos.items():
        if role == "most-talk":
            talker = _talker(own)
            chosen = [u for u in own if talker and u.speaker == talker]
        elif role == "not-recurring":
            chosen = [u for u in own if video in recurring and u.speaker != recurring[video]]
        elif role in SIDES:
            chosen = [u for u in own if _is_on(role, u.region)]
        else:
            chosen = [u for u in own if f"channel-{u.channel}" == role]
        kept += chosen
        if not chosen:
            speakers = count(len({u.speaker for u in own if u.speaker}), "known speaker")
            doubts.append((video, Problem("role", f"left out: of {speakers}, none is `{role}`")))
    if not kept:
        raise UserError(listing("speakers.keep", [f"{v}: {problem.text}" for v, problem in doubts]))
    return replace(corpus, utterances=kept, doubts=[*corpus.doubts, *doubts])


def _talker(utterances: list[Utterance]) -> str:
    seconds: dict[str, float] = defaultdict(float)
    for u in utterances:
        seconds[u.speaker] += 1 if u.end is None else u.end - u.start
    return max(sorted(filter(None, seconds)), key=seconds.__getitem__, default="")


def _is_on(side: str, region: Region | None) -> bool:
    outer, inner = SIDES[side]
    return region not in (None, NOWHERE) and region[outer] in (0, 1) and 0 < region[inner] < 1


def _recurring(videos: Videos, voices: Mapping[str, np.ndarray]) -> dict[str, str]:
    """In each video that has them, the speaker who is in the others too: by name, or by voice."""
    speakers = {v: sorted({u.speaker for u in own if u.speaker}) for v, own in videos.items()}
    names = Counter(name for own in speakers.values() for name in own)
    found = {
        video: name
        for name, times in names.most_common(1)
        for video, own in speakers.items()
        if times > max(len(videos) / 2, 1) and name in own
    }
    heard = {
        video: np.array([voices[name] / (np.linalg.norm(voices[name]) + 1e-9) for name in own])
        for video, own in speakers.items()
        if own and all(name in voices for name in own)
    }
    if len(heard) < 2:
        return found
    everyone = np.vstack(list(heard.values()))
    echoes = np.sum([(everyone @ own.T).max(axis=1) for own in heard.values()], axis=0)
    template = everyone[echoes.argmax()]
    nearest = {video: own[(own @ template).argmax()] for video, own in heard.items()}
    total = np.sum(list(nearest.values()), axis=0)
    for video, own in heard.items():
        likeness = own @ (others := total - nearest[video]) / (np.linalg.norm(others) + 1e-9)
        if likeness.max() >= RECURS:
            found[video] = speakers[video][likeness.argmax()]
    return found
