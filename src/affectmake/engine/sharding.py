"""How the work that a plan lacks is shared out among jobs."""

import math
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import accumulate

from affectmake.corpus.clip import Clip
from affectmake.engine.behaviour import signal_shards
from affectmake.engine.jobs import ExtractJob, FindSpeechJob, Shard, TrainJob, TranscribeJob
from affectmake.engine.resources import GPU_SPEEDUP, WORKER_GPU_MB, memory_mb
from affectmake.extractors.recipes import FACE_TRACK, Feature
from affectmake.models.trial import Trial
from affectmake.planning.plan import Plan
from affectmake.segmentation.cache import SPEAKERS, TRANSCRIPT, WINDOW_SECONDS, blocks_of
from affectmake.segmentation.speakers import speech_features
from affectmake.util.gpus import usable_gpus
from affectmake.util.hardware import usable_memory

# Each worker holds its own copy of the networks. One for each core beats fewer with more threads.
WORKER_BYTES = 4.5e9
# They decode and follow faces, so that the GPU always has work.
MOST_WORKERS_PER_GPU = 16
MOST_THREADS = 16
# Less work than this, in seconds, does not repay loading its networks once more.
LEAST_COST = 5.0
QUICK_FITS = 4
# For a cluster's jobs that train, or that feed a GPU from one process.
CLUSTER_THREADS = 4


def train_jobs(plan: Plan, cores: int) -> Iterator[TrainJob]:
    """The quick fits share a few, since a process takes longer to start."""
    setup = plan.setup
    distinct = list({trial.folder(setup.store): trial for trial in plan.untrained}.values())
    quick = [trial for trial in distinct if not trial.model.is_iterative]
    seconds = sum(len(trial.fold.examples) * len(trial.features) for trial in quick) / 1000
    workers = min(_workers(plan, cores, False, seconds), math.ceil(len(quick) / QUICK_FITS))
    groups = [quick[n::workers] for n in range(workers)]
    threads = CLUSTER_THREADS if setup.on_cluster else _share_of(cores, setup.gpus or 1)
    side_by_side = len(distinct) if setup.on_cluster else max(cores // threads, 1)
    groups += _by_experiment([t for t in distinct if t.model.is_iterative], side_by_side)
    usable_mb = usable_memory() / 1e6
    for number, trials in enumerate(groups, start=1):
        is_network = trials[0].model.is_iterative
        on_gpu = is_network and setup.gpus > 0
        job = TrainJob(
            name=f"{trials[0].experiment if is_network else 'baselines'}-{number}",
            threads=threads if is_network else 1,
            cost=sum(trial.cost for trial in trials),
            weights=plan.weights,
            trials=trials,
            store=setup.store,
            feature_files={n: plan.output.feature(n) for trial in trials for n in trial.features},
            device=_device(plan, on_gpu),
        )
        if not setup.on_cluster:
            # The scheduler counts only cores, so a job takes as large a share of them as of memory.
            for_memory = math.ceil(cores * memory_mb(job) / usable_mb)
            job.threads = max(job.threads, min(for_memory, cores))
        yield job


def _by_experiment(trials: list[Trial], jobs: int) -> Iterator[list[Trial]]:
    """Seeds and folds that would wait for each other anyway share a process, and its imports."""
    experiments: dict[str, list[Trial]] = defaultdict(list)
    for trial in trials:
        experiments[trial.experiment].append(trial)
    for group in experiments.values():
        yield from (group[n::jobs] for n in range(min(jobs, len(group))))


def transcribe_jobs(plan: Plan, cores: int) -> Iterator[TranscribeJob]:
    features = plan.reading.features
    on_gpu = TRANSCRIPT in features and plan.setup.gpus > 0
    rate = sum(feature.extractor.cost for feature in features.values())
    # Whisper takes about as long over one word as over 15 s.
    pending = sorted(plan.reading.pending, key=lambda clip: _reading_order(clip, "audio"))
    lengths = [(max(clip.seconds, 15), clip) for clip in pending]
    workers = _workers(plan, cores, on_gpu, rate * sum(seconds for seconds, _ in lengths))
    # A long recording is shared among jobs.
    longest = max(sum(seconds for seconds, _ in lengths) / (4 * workers), WINDOW_SECONDS)
    clips, costs = [], []
    for seconds, clip in lengths:
        shares = math.ceil(seconds / longest) if TRANSCRIPT in features else 1
        clips += [(clip, index, shares) for index in range(shares)]
        costs += [rate * seconds / shares] * shares
    shards = _balance(costs, [0] * workers).values()
    unattributed = set(map(id, plan.reading.unattributed))
    for number, shard in enumerate(shards, start=1):
        parts = [clips[index] for index in shard]
        yield TranscribeJob(
            name=str(number),
            threads=_threads(plan, cores, len(shards), on_gpu),
            cost=sum(costs[index] for index in shard),
            weights=plan.weights,
            features=features,
            clips=parts,
            unattributed=[c for c, index, _ in parts if not index and id(c) in unattributed],
            store=plan.setup.store,
            device=_device(plan, on_gpu),
        )


def find_speech_jobs(plan: Plan, cores: int, later: list[TranscribeJob]) -> Iterator[FindSpeechJob]:
    """For the recordings that several of the later jobs share."""
    features = {n: f for n, f in plan.reading.features.items() if n not in (TRANSCRIPT, SPEAKERS)}
    jobs = Counter(key for job in later for key in {id(clip) for clip, _, _ in job.clips})
    unattributed = set(map(id, plan.reading.unattributed))
    blocks = []
    for clip in plan.reading.pending:
        if jobs[id(clip)] > 1:
            names = speech_features(clip, id(clip) in unattributed)
            blocks += [(block, names) for block in blocks_of(clip)]
    if not blocks:
        return
    whole = Shard(features, blocks)
    shards = _balance(whole.costs, [0] * _workers(plan, cores, False, whole.cost)).values()
    for number, indices in enumerate(shards, start=1):
        shard = Shard(features, [blocks[index] for index in indices])
        threads = _threads(plan, cores, len(shards), on_gpu=False)
        yield FindSpeechJob(
            name=str(number),
            threads=threads,
            cost=shard.cost,
            shards=[shard],
            store=plan.setup.store,
        )


def _workers(plan: Plan, cores: int, on_gpu: bool, cost: float, share: float = 1) -> int:
    """For work of this cost, which on a cluster may have this share of the jobs."""
    settings = plan.setup.settings
    if plan.setup.on_cluster:
        each = 60 * settings.cluster.job_minutes * (GPU_SPEEDUP if on_gpu else 1)
        return max(min(math.ceil(cost / each), int(share * settings.cluster.max_jobs)), 1)
    most = min(cores, _gpu_workers(plan.setup.gpus)) if on_gpu else cores
    return settings.workers or max(min(most, int(usable_memory() / WORKER_BYTES)), 1)


def _gpu_workers(gpus: int) -> int:
    """As many as the memory of the emptiest GPUs holds."""
    free = sorted((gpu.free_mb for gpu in usable_gpus()), reverse=True)[:gpus]
    fitting = (min(int(megabytes / WORKER_GPU_MB), MOST_WORKERS_PER_GPU) for megabytes in free)
    return max(sum(fitting), gpus)


def _threads(plan: Plan, cores: int, jobs: int, on_gpu: bool, kind: str = "audio") -> int:
    if plan.setup.on_cluster:
        most = plan.setup.settings.cluster.gpu_cores if on_gpu else 1
        return most if kind == "face" else min(most, CLUSTER_THREADS)
    return _share_of(cores, jobs)


def _share_of(cores: int, jobs: int) -> int:
    return min(max(cores // jobs, 1), MOST_THREADS)


def _device(plan: Plan, on_gpu: bool) -> str:
    """A job that asked for no GPU leaves its node's alone."""
    return plan.setup.settings.device if on_gpu else "cpu"


def _reading_order(clip: Clip, kind: str) -> tuple[str, float]:
    file = clip.file_for(kind)
    return str(file and file.path), clip.start


def _balance(costs: list[float], loads: list[float]) -> dict[int, list[int]]:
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


def extract_jobs(plan: Plan, cores: int, groups: list[Shard] | None = None) -> Iterator[ExtractJob]:
    """One for each worker and kind of input, since a process takes seconds to import libraries."""
    workers = _extraction_workers(plan, cores, _feature_groups(plan) if groups is None else groups)
    jobs: dict[tuple[str, int], list[Shard]] = defaultdict(list)
    for worker, (_, shards) in enumerate(workers):
        for shard in shards:
            jobs[shard.kind, worker].append(shard)
    numbers: Counter[str] = Counter()
    for (kind, worker), shards in jobs.items():
        numbers[kind] += 1
        on_gpu, on_cluster = workers[worker][0], plan.setup.on_cluster
        threads = _threads(plan, cores, len(workers), on_gpu, kind)
        if len(jobs) > len(workers):  # memory holds no more at once than there are workers
            threads = max(threads, cores // (len(workers) + 1) + 1)
        yield ExtractJob(
            rule=f"extract_{kind}",
            name=str(numbers[kind]),
            threads=threads,
            # One process decodes and follows faces far more slowly than a GPU reads them.
            processes=threads if on_cluster and kind == "face" else 1,
            cost=sum(shard.cost for shard in shards),
            weights=plan.weights,
            shards=shards,
            store=plan.setup.store,
            device=_device(plan, on_gpu),
            is_remote=on_cluster,
        )


def _extraction_workers(
    plan: Plan, cores: int, groups: list[Shard]
) -> list[tuple[bool, list[Shard]]]:
    """Whether each uses a GPU, and its work.

    On a cluster each group of features has workers of its own, which ask for what it needs.
    """
    pools: dict[tuple[bool, int], list[list[Shard]]] = {}
    groups = sorted(groups, key=lambda group: group.cost)
    total = sum(group.cost for group in groups)
    for number, group in enumerate(groups):
        is_network = any(group.features[name].extractor.is_network for name in group.computed)
        on_gpu = is_network and plan.setup.gpus > 0
        workers = _workers(plan, cores, on_gpu, group.cost, group.cost / total)
        key = on_gpu, number if plan.setup.on_cluster else 0
        pool = pools.setdefault(key, [[] for _ in range(workers)])
        loads = [sum(shard.cost for shard in shards) for shards in pool]
        for worker, indices in _balance(group.costs, loads).items():
            pool[worker].append(Shard(group.features, [group.clips[index] for index in indices]))
    return [(on_gpu, shards) for (on_gpu, _), pool in pools.items() for shards in pool if shards]


def _feature_groups(plan: Plan) -> list[Shard]:
    """All that is missing. Features go together where they share the decoding and the hardware."""
    groups: dict[tuple[str, bool], dict[str, Feature]] = defaultdict(dict)
    for name, feature in plan.features.items():
        if (name in plan.missing or name == FACE_TRACK) and name not in plan.behaviour.studies:
            kind = feature.extractor.kind
            groups[kind, kind == "audio" and feature.extractor.is_network][name] = feature
    missing = {n: {plan.keys[n][row]: row for row in rows} for n, rows in plan.missing.items()}
    shards = (shard_of(plan, features, missing) for features in groups.values())
    return [*(shard for shard in shards if shard.clips), *signal_shards(plan)]


def shard_of(
    plan: Plan, features: dict[str, Feature], missing: Mapping[str, Mapping[str, int]]
) -> Shard:
    """By recording and time. `missing` has a row for each key, which is thus computed once."""
    names: dict[int, list[str]] = defaultdict(list)
    for name in features:
        for row in missing.get(name, {}).values():
            names[row].append(name)
    kind = next(iter(features.values())).extractor.kind
    rows = sorted(names, key=lambda row: _reading_order(plan.clips[row], kind))
    return Shard(features, [(plan.clips[row], tuple(names[row])) for row in rows])
