"""A run's jobs as files, for a scheduler to start in other processes and on other machines.

The folder is new in every run, so no receipt from an earlier one can pass for finished work.
"""

import gc
import os
import pickle
import resource
import sys
import time
import traceback
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from affectmake.errors import UserError
from affectmake.extraction import stopwatch
from affectmake.files import read_json, write_json
from affectmake.hardware import tune_process
from affectmake.pipeline.jobs import Job
from affectmake.pipeline.progress import Reporter
from affectmake.registry import load_plugin


def job_file(folder: Path, job: Job, suffix: str) -> Path:
    return folder / job.rule / f"{job.name}.{suffix}"


def write_outline(folder: Path, jobs: Sequence[Job]) -> Path:
    outline = {
        f"{job.rule}/{job.name}": {
            "after": [str(job_file(folder, earlier, "done")) for earlier in job.after],
            "threads": job.threads,
            "gpu": int(job.uses_gpu),
            "priority": round(job.cost),  # the longest first, so that the workers end together
        }
        for job in jobs
    }
    write_json(folder / "outline.json", outline)
    read_outline.cache_clear()
    return folder / "outline.json"


@cache
def read_outline(folder: Path) -> dict[str, Any]:
    return read_json(folder / "outline.json")


def freeze(folder: Path, job: Job, plugins: Sequence[Path]) -> None:
    path = job_file(folder, job, "job")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        pickle.dump(plugins, file)
        pickle.dump(replace(job, after=[]), file)


def run_frozen(receipt: Path, log: Path) -> None:
    """Run the job that `receipt` stands for. A failure leaves its message for the main process."""
    started = time.monotonic()
    tune_process()
    with log.open("w") as file:  # native libraries write to the descriptors
        os.dup2(file.fileno(), sys.stdout.fileno())
        os.dup2(file.fileno(), sys.stderr.fileno())
    report = Reporter(receipt.with_suffix(".progress"))
    receipt.with_suffix(".error").unlink(missing_ok=True)
    try:
        _thaw(receipt.with_suffix(".job")).run(report)
    except Exception as error:
        traceback.print_exc()
        expected = isinstance(error, UserError | OSError)
        failure = {"expected": expected, "text": str(error) if expected else repr(error)}
        write_json(receipt.with_suffix(".error"), failure)
        sys.exit(1)
    report(1, "")
    seconds = round(time.monotonic() - started, 1)
    stages = {stage: round(spent, 2) for stage, spent in stopwatch.SECONDS.items()}
    write_json(receipt, {"seconds": seconds, "peak_mb": _peak_mb(), "stages": stages})
    gc.freeze()  # or leaving would take a second, to collect what torch's import made


def _thaw(path: Path) -> Job:
    with path.open("rb") as file:
        for plugin in pickle.load(file):
            load_plugin(plugin)
        try:
            return pickle.load(file)
        except ModuleNotFoundError as error:  # a plug-in's module is named after its content
            raise UserError("a plug-in changed during the run. Run it again.") from error


def _peak_mb() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit // 10**6
