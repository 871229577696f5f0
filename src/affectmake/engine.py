"""Starts Snakemake on our workflow, and leaves its chatter to its own log in OUT/.snakemake/log."""

import json
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress

import psutil

from affectmake.errors import ERROR_PREFIX, UserError
from affectmake.files import workflow_root
from affectmake.hardware import usable_cores
from affectmake.settings import Setup

_OUR_MESSAGE = re.compile(rf"{re.escape(ERROR_PREFIX)}(.*(?:\n  .*)*)")
TAIL_LINES = 15
GRACE_SECONDS = 3


def launch(setup: Setup, arguments: Sequence[str], profile: str | None = None) -> None:
    """Snakemake works in OUT, which cluster nodes can see too."""
    out = setup.settings.out
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file, and the results need a folder")
    (out / ".snakemake").mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", suffix=".json", dir=out / ".snakemake") as config:
        json.dump(setup.dump(), config)
        config.flush()
        status, log = _call(
            [
                *(sys.executable, "-m", "snakemake"),
                *("--snakefile", str(workflow_root() / "Snakefile"), "--configfile", config.name),
                *("--directory", str(out), "--nolock", "--scheduler", "greedy"),
                *(("--profile", profile) if profile else ("--cores", str(usable_cores()))),
                *arguments,
            ]
        )
    if status and (ours := _OUR_MESSAGE.search(log)):
        raise UserError(ours[1].replace("\n  ", "\n"))
    if status:
        raise UserError("\n".join(["Snakemake stopped:", *log.splitlines()[-TAIL_LINES:]]))


def _call(command: list[str]) -> tuple[int, str]:
    # A script's `&` makes us ignore SIGINT. The jobs would inherit that, and could not be stopped.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with tempfile.TemporaryFile() as log, subprocess.Popen(command, stderr=log) as process:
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
        snakemake = psutil.Process(process.pid)
        for member in [snakemake, *snakemake.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.send_signal(signal.SIGINT)
        process.wait()
