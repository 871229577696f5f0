"""A recording's turns, each with its speaker's channel, place in the picture and voice."""

from typing import NamedTuple

import numpy as np
from pydantic import Field

from affectmake.corpus.clip import Clip
from affectmake.corpus.utterance import Region
from affectmake.data import Rows
from affectmake.extractors.base import FaceExtractor
from affectmake.runners.gaps import SegmentationExtractor
from affectmake.schema import Section
from affectmake.segmentation.cache import LEVELS, VOICE, VOICEPRINTS, SegmentationCache

_UNKNOWN = -1
# Of the faces that keep their places, so many are tried as speakers that the voices do not show.
MOST_TRIED = 4


class Turn(NamedTuple):
    start: float
    end: float
    speaker: int  # from 0, in the order in which they first speak
    channel: int | None
    region: Region | None
    voice: np.ndarray


class Speakers(SegmentationExtractor):
    """Each valid row is a turn. It is made from what the store holds of the whole recording."""

    name = "speakers"
    version = 3
    reads = FaceExtractor.reads
    libraries = ("facenet-pytorch",)
    cost = 0.01

    class Settings(Section):
        count: int | None = Field(None, ge=1, le=20)
        min_face: float

    def attribute(self, clip: Clip, cache: SegmentationCache) -> Rows:
        from affectmake.segmentation import turns

        spoken, prints = cache.rows(VOICE, clip), cache.rows(VOICEPRINTS, clip)
        speech = turns.Speech(spoken.times.tolist())
        if not (len(prints.values) and len(spoken.times)):
            width = 6 + prints.values.shape[1]
            return Rows(np.zeros((1, width)), np.zeros((1, 2)), np.zeros(1, bool))

        count = self.settings.count
        channels = turns.by_channel(speech, cache.rows(LEVELS, clip)) if has_levels(clip) else None
        if channels is not None and count not in (None, len(set(channels))):
            channels = None
        labels = turns.by_voice(speech, prints, count) if channels is None else channels
        regions: dict[int, Region] = {}
        if clip.recording and clip.recording.has_picture and not clip.region:
            from affectmake.segmentation.regions import SpeakerRegions

            by_channel = channels is not None
            located = SpeakerRegions(clip, *speech.turns(labels), by_channel, self.settings)
            if not (by_channel or count):
                labels = located.join_those_with_one_face(labels)
                # In one room, two people can sound much alike.
                for speakers in range(min(len(located.places), MOST_TRIED), len(set(labels)), -1):
                    more = turns.by_voice(speech, prints, speakers)
                    other = SpeakerRegions(clip, *speech.turns(more), False, self.settings)
                    if other.is_sure:
                        labels, located = more, other
                        break
            regions = located.regions()

        times, order = speech.turns(labels)
        owners = speech.at(labels, prints.times.mean(axis=1))
        values = {
            label: np.r_[
                number,
                _UNKNOWN if channels is None else label,
                regions.get(label, [_UNKNOWN] * 4),
                prints.values[owners == label].sum(axis=0) / max((owners == label).sum(), 1),
            ]
            for number, label in enumerate(dict.fromkeys(order.tolist()))
        }
        return Rows(np.array([values[label] for label in order]), times, np.ones(len(times), bool))


def has_levels(clip: Clip) -> bool:
    """Whether its channels can be people's own. Those of 5.1 sound are not."""
    return bool(clip.sound and clip.sound.channels not in (0, 1, 6))


def speech_features(clip: Clip, for_speakers: bool) -> tuple[str, ...]:
    """What has to be found in each block of a clip, before its words and speakers."""
    if not for_speakers:
        return (VOICE,)
    return (VOICE, VOICEPRINTS, LEVELS) if has_levels(clip) else (VOICE, VOICEPRINTS)


def read_turns(rows: Rows) -> list[Turn]:
    turns = []
    for (start, end), row in zip(rows.times.tolist(), rows.values, strict=True):
        speaker, channel, left, top, right, bottom = (round(value, 2) for value in row[:6].tolist())
        index = None if channel == _UNKNOWN else int(channel)
        region = None if left == _UNKNOWN else (left, top, right, bottom)
        turns.append(Turn(start, end, int(speaker), index, region, row[6:]))
    return turns
