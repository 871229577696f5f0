"""The process that Snakemake starts for a job. It has the fork server run the job, if it can."""

import os
import pickle
import signal
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from affectmake.engine.forking import STOPS, connect, imports_file, send


def run_job(job: str, log: str, **fields: Any) -> None:
    """Like `run_frozen`."""
    if imports_file(job).exists() and (connection := connect()):
        place = {"folder": str(Path.cwd()), "environment": dict(os.environ)}
        work = {"job": job, "log": log, "fields": pickle.dumps(fields).hex()}
        with connection, connection.makefile() as answers:
            pid = ""
            with suppress(ConnectionError):  # the server may have been killed
                send(
                    connection, {"imports": imports_file(job).read_text().split(), **place, **work}
                )
                pid = answers.readline()
            if pid:
                for number in STOPS:
                    signal.signal(number, partial(_pass_on, int(pid)))
                sys.exit(int(answers.readline() or 1))
    from affectmake.engine.frozen import run_frozen  # it is slow to import

    run_frozen(job, log, **fields)


def _pass_on(pid: int, number: int, _: Any) -> None:
    with suppress(ProcessLookupError):
        os.kill(pid, number)
