"""The jobs of a plan. Each holds all it needs, so a corpus edited meanwhile cannot reach it."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from affectmake.errors import UserError
from affectmake.models.trial import Trial, read_result, train
from affectmake.pipeline.output import Output
from affectmake.pipeline.plan import Plan
from affectmake.pipeline.publish import Publication, features_digest, publish
from affectmake.store.packs import Shelf
from affectmake.store.recipes import FACE_TRACK, MAX_SECONDS, Clip, Feature, code_of
from affectmake.weights import Weights

# Each worker holds its own copy of the networks.
MOST_WORKERS = 4
MOST_THREADS = 16
# Less work than this, in seconds, does not repay the start-up of one more job.
LEAST_COST = 15.0

Report = Callable[[float, str], None]


@dataclass(kw_only=True)
class Job:
    rule: ClassVar[str]
    name: str
    after: list["Job"] = field(default_factory=list)
    threads: int = 1
    cost: float = 1.0
    weights: dict[str, Weights] = field(default_factory=dict)

    def run(self, report: Report) -> None:
        raise NotImplementedError


@dataclass(kw_only=True)
class ExtractJob(Job):
    rule = "extract"
    features: dict[str, Feature]
    clips: list[tuple[Clip, tuple[str, ...]]]
    store: Path
    device: str

    def run(self, report: Report) -> None:
        from affectmake.extraction.job import extract
        from affectmake.extraction.work import Task

        for name, feature in self.features.items():
            if not code_of(feature.extractor).items() <= feature.recipe.items():
                raise UserError(f"the code or libraries of {name} differ from the planning run's")
        done = 0.0

        def on_done(task: Task, name: str) -> None:
            nonlocal done
            done += _cost(task.clip, [self.features[name]])
            report(done / self.cost, "")

        tasks = [Task(clip, names) for clip, names in self.clips]
        extract(self.features, self.weights, tasks, self.store, self.device, on_done)


@dataclass(kw_only=True)
class MergeJob(Job):
    rule = "merge"
    files: list[tuple[Feature, dict[str, str], dict[str, str]]]  # with its keys and attributes
    store: Path
    output: Output

    def run(self, report: Report) -> None:
        for feature, keys, attributes in self.files:
            with Shelf(self.store, feature) as shelf:
                if not all(key in shelf for key in keys.values()):
                    raise UserError(f"{self.store} lost entries during the run. Run it again.")
                only_valid = "drop_faceless" in attributes
                shelf.merge(self.output.feature(feature.name), keys, attributes, only_valid)


@dataclass(kw_only=True)
class TrainJob(Job):
    rule = "train"
    trial: Trial
    store: Path
    output: Output
    device: str

    def run(self, report: Report) -> None:
        trial = self.trial
        if not read_result(trial.folder(self.store)):
            paths = {name: self.output.feature(name) for name in trial.features}
            encoder = self.weights[trial.encoder.name] if trial.encoder else None
            train(trial, paths, encoder, self.store, self.device, report)


@dataclass(kw_only=True)
class PublishJob(Job):
    rule = "publish"
    publication: Publication

    def run(self, report: Report) -> None:
        publish(self.publication)


def make_jobs(plan: Plan, publication: Publication, cores: int) -> list[Job]:
    """Only the jobs that are needed, the last of which waits for all. None if all is in place."""
    store, output = plan.setup.store, plan.output
    jobs: list[Job] = list(_extract_jobs(plan, cores))
    if plan.unmerged:
        corpus = features_digest(plan)
        files = [
            (
                plan.features[name],
                dict(zip(plan.ids, plan.keys[name], strict=True)),
                {"contents": plan.contents[name], "corpus": corpus}
                | ({"drop_faceless": "true"} if plan.drops_faceless(name) else {}),
            )
            for name in plan.unmerged
        ]
        jobs.append(
            MergeJob(name="features", after=[*jobs], files=files, store=store, output=output)
        )
    before_training = [*jobs]
    distinct = {trial.folder(store): trial for trial in plan.untrained}
    for number, trial in enumerate(distinct.values(), start=1):
        jobs.append(
            TrainJob(
                name=f"{trial.experiment}-{number}",
                after=before_training,
                threads=min(cores, MOST_THREADS),
                cost=trial.schedule.epochs * len(trial.examples),
                weights=plan.weights,
                trial=trial,
                store=store,
                output=output,
                device=plan.setup.settings.device,
            )
        )
    if jobs or not publication.is_current():
        jobs.append(PublishJob(name="results", after=[*jobs], publication=publication))
    return jobs


def _extract_jobs(plan: Plan, cores: int) -> Iterator[ExtractJob]:
    workers = plan.setup.settings.workers or min(cores, MOST_WORKERS)
    groups: dict[str, dict[str, Feature]] = defaultdict(dict)
    for name, feature in plan.features.items():
        if name in plan.missing or name == FACE_TRACK:
            groups[_group(feature)][name] = feature
    for group, features in groups.items():
        wanted = _wanted(plan, features)
        costs = [_cost(clip, [features[name] for name in names]) for clip, names in wanted]
        total = sum(costs)
        count = max(min(workers, math.floor(total / LEAST_COST)), 1)
        shards: dict[int, list[int]] = defaultdict(list)
        spent = 0.0
        for index, cost in enumerate(costs):
            shards[int(count * (spent + cost / 2) / total)].append(index)
            spent += cost
        for number, shard in enumerate(shards.values(), start=1):
            names = {name for index in shard for name in wanted[index][1]}
            is_network = any(features[name].extractor.is_network for name in names)
            yield ExtractJob(
                name=f"{group}-{number}",
                threads=min(max(cores // workers, 1), MOST_THREADS) if is_network else 1,
                cost=sum(costs[index] for index in shard),
                weights=plan.weights,
                features=features,
                clips=[wanted[index] for index in shard],
                store=plan.setup.store,
                device=plan.setup.settings.device,
            )


def _group(feature: Feature) -> str:
    """Features share a job where they share the decoding and the hardware."""
    extractor = feature.extractor
    return "speech" if extractor.kind == "audio" and extractor.is_network else extractor.kind


def _wanted(plan: Plan, features: Mapping[str, Feature]) -> list[tuple[Clip, tuple[str, ...]]]:
    """Clips with the features they lack, by recording and time. Equal keys are computed once."""
    names: dict[int, list[str]] = defaultdict(list)
    for name in features:
        for row in {plan.keys[name][row]: row for row in plan.missing.get(name, [])}.values():
            names[row].append(name)
    utterances = plan.corpus.utterances
    rows = sorted(names, key=lambda row: (str(utterances[row].media), utterances[row].start))
    return [(plan.clips[row], tuple(names[row])) for row in rows]


def _cost(clip: Clip, features: Iterable[Feature]) -> float:
    return min(max(clip.seconds, 1), MAX_SECONDS) * sum(f.extractor.cost for f in features)
