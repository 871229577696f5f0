"""What the benchmarks share: a sample of clips, timing a process, and comparing values."""

import argparse
import os
import random
import resource
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from affectmake.corpus import read_corpus
from affectmake.media.recordings import survey
from affectmake.store.feature_file import FeatureFile

# The face tracker, the int8 ranges and the speed were tuned on these CMU-MOSI videos.
TUNED_ON = ("0h-zjBukYpk", "5W7Z1C_fDaE", "6_0THN4chvY", "8qrpnFRGt2A")
# As it was before any `import feat`, which would hold every process after it to one thread.
_ENVIRONMENT = dict(os.environ)


def splits_parser(description):
    """For the benchmarks that build new recordings from the clips of some splits."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--splits", default="valid,test")
    return parser


def clips_of_splits(args):
    utterances = read_corpus(args.corpus.resolve()).utterances
    return [u for u in utterances if u.split in args.splits.split(",")]


def add_sample(parser, clips):
    parser.add_argument("--clips", type=int, default=clips)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tuning", action="store_true", help="sample the videos tuned on")


def sample(args):
    utterances = read_corpus(args.corpus.resolve()).utterances
    allowed = [u for u in utterances if (u.video in TUNED_ON) == args.tuning]
    clips = random.Random(args.seed).sample(allowed, min(args.clips, len(allowed)))
    seconds = sum(r.seconds for r in survey([clip.media for clip in clips], None).values())
    print(f"{len(clips)} clips, {seconds:.0f} s of video", flush=True)
    return clips


class Cost(NamedTuple):
    seconds: float
    peak_mb: int  # the sum of the resident sizes of the process and all its children
    cpu_seconds: float  # of all these too
    real_mb: int  # like `peak_mb`, with each page that they share counted once

    @property
    def memory(self):
        return f"{self.real_mb} MB ({self.peak_mb} summed)"


def timed(*arguments, cwd=None, python=sys.executable):
    with tempfile.TemporaryFile() as log:
        started, sizes, over = time.perf_counter(), [(0, 0)], threading.Event()
        command, before = [python, *map(str, arguments)], _cpu_of_children()
        process = subprocess.Popen(
            command, cwd=cwd, env=_ENVIRONMENT, stdout=subprocess.DEVNULL, stderr=log
        )
        threading.Thread(target=_watch, args=(psutil.Process(process.pid), sizes, over)).start()
        status = process.wait()
        seconds = time.perf_counter() - started
        over.set()
        if status:
            log.seek(0)
            sys.exit(log.read().decode())
    summed, real = np.max(sizes, axis=0) // 10**6
    return Cost(seconds, int(summed), _cpu_of_children() - before, int(real))


def _cpu_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _watch(process, sizes, over):
    while not over.wait(0.25):
        with suppress(psutil.Error):
            family, real = [process, *process.children(True)], 0
            if len(sizes) % 16 == 1:  # it is slow to read
                real = sum(p.memory_full_info().pss for p in family)
            sizes.append((sum(p.memory_info().rss for p in family), real))


def stages_of(jobs):
    """The seconds of these jobs of a run.json, summed by stage."""
    stages = Counter()
    for job in jobs:
        stages.update(job["stages"] | {"other": job["seconds"] - sum(job["stages"].values())})
    return listed(stages)


def listed(stages):
    return ", ".join(f"{stage} {seconds:.1f}" for stage, seconds in Counter(stages).most_common())


def values_of(out, name):
    """Each utterance's rows, by its id."""
    with FeatureFile(out / "features" / f"{name}.h5") as file:
        return {id_: file.rows(index).values for index, id_ in enumerate(file.ids)}


def word_times(out):
    """The start and end of each aligned word, by its utterance's id."""
    with FeatureFile(out / "features" / "words.h5") as file:
        times = {id_: file.times(index) for index, id_ in enumerate(file.ids)}
    return {id_: spans[np.isfinite(spans[:, 0])] for id_, spans in times.items()}


def agreement(ours, reference):
    """Over the rows that both have. The mean row is subtracted first, since all faces are alike."""
    a, b = (np.vstack(side).astype(float) for side in (ours, reference))
    both = a.any(axis=1) & b.any(axis=1)
    a, b = a[both], b[both]
    error = np.linalg.norm(a - b) / np.linalg.norm(b)
    a, b = a - b.mean(axis=0), b - b.mean(axis=0)
    if a.shape[1] == 1:  # the cosine of single numbers is only their sign
        a, b = a.T, b.T
    cosine = np.mean((a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1))
    return f"{both.sum()} of {len(both)} rows, relative error {error:.1e}, cosine {cosine:.4f}"
