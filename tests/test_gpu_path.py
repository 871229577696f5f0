"""Choosing GPUs, and placing jobs on them."""

import os
import re
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack
from dataclasses import replace
from subprocess import PIPE
from types import SimpleNamespace

import pytest
import torch
from pretend_cuda import pretend_cuda
from support import ROOT, TOYS, face, speech, write_media, write_rows

from affectmake.engine import graph, resources, sharding
from affectmake.engine.graph import make_jobs
from affectmake.nn.placement import on_device
from affectmake.planning.planner import make_plan
from affectmake.planning.tables import result_tables
from affectmake.runners.work import Batches, ahead
from affectmake.settings import load_setup
from affectmake.util import gpus
from affectmake.util.errors import UserError
from affectmake.util.memo import FileMemo

DRIVER = """
import ctypes, types
def count(number):
    number._obj.value = 1
driver, load = types.SimpleNamespace(cuInit=lambda _: 0, cuDeviceGetCount=count), ctypes.CDLL
class Library(load):
    def __new__(cls, name, *args, **options):
        return driver if name == "libcuda.so.1" else super().__new__(cls)
ctypes.CDLL = Library
"""


def with_room_for(most, sizes):
    def extract(items):
        sizes.append(len(items))
        if len(items) > most:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return [2 * item for item in items]

    return Batches("toy", SimpleNamespace(extract=extract))


def test_batches_shrink_when_memory_runs_out_and_stay_small():
    sizes = []
    extract = with_room_for(5, sizes)
    assert extract(range(18)) == list(range(0, 36, 2)) and extract(range(5)) == [0, 2, 4, 6, 8]
    assert sizes == [18, 9, 4, 4, 4, 4, 2, 4, 1]
    with pytest.raises(torch.OutOfMemoryError):
        with_room_for(0, [])([1, 2])


def test_reading_ahead_keeps_the_order_and_passes_errors_on():
    def items():
        yield from ((n, threading.get_ident()) for n in range(9))
        raise OSError("the disk")

    got = []
    with pytest.raises(OSError, match="the disk"):
        got.extend(ahead(items()))
    assert [n for n, _ in got] == list(range(9)) and got[0][1] != threading.get_ident()


@pytest.mark.parametrize(("settings", "wants"), [({"gpus": 2}, True), ({"device": "cpu"}, False)])
def test_only_jobs_with_networks_ask_for_a_gpu(tmp_path, settings, wants):
    write_media(tmp_path / "a.wav", sound=speech())
    corpus = write_rows(tmp_path / "u.csv", [{"media": "a.wav", "text": "good"}])
    fixed = {"corpus": corpus, "out": tmp_path / "out", "plugins": [TOYS], "features": "level,bert"}
    plan = make_plan(load_setup([fixed, settings]), FileMemo(tmp_path / "memo"), False)
    asking = [job for job in make_jobs(plan, result_tables(plan), cores=4) if job.uses_gpu]
    assert [[*shard.features] for job in asking for shard in job.shards] == [["bert"]] * wants


def test_a_cluster_job_follows_faces_in_a_process_for_each_core(tmp_path, tiny):
    write_media(tmp_path / "a.mkv", [face()] * 60)
    rows = [{"media": "a.mkv", "start": n, "end": n + 1} for n in range(6)]
    settings = {"features": "resnet50", "resnet50": tiny["resnet50"], "until": "features"}
    settings |= {"cluster": {"gpu_partition": "gpu", "gpu_cores": 3}, "out": tmp_path / "out"}
    setup = load_setup([settings, {"corpus": write_rows(tmp_path / "u.csv", rows)}])
    plan = make_plan(replace(setup, on_cluster=True), FileMemo(tmp_path / "memo"), True)
    job = make_jobs(plan, result_tables(plan), cores=1)[0]
    starts = [[clip.start for clip, _ in part.shards[0].clips] for part in job.parts()]
    assert job.threads == 3 and starts == [[0, 1], [2, 3], [4, 5]]
    for part in job.parts():
        with pretend_cuda() as pretended:
            assert part.execute(lambda share, note: None) == "cuda:0"
        _, capped, after = pretended.shares
        assert 0 < capped * 16_000 < part.gpu_mb and after == 1
    assert not make_plan(setup, FileMemo(tmp_path / "memo"), False).missing


def test_a_job_goes_where_there_is_room_or_waits(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    cards, ended = {"small": 8000, "large": 24_000}, ExitStack()
    monkeypatch.setattr(gpus.time, "sleep", lambda _: waits.append(ended.close()))
    waits = []
    assert ended.enter_context(gpus.reserve(cards, 9000)) == "large"
    with gpus.reserve(cards, 9000) as second, gpus.reserve(cards, 9000) as too_large:
        assert (second, too_large, waits) == ("large", "small", [])  # alone, it may try any
        with gpus.reserve(cards, 9000) as last:
            assert (last, len(waits)) == ("large", 1)


def test_a_killed_job_frees_its_room(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    cards = {"a": 10, "b": 9}
    code = f"from affectmake.util.gpus import reserve\nwith reserve({cards}, 5) as gpu: input(gpu)"
    with subprocess.Popen([sys.executable, "-c", code], stdin=PIPE, stdout=PIPE) as job:
        assert job.stdout.read(1) == b"a"
        with gpus.reserve(cards, 5) as beside:
            job.kill()
    with gpus.reserve(cards, 5) as after:
        assert (beside, after) == ("b", "a")


def test_only_a_gpu_that_works_is_chosen():
    def chosen(setting, known=()):
        with on_device(setting, 1000, known) as device:
            return device

    with pretend_cuda((16_000, 32_000)) as pretended:
        assert [chosen(s) for s in ("auto", "cuda:0", "cpu")] == ["cuda:1", "cuda:0", "cpu"]
        assert chosen("auto", [gpus.Gpu(1, "busy", 2000)]) == "cuda:0"
        pretended.broken = {1}
        assert chosen("cuda") == "cuda:0"
        pretended.broken = {0, 1}
        assert chosen("auto") == "cpu"
        for setting, cause in {"cuda": "no kernel image", "cuda:2": "no such GPU"}.items():
            with pytest.raises(UserError, match=cause):
                chosen(setting)


@pytest.mark.parametrize(
    ("found", "workers"),
    [
        ([gpus.Gpu(0, "", 0, "no kernel image")], 0),
        ([gpus.Gpu(0, "small", 6000)], 1),
        ([gpus.Gpu(0, "large", 24_000), gpus.Gpu(1, "small", 9000)], 8),
    ],
)
def test_the_plan_follows_what_torch_can_use(tmp_path, monkeypatch, tiny, found, workers):
    for module in (gpus, graph, resources):
        monkeypatch.setattr(module, "find_gpus", lambda: found)
    monkeypatch.setattr(sharding, "usable_memory", lambda: 1e12)
    corpus = write_rows(tmp_path / "u.csv", [{"text": f"good {n}"} for n in range(900)])
    settings = {"corpus": corpus, "out": tmp_path / "out", "features": "bert", "bert": tiny["bert"]}
    plan = make_plan(load_setup([settings]), FileMemo(tmp_path / "memo"), False)
    assert sum(job.uses_gpu for job in make_jobs(plan, result_tables(plan), cores=32)) == workers
    assert ("no kernel image" in "".join(resources.gpu_lines(plan))) == (not workers)


def test_a_driver_whose_gpu_torch_cannot_use(tmp_path):
    """A stand-in for the driver's library reports one GPU to the process that tries them."""
    if torch.cuda.is_available():
        pytest.skip("needs a machine with no GPU")
    (tmp_path / "sitecustomize.py").write_text(DRIVER)
    code = "from affectmake.util.gpus import *; print(len(usable_gpus()), find_gpus()[0].fault)"
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    said = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert re.match("0 .*(NVIDIA driver|CUDA)", said)


@pytest.mark.slow
def test_the_benchmark_runs_on_the_cpu():
    command = [sys.executable, ROOT / "benchmarks/gpu.py", "--device", "cpu", "--clips", "2"]
    done = subprocess.run([*command, "--utterances=10", "--plain"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    for line in ("frames a second", "vgg16 +exact to the CPU", "hfu-bert: .* repeats"):
        assert re.search(line, done.stdout)
