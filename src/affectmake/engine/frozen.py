"""A run's jobs as files, for a scheduler to start in other processes and on other machines.

The folder is new in every run, so no outcome of an earlier one can pass for finished work.
"""

import os
import pickle
import resource
import select
import signal
import sys
import time
import traceback
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from socket import socket
from typing import Any, NamedTuple

import psutil

from affectmake.engine.forking import STOPS, imports_file
from affectmake.engine.jobs import Job
from affectmake.engine.progress import Reporter
from affectmake.media.guard import guarded
from affectmake.runners import stopwatch
from affectmake.util.errors import EXPECTED, UserError, cause_of
from affectmake.util.files import write_json
from affectmake.util.hardware import set_threads, tune_process
from affectmake.util.registry import load_plugin


class Origin(NamedTuple):
    """What a job has to know of its run."""

    plugins: Sequence[Path]
    # The planning process, where the job runs beside it.
    pid: int | None
    # Seconds between two looks at the run's folder, which hundreds of jobs may share.
    pace: float
    processes: int = 1


def job_file(folder: Path, job: Job, suffix: str) -> Path:
    return folder / f"{job.title}.{suffix}"


def freeze(folder: Path, job: Job, origin: Origin) -> None:
    path = job_file(folder, job, "job")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        pickle.dump(origin._replace(processes=len(job.parts())), file)
        pickle.dump(replace(job, after=[]), file)
    if origin.pid and not job.uses_gpu:  # CUDA does not survive a fork, and an import may start it
        imports_file(path).write_text("\n".join(job.imports))


def run_frozen(
    job: str | Path, log: str | Path, caller: socket | None = None, **fields: Any
) -> None:
    """Run a frozen job, with these of its fields replaced. It leaves its outcome in a file.

    A forked job has a `caller`: its connection to the process that waits for it.
    """
    with Path(log).open("w") as file:  # native libraries write to the descriptors
        os.dup2(file.fileno(), sys.stdout.fileno())
        os.dup2(file.fileno(), sys.stderr.fileno())
    for number in STOPS:  # so a pre-empted job stores its work
        signal.signal(number, _interrupt)
    os.environ["HF_HUB_OFFLINE"] = "1"  # the planning process has fetched all
    path, error_file = Path(job), Path(job).with_suffix(".error")
    error_file.unlink(missing_ok=True)
    with path.open("rb") as frozen:
        origin = pickle.load(frozen)
    if origin.processes > 1:
        os.environ["OMP_NUM_THREADS"] = "1"  # they share the job's cores
    works = [partial(_work, path, part, fields, bool(caller)) for part in range(origin.processes)]
    try:
        outcomes = guarded(works, len(works), _ParentWatchdog(path, origin, caller))
        outcome = next((each for each in outcomes if "text" in each), None) or _combined(outcomes)
    except ChildProcessError as error:
        outcome = {"expected": False, "text": str(error)}
    write_json(error_file if "text" in outcome else path.with_suffix(".done"), outcome)
    if "text" in outcome:
        sys.exit(1)


def _interrupt(*_: Any) -> None:
    """Once only, since a forked job can get a signal both directly and passed on."""
    for number in STOPS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


class _ParentWatchdog:
    """Ends a job whose run is over, before it can write over the results of the next."""

    def __init__(self, path: Path, origin: Origin, caller: socket | None) -> None:
        self._path, self._origin, self._caller, self._due = path, origin, caller, 0.0

    def __call__(self) -> None:
        if self._caller and select.select([self._caller], [], [], 0)[0]:  # it has been killed
            os._exit(1)
        if time.monotonic() >= self._due:
            pid, self._due = self._origin.pid, time.monotonic() + self._origin.pace
            if not self._path.exists() or (pid and not psutil.pid_exists(pid)):
                os._exit(1)  # the work ends with this process


def _work(path: Path, part: int, fields: dict[str, Any], is_forked: bool) -> dict[str, Any]:
    started = time.monotonic()
    tune_process()
    try:
        if is_forked:
            set_threads(int(os.environ["OMP_NUM_THREADS"]))  # Snakemake sets it for each job
        origin, job = _thaw(path)
        if type(job) is not Job:  # a plain one has no work
            job = replace(job, **fields)
        # The parts are of equal cost, so the first speaks for all.
        report = Reporter(path.with_suffix(f".progress{part or ''}"), origin.pace)
        device = job.parts()[part].execute(report)
        report(1, "")
    except Exception as error:
        traceback.print_exc()
        return {"expected": isinstance(error, EXPECTED), "text": cause_of(error)}
    stages = {stage: round(spent, 2) for stage, spent in stopwatch.SECONDS.items()}
    seconds = round(time.monotonic() - started, 1)
    outcome = {"seconds": seconds, "peak_mb": _peak_mb(), "stages": stages, "device": device}
    return outcome | ({"cpu_seconds": round(time.process_time(), 2)} if is_forked else {})


def _combined(outcomes: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Of a job's processes: the slowest one's times, and the memory of all."""
    slowest = max(outcomes, key=lambda outcome: outcome["seconds"])
    return slowest | {"peak_mb": sum(outcome["peak_mb"] for outcome in outcomes)}


def _thaw(path: Path) -> tuple[Origin, Job]:
    with path.open("rb") as file:
        origin = pickle.load(file)
        for plugin in origin.plugins:
            load_plugin(plugin)
        try:
            return origin, pickle.load(file)
        except ModuleNotFoundError as error:  # a plug-in's module is named after its content
            raise UserError("a plug-in changed during the run. Run it again.") from error


def _peak_mb() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit // 10**6
