"""The jobs of a plan. Each holds all it needs, so a corpus edited meanwhile cannot reach it."""

import gc
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import accumulate
from pathlib import Path
from typing import ClassVar

from affectmake.corpus.clip import MAX_SECONDS, Clip
from affectmake.extractors.base import TORCH, TRANSFORMERS, Loaded, imports_of
from affectmake.extractors.recipes import Feature, code_of
from affectmake.models.trial import Trial, train
from affectmake.nn.placement import on_device
from affectmake.results.extra_table import ExtraTable
from affectmake.results.output import LOGS, UTTERANCES, Output
from affectmake.results.publish import ResultTables, publish
from affectmake.results.report.page import Page
from affectmake.results.search import Point
from affectmake.runners.cache import FeatureCache
from affectmake.segmentation.cache import (
    LEVELS,
    SPEAKERS,
    TRANSCRIPT,
    VOICEPRINTS,
    SegmentationCache,
)
from affectmake.segmentation.speakers import Speakers, speech_features
from affectmake.util.errors import UserError
from affectmake.util.gpus import Gpu
from affectmake.util.hardware import fast_formats
from affectmake.weights import Weights

Report = Callable[[float, str], None]


@dataclass(kw_only=True)
class Job:
    """A plain one has no work. It stands in the DAG for results that the cache already has."""

    phase: ClassVar[str] = ""  # the title of its progress, if that is shown
    rule: str
    name: str = ""
    after: list[Job] = field(default_factory=list)
    # The files that it writes in the output folder. Most jobs write to the store instead.
    outputs: Sequence[str] = ()
    is_needed: bool = True
    threads: int = 1
    device: str = "cpu"
    # What it reserves of a GPU's memory, and the GPUs that planning found where it will run.
    gpu_mb: float = 0
    gpus: Sequence[Gpu] = ()
    cost: float = 1.0
    weights: dict[str, Weights] = field(default_factory=dict)
    # Where a program keeps its extractors from one job to the next.
    loaded: Loaded | None = None

    @property
    def title(self) -> str:
        return f"{self.rule}-{self.name}" if self.name else self.rule

    @property
    def logs(self) -> tuple[str, str]:
        """Its log and its benchmark, within the output folder."""
        return f"{LOGS}/{self.title}.log", f"{LOGS}/{self.title}.benchmark.tsv"

    @property
    def uses_gpu(self) -> bool:
        return self.device != "cpu"

    @property
    def imports(self) -> list[str]:
        """Slow ones that it may share with other jobs."""
        return []

    def parts(self) -> list[Job]:
        """What its processes do side by side."""
        return [self]

    def execute(self, report: Report) -> str:
        """Run it, and give the device that did the work."""
        with on_device(self.device, self.gpu_mb, self.gpus) as device:
            replace(self, device=device).run(report)
        return device

    def run(self, report: Report) -> None:
        pass


@dataclass(kw_only=True)
class TranscribeJob(Job):
    phase = "Transcribing"
    rule: str = "transcribe"
    features: dict[str, Feature]
    # Each with the share of its windows to transcribe: which one, and of how many.
    clips: list[tuple[Clip, int, int]]
    store: Path
    # The recordings whose speakers it tells apart.
    unattributed: list[Clip]

    @property
    def imports(self) -> list[str]:
        return imports_of(feature.extractor for feature in self.features.values())

    def run(self, report: Report) -> None:
        done, total = 0.0, sum(feature.extractor.cost for feature in self.features.values())
        for name, feature in self.features.items():
            share = feature.extractor.cost / total
            if name == SPEAKERS:
                self._attribute()
            else:
                parts = {feature.key(part): (part, (name,)) for part in self._parts(name)}
                shard = Shard({name: feature}, list(parts.values()))
                ExtractJob(
                    rule=self.rule,
                    cost=shard.cost,
                    weights=self.weights,
                    shards=[shard],
                    store=self.store,
                    device=self.device,
                    loaded=self.loaded,
                ).run(partial(_report_step, report, done, share))
            done += share

    def _parts(self, name: str) -> Iterator[Clip]:
        with SegmentationCache(self.store, self.features) as cache:
            if name in (VOICEPRINTS, LEVELS):
                for clip in self.unattributed:
                    if name in speech_features(clip, for_speakers=True):
                        yield from cache.parts(name, clip) or []
                return
            for clip, index, shares in self.clips:
                parts = cache.parts(name, clip) or []
                first, stop = (n * len(parts) // shares for n in (index, index + 1))
                yield from parts[first:stop] if name == TRANSCRIPT else parts

    def _attribute(self) -> None:
        speakers = Speakers(self.features[SPEAKERS].settings)
        with SegmentationCache(self.store, self.features) as cache:
            for clip in self.unattributed:
                if not cache.has(SPEAKERS, clip):
                    cache.put(SPEAKERS, clip, speakers.attribute(clip, cache))


def _report_step(report: Report, before: float, share: float, done: float, note: str) -> None:
    report(before + share * done, note)


@dataclass(kw_only=True)
class TranscribedJob(Job):
    """Marks the point at which the rest of the run can be planned."""

    rule: str = "transcribed"
    features: dict[str, Feature]
    store: Path

    def run(self, report: Report) -> None:
        for feature in self.features.values():
            FeatureCache(self.store, feature).save_index()


@dataclass(kw_only=True)
class SegmentJob(Job):
    rule: str = "segment"
    output: Output
    table: bytes

    def run(self, report: Report) -> None:
        self.output.write({UTTERANCES: self.table})


@dataclass(frozen=True)
class Shard:
    """Features that share a decoder, and clips with those of them that they lack."""

    features: dict[str, Feature]
    clips: list[tuple[Clip, tuple[str, ...]]]

    @cached_property
    def costs(self) -> list[float]:
        return [cost_of(clip, map(self.features.__getitem__, names)) for clip, names in self.clips]

    @property
    def cost(self) -> float:
        return sum(self.costs)

    @property
    def kind(self) -> str:
        return next(iter(self.features.values())).extractor.kind

    @cached_property
    def computed(self) -> set[str]:
        return {name for _, names in self.clips for name in names}

    def part(self, index: int, parts: int) -> Shard:
        """One of so many runs of neighbouring clips, of about equal cost."""
        total, first = self.cost, accumulate(self.costs, initial=0.0)
        pairs = zip(self.clips, first, strict=False)
        return Shard(self.features, [c for c, at in pairs if int(at / total * parts) == index])


@dataclass(kw_only=True)
class ExtractJob(Job):
    phase = "Extracting features"
    shards: list[Shard]
    store: Path
    is_remote: bool = False
    processes: int = 1

    @property
    def imports(self) -> list[str]:
        return imports_of(s.features[name].extractor for s in self.shards for name in s.computed)

    def parts(self) -> list[Job]:
        if self.processes == 1:
            return [self]
        parts: list[Job] = []
        for index in range(self.processes):
            shards = [shard.part(index, self.processes) for shard in self.shards]
            if cost := sum(shard.cost for shard in shards):
                parts.append(replace(self, shards=shards, cost=cost, processes=1))
        return parts

    def run(self, report: Report) -> None:
        from affectmake.runners.job import extract
        from affectmake.runners.work import Task

        features = {name: f for shard in self.shards for name, f in shard.features.items()}
        for name, feature in features.items():
            if not code_of(feature.extractor).items() <= feature.recipe.items():
                raise UserError(f"the code or libraries of {name} differ from the planning run's")
            numbers = feature.numbers.partition("-")[0]
            if self.is_remote and numbers not in ("float32", *fast_formats(self.uses_gpu)):
                raise UserError(
                    f"this node has no {numbers}, which `precision: fast` chose on the machine "
                    "that planned the run. Start it on a node like this one, or use `exact`."
                )
        done = 0.0

        def on_done(task: Task, name: str) -> None:
            nonlocal done
            done += cost_of(task.clip, [features[name]])
            report(done / self.cost, "")

        for shard in self.shards:
            tasks = [Task(clip, names) for clip, names in shard.clips]
            loaded = {} if self.loaded is None else self.loaded
            with self._within_reservation(shard):
                extract(
                    shard.features, self.weights, tasks, self.store, self.device, on_done, loaded
                )

    def _within_reservation(self, shard: Shard) -> AbstractContextManager:
        """Faces are all of one size. A long sound may truly need more than was reserved."""
        if not (self.uses_gpu and shard.kind == "face"):
            return nullcontext()
        from affectmake.nn.device import capped

        return capped(self.device, self.gpu_mb)


@dataclass(kw_only=True)
class FindSpeechJob(ExtractJob):
    """In recordings that several jobs will transcribe, each of which would do it otherwise."""

    phase = "Finding speech"
    rule: str = "find_speech"


@dataclass(kw_only=True)
class MergeJob(Job):
    rule: str = "merge_feature"
    feature: Feature
    keys: dict[str, str]  # by utterance
    attributes: dict[str, str]
    store: Path
    path: Path

    def run(self, report: Report) -> None:
        with FeatureCache(self.store, self.feature) as cache:
            cache.save_index()
            if not all(key in cache for key in self.keys.values()):
                raise UserError(f"{self.store} lost entries during the run. Run it again.")
            cache.merge(self.path, self.keys, self.attributes, "drop_faceless" in self.attributes)


@dataclass(kw_only=True)
class TrainJob(Job):
    phase = "Training"
    rule: str = "train"
    trials: list[Trial]
    store: Path
    feature_files: dict[str, Path]

    @property
    def imports(self) -> list[str]:
        if any(trial.encoder for trial in self.trials):
            return list(TRANSFORMERS)
        return list(TORCH) if any(trial.model.is_iterative for trial in self.trials) else []

    def run(self, report: Report) -> None:
        for number, trial in enumerate(self.trials):
            if number and trial.encoder:
                gc.collect()  # or the last network may still hold its gigabytes
            encoder = self.weights[trial.encoder.name] if trial.encoder else None
            step = partial(_report_step, report, number / len(self.trials), 1 / len(self.trials))
            train(trial, self.feature_files, encoder, self.store, self.device, step)


@dataclass(kw_only=True)
class SearchJob(Job):
    rule: str = "search"
    tables: ResultTables
    table: ExtraTable

    def run(self, report: Report) -> None:
        self.table.write(Point._fields, self.tables.search.points)


@dataclass(kw_only=True)
class TablesJob(Job):
    tables: ResultTables

    def run(self, report: Report) -> None:
        publish(self.tables)


@dataclass(kw_only=True)
class ReportJob(Job):
    rule: str = "report"
    page: Page

    @property
    def imports(self) -> list[str]:
        return ["jinja2", "matplotlib.figure"]

    def run(self, report: Report) -> None:
        self.page.write()


def cost_of(clip: Clip, features: Iterable[Feature]) -> float:
    return min(max(clip.seconds, 1), MAX_SECONDS) * sum(f.extractor.cost for f in features)
