"""Forks a run's local jobs from one process, so that each library is imported once.

Importing torch and transformers takes longer than many jobs do.
"""

import gc
import importlib
import json
import os
import pickle
import select
import signal
import socket
import sys
import tempfile
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

from affectmake.engine.forking import STOPS, is_same_user
from affectmake.engine.frozen import run_frozen
from affectmake.util.hardware import die_with_parent, tune_process

# Most jobs need these.
COMMON = ["threadpoolctl", "affectmake.runners.job"]


class _Request(NamedTuple):
    connection: socket.socket
    fields: dict[str, Any]


class _Server:
    def __init__(self, listener: socket.socket) -> None:
        self._listener = listener
        self._waiting: list[_Request] = []
        self._ahead = list(COMMON)
        self._imported: set[str] = set()

    def serve(self) -> NoReturn:
        """Between two imports it starts every job that is ready."""
        while True:
            needs = (self._lacking(request.fields["imports"]) for request in self._waiting)
            lacking = min(needs, key=len, default=None) or self._lacking(self._ahead)
            if select.select([self._listener], [], [], 0 if lacking else None)[0]:
                self._accept()
            else:
                self._imported.add(lacking[0])
                with suppress(Exception):  # the job will meet it again, and report it
                    importlib.import_module(lacking[0])
            for request in [r for r in self._waiting if not self._lacking(r.fields["imports"])]:
                self._waiting.remove(request)
                with request.connection:
                    self._fork(request)

    def _lacking(self, modules: list[str]) -> list[str]:
        return [module for module in modules if module not in self._imported]

    def _accept(self) -> None:
        connection, _ = self._listener.accept()
        with connection.makefile() as lines:
            line = lines.readline() if is_same_user(connection) else ""
        fields = json.loads(line) if line.endswith("\n") else {"imports": []}
        if "job" in fields:
            self._waiting.append(_Request(connection, fields))
        else:
            self._ahead += fields["imports"]
            connection.close()

    def _fork(self, request: _Request) -> None:
        gc.freeze()  # or the jobs' collections would copy every page
        if os.fork():
            return
        status = 1
        try:
            for other in [self._listener, *(waiting.connection for waiting in self._waiting)]:
                other.close()
            os.open(os.devnull, os.O_RDONLY)  # in the listener's place, as standard input
            _run(request)
            status = 0
        finally:
            with suppress(OSError):
                request.connection.sendall(f"{status}\n".encode())
            os._exit(status)


def _run(request: _Request) -> None:
    connection, fields = request
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for number in STOPS:
        signal.signal(number, signal.default_int_handler)
    connection.sendall(f"{os.getpid()}\n".encode())
    os.chdir(fields["folder"])
    os.environ.clear()
    os.environ.update(fields["environment"])
    tempfile.tempdir = None  # the job may have a TMPDIR of its own
    changes = pickle.loads(bytes.fromhex(fields["fields"]))
    run_frozen(fields["job"], fields["log"], connection, **changes)


def _reap(*_: Any) -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _main(parent: int) -> None:
    for number in STOPS:  # they are meant for the jobs
        signal.signal(number, signal.SIG_IGN)
    die_with_parent()
    if os.getppid() == parent:
        signal.signal(signal.SIGCHLD, _reap)
        tune_process()
        _Server(socket.socket(fileno=sys.stdin.fileno())).serve()


if __name__ == "__main__":
    _main(int(sys.argv[1]))
