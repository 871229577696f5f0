"""The problems that the utterance table shows by itself."""

import math
from collections import defaultdict
from collections.abc import Iterator

from affectmake.corpus.splits import find_leaks
from affectmake.corpus.utterance import Utterance
from affectmake.errors import Problem

# Times that were rounded apart are no overlap.
OVERLAP_SECONDS = 0.01

Doubts = Iterator[tuple[str, Problem]]


def find_doubts(utterances: list[Utterance]) -> Doubts:
    for u in utterances:
        if u.start < 0:
            yield u.id, Problem("span", f"starts at {u.start:g} s; read from 0")
        if u.labels["label"] and not u.split:
            yield u.id, Problem("corpus", "has no split, so no model uses it")
    yield from _overlaps(utterances)
    yield from find_leaks(utterances)


def _overlaps(utterances: list[Utterance]) -> Doubts:
    """Of two that share some sound, the later is named."""
    tracks: dict[tuple[object, ...], list[Utterance]] = defaultdict(list)
    for u in utterances:
        if u.media:
            tracks[u.media, u.audio_file, u.channel].append(u)
    for track in tracks.values():
        longest, *rest = sorted(track, key=lambda u: u.start)
        for u in rest:
            if min(_end(longest), _end(u)) - u.start > OVERLAP_SECONDS:
                yield u.id, Problem("overlap", f"overlaps {longest.id}; both are kept")
            longest = max(longest, u, key=_end)


def _end(utterance: Utterance) -> float:
    return math.inf if utterance.end is None else utterance.end
