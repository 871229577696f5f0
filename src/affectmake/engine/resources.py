"""What jobs ask a scheduler for, and the disk that a run needs. docs/clusters.md has the basis."""

import math
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from affectmake.corpus.clip import MAX_SECONDS
from affectmake.engine.jobs import ExtractJob, Job, MergeJob, Shard, TrainJob, TranscribeJob
from affectmake.extractors.recipes import FACE_TRACK, Feature
from affectmake.models.trial import Trial
from affectmake.planning.plan import Plan
from affectmake.settings import Cluster
from affectmake.util.files import size_text
from affectmake.util.gpus import find_gpus

# Over what was measured. Each retry adds as much again.
MORE_MEMORY, MORE_TIME = 1.3, 3
# For imports from a busy network file system.
START_MINUTES = 10
# A guess, until it is measured.
GPU_SPEEDUP = 10
PLAIN_MB, TORCH_MB, GPU_MB = 1000, 2200, 3000
# On the GPU, by estimate: CUDA's context with a batch's activations, and a usual worker in all.
ON_GPU_MB, WORKER_GPU_MB = 2500, 4000
# As multiples of the weights' files there. Fine-tuning adds gradients, moments and activations.
RUNNING_ON_GPU, TUNING_ON_GPU = 1.5, 14
# As multiples of the weights' files: to run a network, and to fine-tune it.
RUNNING, TUNING = 2.5, 8
# Seconds on one core for an utterance and an epoch, with a text encoder and without.
TUNING_SECONDS, TRAINING_SECONDS = 0.2, 0.1
ENCODER_BYTES, NETWORK_BYTES = 500e6, 30e6


def request(job: Job, cluster: Cluster) -> dict[str, Any]:
    """For the first attempt."""
    _, seconds = _estimate(job)
    speed = GPU_SPEEDUP if job.uses_gpu else math.sqrt(job.threads)
    return {
        "mem_mb": memory_mb(job),
        "runtime": math.ceil(START_MINUTES + MORE_TIME * seconds / speed / 60),
        "max_runtime": cluster.max_minutes,
        "gpu": int(job.uses_gpu),
        "slurm_partition": (job.uses_gpu and cluster.gpu_partition) or cluster.partition,
        "slurm_account": cluster.account,
    }


def memory_mb(job: Job) -> int:
    megabytes, _ = _estimate(job)
    if job.uses_gpu:
        megabytes += GPU_MB
    return round(MORE_MEMORY * megabytes * len(job.parts()))


def gpu_megabytes(job: Job) -> float:
    """What each of its processes reserves of a GPU's memory."""
    match job:
        case TranscribeJob():
            return ON_GPU_MB + RUNNING_ON_GPU * _weights_mb(job, job.features)
        case ExtractJob():
            weights = max(_weights_mb(job, shard.features) for shard in job.shards)
            return ON_GPU_MB + RUNNING_ON_GPU * weights
        case TrainJob():
            encoders = [trial.encoder.name for trial in job.trials if trial.encoder]
            return ON_GPU_MB + TUNING_ON_GPU * _weights_mb(job, encoders)
    return 0


def _estimate(job: Job) -> tuple[float, float]:
    """Peak megabytes, and seconds on one core."""
    match job:
        case TranscribeJob():
            return TORCH_MB + RUNNING * _weights_mb(job, job.features), job.cost
        case ExtractJob():
            return max(_shard_mb(job, shard) for shard in job.shards), job.cost
        case MergeJob():
            return PLAIN_MB + len(job.keys) / 1000, len(job.keys) / 100
        case TrainJob():
            megabytes, seconds = zip(*(_training(job, trial) for trial in job.trials), strict=True)
            share = job.cost / sum(trial.cost for trial in job.trials)  # below 1 if it only tests
            return max(megabytes), share * sum(seconds)
    return PLAIN_MB, 0


def _shard_mb(job: Job, shard: Shard) -> float:
    """The pictures of an utterance's faces are held together, at up to 1 MB each."""
    frames = 0.0
    if track := shard.features.get(FACE_TRACK):
        longest = min(max(clip.seconds for clip, _ in shard.clips), MAX_SECONDS)
        frames = longest * track.recipe["settings"]["fps"]
    extractors = [feature.extractor for feature in shard.features.values()]
    has_torch = any(e.is_network or "torch" in e.imports for e in extractors)
    return (
        (TORCH_MB if has_torch else PLAIN_MB) + RUNNING * _weights_mb(job, shard.features) + frames
    )


def _training(job: Job, trial: Trial) -> tuple[float, float]:
    utterances = len(trial.fold.examples)
    if not trial.model.is_iterative:
        return PLAIN_MB + utterances / 25, utterances * len(trial.features) / 100
    encoder = _weights_mb(job, [trial.encoder.name] if trial.encoder else [])
    each = TUNING_SECONDS if trial.encoder else TRAINING_SECONDS
    return TORCH_MB + TUNING * encoder + utterances / 25, each * trial.cost


def _weights_mb(job: Job, names: Iterable[str]) -> float:
    files = (file for name in names if name in job.weights for file in job.weights[name].files())
    return sum(file.stat().st_size for file in files) / 1e6


def gpu_lines(plan: Plan) -> Iterator[str]:
    """One for each GPU of this machine that torch cannot use."""
    if plan.setup.settings.device != "cpu" and not plan.setup.on_cluster:
        for gpu in find_gpus():
            if gpu.fault:
                yield f"WARNING: torch cannot use GPU {gpu.number}: {gpu.fault}"


def disk_lines(plan: Plan) -> Iterator[str]:
    """One for each disk that the run writes to."""
    features, store, out = plan.features, plan.setup.store, plan.output.root
    stored = sum(_bytes(plan, features[name], rows) for name, rows in plan.missing.items())
    merged = sum(_bytes(plan, features[name], range(len(plan.ids))) for name in plan.unmerged)
    models = [
        ENCODER_BYTES if trial.encoder else NETWORK_BYTES
        for trial in plan.untrained
        if trial.encoder or trial.model.is_iterative
    ]
    # While it trains, a model keeps its optimiser's state and its best epoch, and replaces them.
    stored += sum(models) + 8 * max(models, default=0)
    disks: dict[int, list[tuple[Path, float]]] = defaultdict(list)
    for folder, size in ((out, merged), (store, stored)):
        existing = next(path for path in (folder, *folder.parents) if path.exists())
        disks[existing.stat().st_dev].append((existing, size))
    for writes in disks.values():
        folder = writes[0][0]
        needed, free = sum(size for _, size in writes), shutil.disk_usage(folder).free
        line = f"about {size_text(needed)} of disk space at {folder}, of {size_text(free)} free"
        yield f"It needs {line}." if needed < free else f"WARNING: it needs {line}."


def _bytes(plan: Plan, feature: Feature, rows: Iterable[int]) -> float:
    seconds = sum(min(plan.clips[row].seconds, MAX_SECONDS) for row in rows)
    rate = plan.setup.settings.video.fps if feature.extractor.modality == "face" else 1
    return 4 * feature.extractor.density * rate * seconds
