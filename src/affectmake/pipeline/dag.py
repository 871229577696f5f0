"""Which jobs a plan needs, and how its work is shared out among them."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping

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

NETWORKS = "networks"
# Each worker holds its own copy of the networks. One for each core beats fewer with more threads.
WORKER_BYTES = 3.5e9
# They decode and follow faces, so that the GPU always has work.
WORKERS_PER_GPU = 4
MOST_THREADS = 16
# Less work than this, in seconds, does not repay the start-up of one more job.
LEAST_COST = 5.0


def make_jobs(plan: Plan, publication: Publication, cores: int) -> list[Job]:
    """Only the jobs that are needed, the last of which waits for all. None if all is in place."""
    store, output = plan.setup.store, plan.output
    workers = _workers(plan, cores) if plan.reading.unheard or plan.missing else 1
    if plan.reading.unheard:
        hearing: list[Job] = list(_segment_jobs(plan, cores, workers))
        return [*hearing, SegmentedJob(name="all", after=hearing)]
    jobs: list[Job] = list(_extract_jobs(plan, cores, workers))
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


def _segment_jobs(plan: Plan, cores: int, workers: int) -> Iterator[SegmentJob]:
    features = plan.reading.features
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
    shards = _shards(costs, workers)
    for number, shard in enumerate(shards, start=1):
        yield SegmentJob(
            name=f"speech-{number}",
            threads=_threads(cores, len(shards)),
            uses_gpu=TRANSCRIPT in features and plan.setup.gpus > 0,
            cost=sum(costs[index] for index in shard),
            weights=plan.weights,
            features=features,
            clips=[clips[index] for index in shard],
            store=plan.setup.store,
            device=plan.setup.settings.device,
        )


def _workers(plan: Plan, cores: int) -> int:
    most = min(
        cores, int(usable_memory() / WORKER_BYTES), WORKERS_PER_GPU * plan.setup.gpus or cores
    )
    return plan.setup.settings.workers or max(most, 1)


def _threads(cores: int, jobs: int) -> int:
    return min(max(cores // jobs, 1), MOST_THREADS)


def _reading_order(clip: Clip, kind: str) -> tuple[str, float]:
    file = clip.file_for(kind)
    return str(file and file.path), clip.start


def _shards(costs: list[float], workers: int) -> list[list[int]]:
    """Runs of neighbouring indices, of about equal cost."""
    total = sum(costs)
    count = max(min(workers, math.floor(total / LEAST_COST)), 1)
    shards: dict[int, list[int]] = defaultdict(list)
    spent = 0.0
    for index, cost in enumerate(costs):
        shards[int(count * (spent + cost / 2) / total)].append(index)
        spent += cost
    return list(shards.values())


def _extract_jobs(plan: Plan, cores: int, workers: int) -> Iterator[ExtractJob]:
    """A worker's networks share one process, since importing their libraries takes seconds."""
    groups: dict[tuple[bool, str], dict[str, Feature]] = defaultdict(dict)
    for name, feature in plan.features.items():
        if name in plan.missing or name == FACE_TRACK:
            extractor = feature.extractor
            groups[extractor.is_network or extractor.kind == "face", extractor.kind][name] = feature
    shares: dict[tuple[str, int], list[Share]] = defaultdict(list)
    for (is_network, kind), features in groups.items():
        whole, title = Share(features, _wanted(plan, features)), NETWORKS if is_network else kind
        loads = [sum(own.cost for own in shares.get((title, n), [])) for n in range(workers)]
        idlest = sorted(range(workers), key=loads.__getitem__)
        for number, shard in zip(idlest, _shards(whole.costs, workers), strict=False):
            shares[title, number].append(Share(features, [whole.clips[index] for index in shard]))
    for (title, number), own in shares.items():
        yield ExtractJob(
            name=f"{title}-{number + 1}",
            threads=_threads(cores, workers) if title == NETWORKS else 1,
            uses_gpu=title == NETWORKS and plan.setup.gpus > 0,
            cost=sum(share.cost for share in own),
            weights=plan.weights,
            shares=own,
            store=plan.setup.store,
            device=plan.setup.settings.device,
        )


def _wanted(plan: Plan, features: Mapping[str, Feature]) -> list[tuple[Clip, tuple[str, ...]]]:
    """Clips with the features they lack, by recording and time. Equal keys are computed once."""
    names: dict[int, list[str]] = defaultdict(list)
    for name in features:
        for row in {plan.keys[name][row]: row for row in plan.missing.get(name, [])}.values():
            names[row].append(name)
    kind = next(iter(features.values())).extractor.kind
    rows = sorted(names, key=lambda row: _reading_order(plan.clips[row], kind))
    return [(plan.clips[row], tuple(names[row])) for row in rows]
