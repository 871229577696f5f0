"""Which jobs a plan needs, and how its work is shared out among them."""

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import accumulate

from affectmake.hardware import usable_memory
from affectmake.pipeline.jobs import (
    ExtractJob,
    Job,
    MergeJob,
    PublishJob,
    SegmentedJob,
    SegmentJob,
    Share,
    TrainJob,
)
from affectmake.pipeline.plan import Plan
from affectmake.pipeline.publish import Publication, features_digest
from affectmake.segmentation.archive import TRANSCRIPT, WINDOW_SECONDS
from affectmake.store.recipes import FACE_TRACK, Clip, Feature

# Each worker holds its own copy of the networks. One for each core beats fewer with more threads.
WORKER_BYTES = 3.5e9
# They decode and follow faces, so that the GPU always has work.
WORKERS_PER_GPU = 4
MOST_THREADS = 16
# Less work than this, in seconds, does not repay loading its networks once more.
LEAST_COST = 5.0


def make_jobs(plan: Plan, publication: Publication, cores: int) -> list[Job]:
    """Only the jobs that are needed, the last of which waits for all. None if all is in place."""
    store, output = plan.setup.store, plan.output
    if plan.reading.unheard:
        hearing: list[Job] = list(_segment_jobs(plan, cores))
        return [*hearing, SegmentedJob(name="all", after=hearing)]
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
                threads=_threads(cores, plan.setup.gpus or 1) if trial.model.is_iterative else 1,
                uses_gpu=trial.model.is_iterative and plan.setup.gpus > 0,
                cost=trial.cost,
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


def _segment_jobs(plan: Plan, cores: int) -> Iterator[SegmentJob]:
    features = plan.reading.features
    on_gpu = TRANSCRIPT in features and plan.setup.gpus > 0
    workers = _workers(plan, cores, on_gpu)
    rate = sum(feature.extractor.cost for feature in features.values())
    # Whisper takes about as long over one word as over 15 s.
    unheard = sorted(plan.reading.unheard, key=lambda clip: _reading_order(clip, "audio"))
    lengths = [(max(clip.seconds, 15), clip) for clip in unheard]
    # A long recording is shared among jobs. Each finds all its speech, which costs little.
    longest = max(sum(seconds for seconds, _ in lengths) / (4 * workers), WINDOW_SECONDS)
    clips, costs = [], []
    for seconds, clip in lengths:
        shares = math.ceil(seconds / longest) if TRANSCRIPT in features else 1
        clips += [(clip, index, shares) for index in range(shares)]
        costs += [rate * seconds / shares] * shares
    shards = _shards(costs, [0] * workers).values()
    for number, shard in enumerate(shards, start=1):
        yield SegmentJob(
            name=f"speech-{number}",
            threads=_threads(cores, len(shards)),
            uses_gpu=on_gpu,
            cost=sum(costs[index] for index in shard),
            weights=plan.weights,
            features=features,
            clips=[clips[index] for index in shard],
            store=plan.setup.store,
            device=plan.setup.settings.device,
        )


def _workers(plan: Plan, cores: int, on_gpu: bool) -> int:
    most = min(cores, WORKERS_PER_GPU * plan.setup.gpus) if on_gpu else cores
    return plan.setup.settings.workers or max(min(most, int(usable_memory() / WORKER_BYTES)), 1)


def _threads(cores: int, jobs: int) -> int:
    return min(max(cores // jobs, 1), MOST_THREADS)


def _reading_order(clip: Clip, kind: str) -> tuple[str, float]:
    file = clip.file_for(kind)
    return str(file and file.path), clip.start


def _shards(costs: list[float], loads: list[float]) -> dict[int, list[int]]:
    """Runs of neighbouring indices, by worker, that level the loads of the idlest workers."""
    total = sum(costs)
    idlest = sorted(range(len(loads)), key=loads.__getitem__)[: max(int(total / LEAST_COST), 1)]
    while loads[idlest[-1]] > (level := (total + sum(loads[n] for n in idlest)) / len(idlest)):
        idlest.pop()
    ends = list(accumulate(level - loads[n] for n in idlest))[:-1]
    shards: dict[int, list[int]] = defaultdict(list)
    for index, (cost, spent) in enumerate(zip(costs, accumulate(costs), strict=True)):
        shards[idlest[bisect(ends, spent - cost / 2)]].append(index)
    return shards


def _extract_jobs(plan: Plan, cores: int) -> Iterator[ExtractJob]:
    """One for each worker, since a process takes seconds to import its libraries."""
    pools: dict[bool, list[list[Share]]] = {}
    for whole in sorted(_shares(plan), key=lambda share: share.cost):
        names = {name for _, own in whole.clips for name in own}
        is_network = any(whole.features[name].extractor.is_network for name in names)
        on_gpu = is_network and plan.setup.gpus > 0
        pool = pools.setdefault(on_gpu, [[] for _ in range(_workers(plan, cores, on_gpu))])
        loads = [sum(share.cost for share in own) for own in pool]
        for worker, shard in _shards(whole.costs, loads).items():
            pool[worker].append(Share(whole.features, [whole.clips[index] for index in shard]))
    jobs = [(on_gpu, own) for on_gpu, pool in pools.items() for own in pool if own]
    for number, (on_gpu, shares) in enumerate(jobs, start=1):
        yield ExtractJob(
            name=str(number),
            threads=_threads(cores, len(jobs)),
            uses_gpu=on_gpu,
            cost=sum(share.cost for share in shares),
            weights=plan.weights,
            shares=shares,
            store=plan.setup.store,
            device=plan.setup.settings.device,
        )


def _shares(plan: Plan) -> list[Share]:
    """All that is missing. Features go together where they share the decoding and the hardware."""
    groups: dict[tuple[str, bool], dict[str, Feature]] = defaultdict(dict)
    for name, feature in plan.features.items():
        if name in plan.missing or name == FACE_TRACK:
            kind = feature.extractor.kind
            groups[kind, kind == "audio" and feature.extractor.is_network][name] = feature
    shares = (Share(features, _wanted(plan, features)) for features in groups.values())
    return [share for share in shares if share.clips]


def _wanted(plan: Plan, features: Mapping[str, Feature]) -> list[tuple[Clip, tuple[str, ...]]]:
    """Clips with the features they lack, by recording and time. Equal keys are computed once."""
    names: dict[int, list[str]] = defaultdict(list)
    for name in features:
        for row in {plan.keys[name][row]: row for row in plan.missing.get(name, [])}.values():
            names[row].append(name)
    kind = next(iter(features.values())).extractor.kind
    rows = sorted(names, key=lambda row: _reading_order(plan.clips[row], kind))
    return [(plan.clips[row], tuple(names[row])) for row in rows]
