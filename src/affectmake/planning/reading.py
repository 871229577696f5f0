"""The corpus as a run sees it: read, surveyed, and segmented as far as the store allows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from affectmake.corpus import read_corpus
from affectmake.corpus.clip import Clip
from affectmake.corpus.leaks import Link, find_links
from affectmake.corpus.participants import join_participants
from affectmake.corpus.quality import flag_utterances
from affectmake.corpus.ratings import join_ratings, read_ratings
from affectmake.corpus.spans import overlong, refuse_misfit
from affectmake.corpus.splits import settle_splits
from affectmake.corpus.utterance import Corpus, Utterance
from affectmake.extractors.base import Extractor
from affectmake.extractors.recipes import INPUT_VERSIONS, Feature, make_recipe, numbers_of
from affectmake.media.copies import find_copies
from affectmake.media.recordings import Recording, survey
from affectmake.schema import Section
from affectmake.segmentation.cache import SegmentationCache
from affectmake.segmentation.roles import keep_role, report_mixed_speakers
from affectmake.segmentation.speakers import Speakers
from affectmake.segmentation.transcript import Transcript
from affectmake.segmentation.utterances import Segmenter
from affectmake.segmentation.voice import Voice
from affectmake.segmentation.voiceprints import Levels, Voiceprints
from affectmake.settings import Settings, Setup
from affectmake.training.targets import describe_targets
from affectmake.util.errors import Problem
from affectmake.util.memo import FileMemo
from affectmake.util.tables import Row
from affectmake.weights.index import WeightsIndex


@dataclass(frozen=True)
class Reading:
    corpus: Corpus
    problems: list[tuple[str, Problem]]
    links: list[Link]
    # The extractors that find speech, words and speakers, and the clips that await them.
    features: dict[str, Feature] = field(default_factory=dict)
    uncut: list[Clip] = field(default_factory=list)
    untranscribed: list[Clip] = field(default_factory=list)
    unattributed: list[Clip] = field(default_factory=list)
    # The keys that it was read from, by their folder in the store.
    used: dict[str, list[str]] = field(default_factory=dict)
    # The utterances that `speakers.keep` has dropped.
    left_out: list[Utterance] = field(default_factory=list)

    @property
    def pending(self) -> list[Clip]:
        return [*self.uncut, *self.untranscribed]

    @property
    def to_run(self) -> dict[str, Feature]:
        return self.features if self.pending else {}


@dataclass(frozen=True)
class Source:
    """All that was read from the user's files."""

    corpus: Corpus
    recordings: dict[Path, Recording]
    settings: Settings
    ratings: list[Row]

    @property
    def has_blanks(self) -> bool:
        return any(u.media and not u.text for u in self.corpus.utterances)

    @cached_property
    def _copies(self) -> dict[Path, str]:
        return find_copies(self.recordings.values())

    def as_given(self) -> Reading:
        return self._completed(self.corpus, {}, [])

    def read(self, setup: Setup, index: WeightsIndex, has_whisper: bool, store: Path) -> Reading:
        if not self.has_blanks:
            return self.as_given()
        rules, features = self.settings.segment, self._segmenters(setup, index)
        can_transcribe = rules.transcribe and has_whisper
        with SegmentationCache(store, features) as cache:
            segmenter = Segmenter(
                self.corpus, self.recordings, cache, rules, can_transcribe, setup.reads_text
            )
            corpus = segmenter.run()
        return replace(
            self._completed(corpus, segmenter.voices, segmenter.problems),
            features={n: f for n, f in features.items() if can_transcribe or n != Transcript.name},
            uncut=segmenter.uncut,
            untranscribed=segmenter.untranscribed,
            unattributed=segmenter.unattributed,
            used=cache.used,
        )

    def _segmenters(self, setup: Setup, index: WeightsIndex) -> dict[str, Feature]:
        """In the order in which they need each other."""
        settings = self.settings
        features = {Voice.name: _feature(Voice, Section(), index)}
        if settings.speakers.find and any(u.is_uncut for u in self.corpus.utterances):
            features |= {cls.name: _feature(cls, Section(), index) for cls in (Voiceprints, Levels)}
            options = {"count": settings.speakers.count, "min_face": settings.video.min_face}
            speakers = _feature(Speakers, Speakers.Settings.model_validate(options), index)
            made_from = [INPUT_VERSIONS["face"], *(each.digest for each in features.values())]
            features[Speakers.name] = replace(
                speakers, recipe=speakers.recipe | {"from": made_from}
            )
        if settings.segment.transcribe:
            features[Transcript.name] = words = _feature(Transcript, settings.transcript, index)
            if settings.precision == "fast":
                words.recipe.update(numbers_of(Transcript, words.recipe, on_gpu=setup.gpus > 0))
        return features

    def _completed(
        self, corpus: Corpus, voices: Mapping[str, Any], problems: list[tuple[str, Problem]]
    ) -> Reading:
        everyone = corpus.utterances
        corpus = keep_role(corpus, self.settings.speakers.keep, voices)
        if table := self.settings.study.ratings:
            corpus = join_ratings(corpus, table, self.ratings, everyone)
        links = find_links(corpus.utterances, self._copies)
        corpus = settle_splits(corpus, links)
        if self.settings.speakers.keep == "auto":
            corpus = report_mixed_speakers(corpus)
        train = self.settings.train
        corpus = describe_targets(corpus, train.targets, train.task)
        # Where the settings replace the corpus's split, the folds are checked instead.
        is_replaced = self.settings.until == "metrics" and train.replaces_split
        flagged = flag_utterances(corpus.utterances, [] if is_replaced else links)
        long = overlong(corpus.utterances, self.recordings)
        ids = {utterance.id for utterance in corpus.utterances}
        left_out = [utterance for utterance in everyone if utterance.id not in ids]
        kept = (pair for pair in problems if pair[0] in ids)
        return Reading(corpus, [*flagged, *long, *kept, *corpus.flagged], links, left_out=left_out)


def read_source(settings: Settings, memo: FileMemo | None) -> Source:
    """With a memo, recordings are hashed too."""
    corpus = read_corpus(settings.corpus, settings.segment, settings.tables)
    study, missing = settings.study, settings.tables.missing
    tables = [table.name for table in (study.participants, study.ratings) if table]
    corpus = replace(
        corpus, notes=[n for n in corpus.notes if n.split(" is not read")[0] not in tables]
    )
    if study.participants:
        corpus = join_participants(corpus, study.participants, study.key, missing)
    ratings = read_ratings(study.ratings, missing, corpus.notes) if study.ratings else []
    files = (file for u in corpus.utterances for file in (u.media, u.audio_file) if file)
    recordings = survey(files, memo)
    refuse_misfit(corpus, recordings, settings.tables)
    return Source(corpus, recordings, settings, ratings)


def _feature(extractor: type[Extractor], settings: Section, index: WeightsIndex) -> Feature:
    recipe = make_recipe(extractor, settings, index.identify(settings))
    return Feature(extractor.name, extractor, settings, recipe)
