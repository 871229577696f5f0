"""What a run asks for, and which of it the store and the output folder lack.

Keys are made from inputs alone, so all is known before the first job, training included.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from affectmake.corpus import read_corpus
from affectmake.corpus.utterance import Corpus
from affectmake.errors import UserError, listing
from affectmake.extractors.base import Extractor
from affectmake.files import digest_of
from affectmake.media.recordings import survey
from affectmake.memo import FileMemo
from affectmake.models.trial import Trial, read_result
from affectmake.pipeline.output import Output
from affectmake.settings import Experiment, Setup
from affectmake.store.packs import Shelf
from affectmake.store.recipes import FACE_TRACK, Clip, Feature, make_recipe
from affectmake.training.schedule import Schedule
from affectmake.training.targets import read_examples, require_splits
from affectmake.weights import Pretrained, WeightsIndex


@dataclass
class Plan:
    setup: Setup
    corpus: Corpus
    clips: list[Clip]  # one for each utterance
    weights: WeightsIndex
    features: dict[str, Feature] = field(default_factory=dict)
    keys: dict[str, list[str]] = field(default_factory=dict)
    # The digest of what each feature's file must hold.
    contents: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    trials: list[Trial] = field(default_factory=list)

    @property
    def output(self) -> Output:
        return Output(self.setup.settings.out)

    @cached_property
    def ids(self) -> list[str]:
        return [utterance.id for utterance in self.corpus.utterances]

    @cached_property
    def inputs(self) -> dict[str, dict[str, Any]]:
        return {id_: clip.inputs() for id_, clip in zip(self.ids, self.clips, strict=True)}

    @cached_property
    def missing(self) -> dict[str, list[int]]:
        """The utterances that the store lacks, of each feature that lacks any."""
        missing = {}
        for name, feature in self.features.items():
            shelf = Shelf(self.setup.store, feature)
            if rows := [row for row, key in enumerate(self.keys[name]) if key not in shelf]:
                missing[name] = rows
        return missing

    @cached_property
    def unmerged(self) -> list[str]:
        found = {name: self.output.feature_attributes(name) for name in self.features}
        return [name for name in found if found[name].get("contents") != self.contents[name]]

    @cached_property
    def untrained(self) -> list[Trial]:
        return [trial for trial in self.trials if not read_result(trial.folder(self.setup.store))]

    def add_feature(self, name: str) -> bool:
        """Add a feature and what it needs. False if the corpus has nothing for it to read."""
        if name in self.features:
            return True
        extractor = self.setup.extractors[name][0]
        if lack := _lack(extractor, self.clips):
            self.skipped[name] = f"the corpus has no {lack}"
            return False
        if extractor.modality == "face" and name != FACE_TRACK:
            self.add_feature(FACE_TRACK)
        feature = self.features[name] = self._feature(name)
        self.keys[name] = [feature.key(clip) for clip in self.clips]
        self.contents[name] = digest_of([self.ids, self.keys[name]])
        return True

    def trials_of(self, name: str, experiment: Experiment) -> Iterator[Trial]:
        protocol, model = experiment.protocol, experiment.model(experiment.settings)
        chosen = (
            self.setup.settings.features if experiment.features is None else experiment.features
        )
        for target in dict.fromkeys(protocol.targets):
            examples = read_examples(self.corpus, target, protocol.task)
            if all(example.label is None for example in examples):
                continue
            require_splits(examples, target)
            extractors = {feature: self.setup.extractors[feature][0] for feature in chosen}
            offered = {f: e for f, e in extractors.items() if not _lack(e, self.clips)}
            needs = model.needs(offered)
            used = sorted(feature for feature in needs.features if self.add_feature(feature))
            for seed in dict.fromkeys(protocol.seeds):
                yield Trial(
                    experiment=name,
                    target=target,
                    seed=seed,
                    model=model,
                    schedule=Schedule(**{k: getattr(protocol, k) for k in Schedule.model_fields}),
                    features={feature: self.features[feature] for feature in used},
                    contents={feature: self.contents[feature] for feature in used},
                    encoder=self._feature(needs.encoder) if needs.encoder else None,
                    examples=examples,
                )

    def _feature(self, name: str) -> Feature:
        extractor, settings = self.setup.extractors[name]
        weights = self.weights.identify(settings) if isinstance(settings, Pretrained) else None
        is_cut_from_track = extractor.modality == "face" and name != FACE_TRACK
        track = self.features[FACE_TRACK] if is_cut_from_track else None
        return Feature(name, extractor, settings, make_recipe(extractor, settings, weights, track))


def make_plan(setup: Setup, memo: FileMemo, may_fetch: bool) -> Plan:
    settings = setup.settings
    corpus = read_corpus(settings.corpus)
    Output(settings.out).refuse_own_input(corpus)
    recordings = survey((u.media for u in corpus.utterances if u.media), memo)
    clips = [Clip.of(u, recordings[u.media] if u.media else None) for u in corpus.utterances]

    plan = Plan(setup, corpus, clips, WeightsIndex(setup.store / "hub", memo, may_fetch))
    for name in settings.features:
        plan.add_feature(name)
    if not plan.features:
        reasons = [f"{name}: {why}" for name, why in plan.skipped.items()]
        raise UserError(listing(f"no chosen feature can be made from {corpus.source}", reasons))
    if settings.until == "metrics":
        for name, experiment in setup.experiments.items():
            plan.trials += plan.trials_of(name, experiment)
    return plan


def _lack(extractor: type[Extractor], clips: list[Clip]) -> str | None:
    """What the extractor reads and no utterance has."""
    if "transcript" in extractor.reads and not any(clip.text for clip in clips):
        return "text"
    if "recording" not in extractor.reads:
        return None
    if not (recordings := [clip.recording for clip in clips if clip.recording]):
        return "media"
    # Unreadable files are reported one by one, not as a corpus with no sound.
    readable = [recording for recording in recordings if not recording.fault]
    if extractor.modality == "audio":
        return "sound" if readable and not any(r.has_sound for r in readable) else None
    return "picture" if readable and not any(r.has_picture for r in readable) else None
