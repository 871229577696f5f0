"""Starting the fork server, and reaching it. Every job imports this, so it imports little."""

import atexit
import json
import os
import signal
import socket
import struct
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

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
    if not (connection := connect()):
        _start()
        connection = connect()
    if connection:
        with connection, suppress(ConnectionError):
            send(connection, {"imports": list(modules)})


def _start() -> None:
    name = f"affectmake-{os.urandom(16).hex()}"
    with suppress(OSError), socket.socket(socket.AF_UNIX) as listener:  # a sandbox may refuse it
        listener.bind(f"\0{name}")  # it has no file, so a kill leaves nothing behind
        listener.listen(socket.SOMAXCONN)
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", "affectmake.engine.forkserver", str(os.getpid())],
            stdin=listener.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | ONE_THREAD | {"HF_HUB_OFFLINE": "1"},
        )
        atexit.register(server.wait)
        atexit.register(server.kill)
        os.environ[VARIABLE] = f"{name} {sys.executable}"


def connect() -> socket.socket | None:
    name, _, python = os.environ.get(VARIABLE, "").partition(" ")
    if python != sys.executable:  # as in a job's own conda environment
        return None
    connection = socket.socket(socket.AF_UNIX)
    if connection.connect_ex(f"\0{name}") == 0 and is_same_user(connection):
        return connection
    connection.close()
    return None


def is_same_user(connection: socket.socket) -> bool:
    _, user, _ = struct.unpack(
        "iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    )
    return bool(user == os.getuid())


def send(connection: socket.socket, request: dict[str, Any]) -> None:
    connection.sendall(json.dumps(request).encode() + b"\n")
