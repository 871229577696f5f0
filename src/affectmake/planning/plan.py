"""What a run asks for, and which of it the store and the output folder lack.

Keys are made from inputs alone, so all is known before the first job, training included. The
exception is speech that is not yet transcribed: such a plan is provisional, and is made again.
"""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from affectmake.behaviour.study import recipe_of_signals
from affectmake.corpus.clip import Clip
from affectmake.corpus.utterance import Corpus, folder_of
from affectmake.extractors.base import AudioExtractor, Extractor, FaceExtractor, TableExtractor
from affectmake.extractors.behaviour import Behaviour
from affectmake.extractors.recipes import FACE_TRACK, Feature, as_read, make_recipe, numbers_of
from affectmake.extractors.table import Table
from affectmake.media.recordings import Recording
from affectmake.models.robustness import ALL_RETESTS, Retests
from affectmake.models.trial import RESULT, Trial, read_result
from affectmake.planning.behaviour import BehaviourPlan, Block
from affectmake.planning.feature_tables import TableReader
from affectmake.planning.imported import imported_feature
from affectmake.planning.reading import Reading, Source
from affectmake.planning.recall import is_absent
from affectmake.planning.reuse import Stored, discard_entries, stored_features
from affectmake.results.output import Output, feature_file
from affectmake.runners.cache import FeatureCache
from affectmake.runners.imported import Imported
from affectmake.segmentation.cache import TRANSCRIPT
from affectmake.settings import Setup
from affectmake.store.claims import MODELS, Claim, Claims
from affectmake.util.files import digest_of
from affectmake.util.memo import FileMemo, signature
from affectmake.weights.index import WeightsIndex
from affectmake.weights.request import Weights, requests_of


@dataclass
class Plan:
    setup: Setup
    source: Source
    memo: FileMemo
    # Why a feature's weights cannot be had. The plan goes on without what needs them.
    unavailable: dict[str, str]
    # The features and experiments to compute again, whatever the store holds.
    forced: set[str] = field(default_factory=set)
    # The files of the networks that its jobs load, once they are fetched.
    weights: dict[str, Weights] = field(default_factory=dict)
    features: dict[str, Feature] = field(default_factory=dict)
    keys: dict[str, list[str]] = field(default_factory=dict)
    # The digest of what each feature's file must hold.
    contents: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    skipped_experiments: dict[str, str] = field(default_factory=dict)
    trials: list[Trial] = field(default_factory=list)
    retests: Retests = field(default_factory=Retests)
    _read: dict[tuple[str, ...], list[str]] = field(default_factory=dict)

    @property
    def output(self) -> Output:
        return Output(self.setup.settings.out)

    @property
    def index(self) -> WeightsIndex:
        return WeightsIndex(self.setup.store, self.memo)

    @cached_property
    def table_reader(self) -> TableReader:
        return TableReader(self.memo)

    @cached_property
    def reading(self) -> Reading:
        store = self.setup.store
        return self._read_from(store / "empty" if TRANSCRIPT in self.forced else store)

    def _read_from(self, store: Path) -> Reading:
        return self.source.read(self.setup, self.index, TRANSCRIPT not in self.unavailable, store)

    @property
    def corpus(self) -> Corpus:
        return self.reading.corpus

    @cached_property
    def clips(self) -> list[Clip]:
        return [Clip.of(utterance, self.source.recordings) for utterance in self.corpus.utterances]

    @cached_property
    def ids(self) -> list[str]:
        return [utterance.id for utterance in self.corpus.utterances]

    @cached_property
    def inputs(self) -> dict[str, dict[str, Any]]:
        return {id_: clip.inputs() for id_, clip in zip(self.ids, self.clips, strict=True)}

    @cached_property
    def absent(self) -> list[Path]:
        """The recordings that are known only from earlier runs."""
        return [path for path, recording in self.source.recordings.items() if is_absent(recording)]

    @property
    def has_no_recording_left(self) -> bool:
        return bool(self.absent) and not any(r.signature for r in self.source.recordings.values())

    @cached_property
    def stored(self) -> list[Stored]:
        outputs = earlier_outputs(self.setup, self.source)
        return [file for output in outputs for file in stored_features(output)]

    @property
    def keys_by_contents(self) -> dict[str, list[str]]:
        return {self.contents[name]: keys for name, keys in self.keys.items()}

    @cached_property
    def reusable(self) -> list[tuple[Stored, list[str]]]:
        """The feature files that may hold what the store lacks, with their keys.

        An entry that has gone from under this folder's claim is computed again, if it can be.
        """
        claims = Claims(self.setup.store, self.output.root)
        folders = {feature.folder for feature in self.features.values()}
        return [
            (file, file.keys(self.keys_by_contents))
            for file in self.stored
            if self.absent or not claims.has(file.attributes["contents"])
            if file.folder in folders or file.path == self.output.feature(file.name)
        ]

    @cached_property
    def unstored(self) -> dict[str, list[int]]:
        """The utterances that the store lacks, of each feature that lacks any."""
        unstored = {}
        for name, feature in self.features.items():
            cache = FeatureCache(self.setup.store, feature)
            if rows := [row for row, key in enumerate(self.keys[name]) if key not in cache]:
                unstored[name] = rows
        return unstored

    @cached_property
    def missing(self) -> dict[str, list[int]]:
        """Those of them that have to be computed."""
        everything = {name: list(range(len(self.ids))) for name in self.forced_features}
        if not self.unstored:
            return everything
        in_files = {key for _, keys in self.reusable for key in keys}
        missing = {}
        for name, rows in self.unstored.items():
            # Such a file cannot refill the store, but serves as it is.
            if self.absent and self.drops_faceless(name) and name not in self.unmerged:
                continue
            if rows := [row for row in rows if self.keys[name][row] not in in_files]:
                missing[name] = rows
        return missing | everything

    @cached_property
    def behaviour(self) -> BehaviourPlan:
        return BehaviourPlan(self.setup, self.reading, self.source.recordings)

    @cached_property
    def lacking_signals(self) -> list[Block]:
        """What the behaviour features and tables need from whole recordings."""
        return self.behaviour.lacking(self.missing, self.forced)

    @cached_property
    def forced_features(self) -> list[str]:
        """With those that read a forced face track."""
        kinds = ["face"] if FACE_TRACK in self.forced else []
        features = self.features.items()
        return [name for name, f in features if name in self.forced or f.extractor.kind in kinds]

    @cached_property
    def unmerged(self) -> list[str]:
        return [
            name
            for name, contents in self.contents.items()
            if name in self.forced_features
            or self.output.feature_attributes(name).get("contents") != contents
        ]

    @cached_property
    def untrained(self) -> list[Trial]:
        return [
            trial
            for trial in self.trials
            if trial.experiment in self.forced
            or trial.features.keys() & self.forced_features
            or not read_result(trial.folder(self.setup.store))
        ]

    @property
    def to_load(self) -> dict[str, Feature]:
        """The features whose weights a job will load."""
        encoders = [trial.encoder for trial in self.untrained if trial.encoder]
        features = [
            *self.reading.to_run.values(),
            *map(self.features.__getitem__, self.missing),
            *(self.features[block.feature] for block in self.lacking_signals),
            *encoders,
            *(self.features.get(f.name, f) for f in self.retests.to_load),
        ]
        return {feature.name: feature for feature in features if requests_of(feature.settings)}

    @cached_property
    def claims(self) -> dict[str, list[Claim]]:
        """What it needs of the store. Until the utterances are known, that is whole folders."""
        if self.reading.pending:
            folders = [*self.reading.used, *(f.folder for f in self.features.values())]
            return {digest_of(folders): [Claim(folder, None) for folder in folders]}
        claims = {
            self.contents[n]: [Claim(f.folder, self.keys[n]), *self.behaviour.claims(n)]
            for n, f in self.features.items()
        }
        if segmentation := [Claim(*pair) for pair in self.reading.used.items()]:
            claims[digest_of(segmentation)] = segmentation
        if noisy := self.retests.claims:
            claims[digest_of(noisy)] = noisy
        if models := [Claim(str(trial.folder(Path())), None) for trial in self.trials]:
            claims[MODELS + digest_of(models)] = models
        return claims

    @cached_property
    def digest(self) -> str:
        """Of the corpus as features see it."""
        return digest_of(self.inputs)

    def make_way(self) -> None:
        """For its feature files. What only the present ones hold goes into the store first."""
        if self.unstored or self.unmerged:
            for file, keys in self.reusable:
                file.restore(self.setup.store, keys)
        self.output.make_way({feature_file(name): c for name, c in self.contents.items()})
        self.behaviour.remove_unfitting_tables()

    def discard_forced(self, features: set[str], trials: list[Trial]) -> None:
        """Of the work that is about to start, and the models that were trained on it.

        What is gone is computed again, even if this run is interrupted.
        """
        signals = self.behaviour.forced_entries(features, self.forced)
        store, features = self.setup.store, {*features, *signals}.intersection(self.forced_features)
        for trial in self.untrained:
            is_forced = trial.experiment in self.forced and any(trial is t for t in trials)
            if is_forced or features & trial.features.keys():
                (trial.folder(store) / RESULT).unlink(missing_ok=True)
        if ALL_RETESTS in self.forced:
            self.retests.discard(trials, store)
        for name in features:  # `make_way` has set aside any that is not ours
            self.output.feature(name).unlink(missing_ok=True)
        entries = [(self.features[name].folder, self.keys[name]) for name in features]
        entries += [(folder, list(keys or ())) for folder, keys in signals.values()]
        entries += self.retests.entries(features)
        if TRANSCRIPT in self.forced:
            entries += self._read_from(store).used.items()
        for folder, keys in entries:
            discard_entries(store / folder, set(keys))

    def drops_faceless(self, name: str) -> bool:
        is_visual = self.features[name].extractor.modality == "face"
        return is_visual and self.setup.settings.drop_faceless

    def add_feature(self, name: str) -> bool:
        """Add a feature and what it needs. False if it has nothing to read, or no weights."""
        if name in self.features:
            return True
        extractor = self.setup.extractors[name][0]
        if lack := self.lack(name):
            self.skipped[name] = f"the corpus has no {lack}"
            return False
        if name in self.unavailable:
            self.skipped[name] = self.unavailable[name]
            return False
        if extractor.kind == "face" and name != FACE_TRACK:
            self.add_feature(FACE_TRACK)
        feature = self.features[name] = self.feature(name)
        if issubclass(extractor, Behaviour):
            self.keys[name] = self.behaviour.add(feature)
        else:
            if (reads := extractor.reads) not in self._read:
                self._read[reads] = [as_read(inputs, reads) for inputs in self.inputs.values()]
            self.keys[name] = list(map(feature.key, self.clips, self._read[reads], strict=True))
        dropping = ["drop_faceless"] if self.drops_faceless(name) else []
        self.contents[name] = digest_of([self.ids, self.keys[name], *dropping])
        return True

    def lack(self, name: str) -> str | None:
        """What the feature reads and no utterance has."""
        if self.setup.masks_lacking or issubclass(self.setup.extractors[name][0], Imported):
            return None
        return _lack(self.setup.extractors[name][0], self.clips)

    def feature(self, name: str) -> Feature:
        extractor, settings = self.setup.extractors[name]
        if issubclass(extractor, Imported):
            return imported_feature(name, extractor, settings, self.memo, self.stored)
        recipe = make_recipe(extractor, settings, self.index.identify(settings))
        if self.setup.settings.precision == "fast":
            recipe |= numbers_of(extractor, recipe, on_gpu=self.setup.gpus > 0)
        if issubclass(extractor, Table):
            return self.table_reader.with_rows(Feature(name, extractor, settings, recipe))
        tables: dict[Path, Recording] = {}
        if extractor.kind == "face" and name != FACE_TRACK:
            recipe[FACE_TRACK] = self.features[FACE_TRACK].recipe
        elif issubclass(extractor, Behaviour):
            recipe |= recipe_of_signals(extractor.modality, self.setup.settings.video.min_face)
        elif issubclass(extractor, TableExtractor):
            recipe["fps"] = self.setup.settings.video.fps
            recordings = {clip.recording.path for clip in self.clips if clip.recording}
            for recording, path in extractor.locate(settings, recordings).items():
                before = signature(path)
                topic = f"revision of {extractor.name} {extractor.version}"
                revision = self.memo.recall(topic, path, extractor.revision_for)
                digest = self.memo.sha256(path)
                tables[recording] = Recording(path, digest, before, revision=revision)
        if extractor.kind != "text" and self.has_no_recording_left:
            recipe = next((f.recipe for f in self.stored if f.was_asked_for_by(recipe)), recipe)
        return Feature(name, extractor, settings, recipe, tables)


def earlier_outputs(setup: Setup, source: Source) -> list[Output]:
    """Its own folder, and another run's if the corpus is that run's table."""
    other = Output(folder_of(source.corpus.source))
    return [Output(setup.settings.out), *([other] if other.last_run() else [])]


def _lack(extractor: type[Extractor], clips: list[Clip]) -> str | None:
    if issubclass(extractor, Behaviour):  # it counts words where there are any
        extractor = AudioExtractor if extractor.modality == "audio" else FaceExtractor
    if "transcript" in extractor.reads and not any(clip.text for clip in clips):
        return "text"
    if extractor.kind == "text" or issubclass(extractor, Table):
        return None
    files = (clip.file_for(extractor.kind) for clip in clips)
    if not (recordings := [file for file in files if file]):
        return "media"
    if extractor.kind == "table":
        return None
    # Unreadable files are reported one by one, not as a corpus with no sound.
    readable = [recording for recording in recordings if not recording.fault]
    if extractor.kind == "audio":
        return "sound" if readable and not any(r.has_sound for r in readable) else None
    return "picture" if readable and not any(r.has_picture for r in readable) else None
