"""Forks a run's local jobs from one process, so that each library is imported once.

Importing torch and transformers takes longer than many jobs do. The process that Snakemake starts
for a job asks the server to run it, and waits. Where it cannot, it runs the job itself.
Every job imports this module, so at its top it imports nothing slow.
"""

import atexit
import fcntl
import gc
import importlib
import json
import os
import select
import signal
import socket
import struct
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

VARIABLE = "AFFECTMAKE_FORKSERVER"
STOPS = (signal.SIGINT, signal.SIGTERM)
# Thread pools do not survive a fork, so the server has none. Each job then sets its own number.
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


def imports_file(job: str | Path) -> Path:
    """It names the modules that a frozen job needs. A job without one is not forked."""
    return Path(job).with_suffix(".imports")


def preload(modules: Iterable[str]) -> None:
    """Have the server import these while it has nothing else to do. It is started if need be."""
    if sys.platform != "linux":
        return
    if not (connection := _connect()):
        _start()
        connection = _connect()
    if connection:
        with connection:
            _send(connection, {"imports": list(modules)})


def run_job(job: str, log: str, **fields: Any) -> None:
    """Like `run_frozen`."""
    if imports_file(job).exists() and (connection := _connect()):
        import pickle

        place = {"folder": str(Path.cwd()), "environment": dict(os.environ)}
        work = {"job": job, "log": log, "fields": pickle.dumps(fields).hex()}
        with connection, connection.makefile() as answers:
            _send(connection, {"imports": imports_file(job).read_text().split(), **place, **work})
            if pid := answers.readline():
                for number in STOPS:
                    signal.signal(number, lambda number, _: os.kill(int(pid), number))
                sys.exit(int(answers.readline() or 1))
    from affectmake.engine.frozen import run_frozen

    run_frozen(job, log, **fields)


def _start() -> None:
    from affectmake.util.hardware import usable_cores

    name = f"affectmake-{os.urandom(16).hex()}"
    with suppress(OSError), socket.socket(socket.AF_UNIX) as listener:  # a sandbox may refuse it
        listener.bind(f"\0{name}")  # it has no file, so a kill leaves nothing behind
        listener.listen(128 + usable_cores())
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(os.getpid())],
            stdin=listener.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | ONE_THREAD | {"HF_HUB_OFFLINE": "1"},
        )
        atexit.register(server.wait)
        atexit.register(server.kill)
        os.environ[VARIABLE] = f"{name} {sys.executable}"


def _connect() -> socket.socket | None:
    name, _, python = os.environ.get(VARIABLE, "").partition(" ")
    if python != sys.executable:  # as in a job's own conda environment
        return None
    connection = socket.socket(socket.AF_UNIX)
    if connection.connect_ex(f"\0{name}") == 0 and _is_same_user(connection):
        return connection
    connection.close()
    return None


def _is_same_user(connection: socket.socket) -> bool:
    _, user, _ = struct.unpack(
        "iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    )
    return bool(user == os.getuid())


def _send(connection: socket.socket, request: dict[str, Any]) -> None:
    connection.sendall(json.dumps(request).encode() + b"\n")


class _Request(NamedTuple):
    connection: socket.socket
    fields: dict[str, Any]


class _Server:
    def __init__(self, listener: socket.socket) -> None:
        self._listener = listener
        self._waiting: list[_Request] = []
        self._ahead: list[str] = []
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
            line = lines.readline() if _is_same_user(connection) else ""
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
    import pickle

    from affectmake.engine.frozen import run_frozen

    connection, fields = request
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for number in STOPS:
        signal.signal(number, signal.default_int_handler)
    # If the process that asked is killed, the socket's signal ends this one too.
    fcntl.fcntl(connection, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(connection, fcntl.F_SETFL, os.O_ASYNC)
    connection.sendall(f"{os.getpid()}\n".encode())
    os.chdir(fields["folder"])
    os.environ.clear()
    os.environ.update(fields["environment"])
    changes = pickle.loads(bytes.fromhex(fields["fields"]))
    run_frozen(fields["job"], fields["log"], is_forked=True, **changes)


def _reap(*_: Any) -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _main(parent: int) -> None:
    from affectmake.util.hardware import die_with_parent, tune_process

    for number in STOPS:  # they are meant for the jobs
        signal.signal(number, signal.SIG_IGN)
    die_with_parent()
    if os.getppid() == parent:
        signal.signal(signal.SIGCHLD, _reap)
        tune_process()
        importlib.import_module("affectmake.engine.frozen")
        _Server(socket.socket(fileno=sys.stdin.fileno())).serve()


if __name__ == "__main__":
    _main(int(sys.argv[1]))
