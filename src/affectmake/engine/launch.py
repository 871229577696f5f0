"""Starts Snakemake on our workflow, and leaves its chatter to its own log in OUT/.snakemake/log."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from affectmake.engine.failure import ERROR_FILE
from affectmake.files import workflow_root
from affectmake.settings import Setup
from affectmake.util.errors import UserError
from affectmake.util.extras import require_extra
from affectmake.util.hardware import die_with_parent, usable_cores

TAIL_LINES = 15
GRACE_SECONDS = 3


def launch(
    setup: Setup, arguments: Sequence[str], profile: str | None = None, force: Sequence[str] = ()
) -> None:
    """Snakemake works in OUT, which cluster nodes can see too."""
    out = setup.settings.out
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file, and the results need a folder")
    (out / ".snakemake").mkdir(parents=True, exist_ok=True)
    with (
        tempfile.NamedTemporaryFile("w", suffix=".json", dir=out / ".snakemake") as config,
        tempfile.NamedTemporaryFile("r", encoding="utf-8") as error,
    ):
        json.dump(setup.dump() | {"force": force}, config)
        config.flush()
        command = [
            *(sys.executable, "-m", "snakemake"),
            *("--snakefile", str(workflow_root() / "Snakefile"), "--configfile", config.name),
            *("--directory", str(out), "--nolock", "--scheduler", "greedy"),
            *(_profile(profile) if profile else ("--cores", str(usable_cores()))),
            *arguments,
        ]
        status, log = _call(command, os.environ | {ERROR_FILE: error.name})
        if status:
            tail = ["Snakemake stopped:", *log.splitlines()[-TAIL_LINES:]]
            raise UserError(error.read() or "\n".join(tail))


def _profile(name: str) -> list[str]:
    """One of ours, unless the name is a path. Snakemake looks others up itself."""
    ours = workflow_root() / "profiles" / name
    if Path(name).name != name or not ours.is_dir():
        return ["--profile", str(Path(name).absolute()) if Path(name).exists() else name]
    if name == "slurm":
        require_extra("slurm", "--profile slurm")
        if _has_accounting():
            return ["--profile", str(ours), "--slurm-status-command", "sacct"]
    return ["--profile", str(ours)]


def _has_accounting() -> bool:
    """The plug-in takes sacct wherever it is installed, and then waits for ever without."""
    if not shutil.which("scontrol"):
        raise UserError("--profile slurm needs SLURM's commands, and scontrol is not on the PATH")
    done = subprocess.run(["scontrol", "show", "config"], capture_output=True, text=True)
    if done.returncode:
        raise UserError(f"SLURM does not answer: {done.stderr.strip()}")
    return "accounting_storage/slurmdbd" in done.stdout


def _call(command: list[str], env: dict[str, str]) -> tuple[int, str]:
    # A script's `&` makes us ignore SIGINT. The jobs would inherit that, and could not be stopped.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stderr=log, env=env, preexec_fn=die_with_parent) as process,
    ):
        try:
            process.wait()
        except KeyboardInterrupt:
            _stop(process)
            raise
        log.seek(0)
        return process.returncode, log.read().decode(errors="replace")


def _stop(process: subprocess.Popen) -> None:
    """Ctrl-C has reached the jobs too. A signal to us alone has not, and Snakemake would wait."""
    try:
        process.wait(GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        for member in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                member.send_signal(signal.SIGINT)
        process.wait()
