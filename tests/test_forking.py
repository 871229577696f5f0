"""Local jobs are forked from one server, and nothing but their speed shows it."""

import csv
import os
import signal
import sys
from contextlib import suppress

import psutil
import pytest
from support import cli, noise_corpus, read_feature, read_run, start, succeeds, wait_until

from affectmake.engine.forking import VARIABLE

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="jobs are forked on Linux only")

LIBRARY = """
import os, pathlib
with pathlib.Path(__file__).with_name("imported").open("a") as file:
    file.write(f"{os.getpid()}\\n")
if os.environ.get("BROKEN"):
    raise ImportError("the library is broken")
"""
PLUGIN = """
import os, pathlib, time
import numpy as np
import threadpoolctl
from affectmake.extractors import AudioExtractor, Rows, TextExtractor

class Threads(AudioExtractor):
    name = "threads"
    imports = ("slow_library",)

    def load(self, device):
        import slow_library
        self.columns = ["threads"]
        self._held = np.ones(40_000_000)
        while time.process_time() < 1:
            pass
        gate = pathlib.Path(slow_library.__file__).with_name("gate")
        if gate.exists():
            gate.write_text(str(os.getpid()))
        while gate.exists():
            time.sleep(0.02)

    def extract(self, sounds):
        threads = max(pool["num_threads"] for pool in threadpoolctl.threadpool_info())
        return [Rows(np.array([[threads]]), np.array([[0, 1]])) for _ in sounds]

class Length(TextExtractor):
    name = "length"
    imports = ("slow_library",)

    def load(self, device):
        import slow_library
        self.columns = ["length"]

    def extract(self, texts):
        return [Rows(np.array([[len(t)]]), np.full((1, 2), np.nan), None, [t], [0]) for t in texts]
"""


@pytest.fixture
def command(tmp_path, monkeypatch):
    (tmp_path / "slow_library.py").write_text(LIBRARY)
    (tmp_path / "plugin.py").write_text(PLUGIN)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    settings = ["--set", f"plugins=[{tmp_path / 'plugin.py'}]", "--set", "workers=1"]
    places = [noise_corpus(tmp_path / "corpus"), "-o", tmp_path / "out"]
    return ["run", *places, "--features", "threads,length", "--until", "features", *settings]


def server_of(run):
    children = psutil.Process(run.pid).children()
    return next(child for child in children if "forkserver" in " ".join(child.cmdline()))


def is_over(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_jobs_share_an_import_and_keep_their_threads_and_benchmarks(command, tmp_path, monkeypatch):
    monkeypatch.setenv(VARIABLE, f"of-a-run-that-is-over {sys.executable}")
    cli(*command, "--", "--cores", "2", "--set-threads", "extract_audio=2")
    assert len((tmp_path / "imported").read_text().split()) == 1
    assert read_feature(tmp_path / "out", "threads")["0a"]["values"].item() == 2
    with (tmp_path / "out/logs/extract_audio-1.benchmark.tsv").open() as file:
        (row,) = csv.DictReader(file, delimiter="\t")
    assert float(row["cpu_time"]) >= 1 and float(row["max_rss"]) > 300


def test_a_broken_import_is_the_error_of_the_job(command, monkeypatch):
    monkeypatch.setenv("BROKEN", "1")
    assert "the library is broken" in cli(*command, fails=True)


@pytest.mark.slow
def test_a_run_outlives_its_server(command, tmp_path):
    (gate := tmp_path / "gate").touch()
    with start(*command) as run:
        wait_until(gate.read_text, run)
        server_of(run).kill()
        gate.unlink()
        succeeds(run)
    assert read_run(tmp_path / "out")["finished"]


@pytest.mark.slow
def test_a_job_ends_with_the_process_that_waits_for_it(command, tmp_path):
    (gate := tmp_path / "gate").touch()
    with start(*command) as run:
        worker = psutil.Process(int(wait_until(gate.read_text, run)))
        for process in psutil.Process(run.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if process.cmdline()[-1].endswith("extract.py"):
                    process.kill()
        wait_until(lambda: is_over(worker), seconds=60)
        assert run.wait(60) != 0


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_nothing_outlives_a_run(command, tmp_path, number):
    (gate := tmp_path / "gate").touch()
    with start(*command) as run:
        worker = psutil.Process(int(wait_until(gate.read_text, run)))
        server = server_of(run)
        assert server in worker.parents()
        run.send_signal(number)
        wait_until(lambda: is_over(worker) and is_over(server), seconds=60)
