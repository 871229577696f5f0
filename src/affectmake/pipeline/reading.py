"""The corpus as a run sees it: read, surveyed, and segmented as far as the store allows."""

from dataclasses import dataclass, field
from pathlib import Path

from affectmake.corpus import read_corpus
from affectmake.corpus.doubts import find_doubts
from affectmake.corpus.utterance import Corpus
from affectmake.errors import Problem
from affectmake.extractors.base import Extractor
from affectmake.media.recordings import Recording, survey
from affectmake.memo import FileMemo
from affectmake.schema import Section
from affectmake.segmentation.archive import Archive
from affectmake.segmentation.transcript import Transcript
from affectmake.segmentation.utterances import Segmenter
from affectmake.segmentation.voice import Voice
from affectmake.settings import Settings, Setup
from affectmake.store.recipes import Clip, Feature, make_recipe
from affectmake.weights.index import WeightsIndex


@dataclass(frozen=True)
class Reading:
    corpus: Corpus
    problems: list[tuple[str, Problem]]
    # The extractors that find speech and words, if they can run, and what they have yet to hear.
    features: dict[str, Feature]
    uncut: list[Clip]
    untranscribed: list[Clip]
    # The keys that it was read from, by their folder in the store.
    used: dict[str, list[str]] = field(default_factory=dict)

    @property
    def unheard(self) -> list[Clip]:
        return [*self.uncut, *self.untranscribed]

    @property
    def to_run(self) -> dict[str, Feature]:
        return self.features if self.unheard else {}


@dataclass(frozen=True)
class Source:
    corpus: Corpus
    recordings: dict[Path, Recording]

    @property
    def has_blanks(self) -> bool:
        return any(u.media and not u.text for u in self.corpus.utterances)

    def as_given(self) -> Reading:
        return Reading(self.corpus, list(find_doubts(self.corpus.utterances)), {}, [], [])

    def read(self, setup: Setup, index: WeightsIndex, has_whisper: bool) -> Reading:
        if not self.has_blanks:
            return self.as_given()
        rules = setup.settings.segment
        features = {Voice.name: _feature(Voice, Section(), index)}
        if rules.transcribe:
            features[Transcript.name] = _feature(Transcript, setup.settings.transcript, index)
        can_transcribe = rules.transcribe and has_whisper
        with Archive(setup.store, features) as archive:
            segmenter = Segmenter(
                self.corpus, self.recordings, archive, rules, can_transcribe, setup.reads_text
            )
            corpus = segmenter.run()
        return Reading(
            corpus,
            [*find_doubts(corpus.utterances), *segmenter.problems],
            features if can_transcribe else {Voice.name: features[Voice.name]},
            segmenter.uncut,
            segmenter.untranscribed,
            archive.used,
        )


def read_source(settings: Settings, memo: FileMemo | None) -> Source:
    """With a memo, recordings are hashed too."""
    corpus = read_corpus(settings.corpus, settings.segment)
    files = (file for u in corpus.utterances for file in (u.media, u.audio_file) if file)
    return Source(corpus, survey(files, memo))


def _feature(extractor: type[Extractor], settings: Section, index: WeightsIndex) -> Feature:
    recipe = make_recipe(extractor, settings, index.identify(settings))
    return Feature(extractor.name, extractor, settings, recipe)
