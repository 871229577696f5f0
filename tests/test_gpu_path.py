"""The parts of the GPU path that need no GPU."""

import subprocess
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support import TOYS, face, read_feature, speech, write_media, write_rows

from affectmake.errors import UserError
from affectmake.extraction import job
from affectmake.extraction.work import Batches, ahead, gpu_memory
from affectmake.memo import FileMemo
from affectmake.pipeline.dag import make_jobs
from affectmake.pipeline.plan import make_plan
from affectmake.pipeline.publish import Publication
from affectmake.settings import load_setup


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
    with pytest.raises(UserError, match="the GPU's memory is full"), gpu_memory():
        with_room_for(0, [])([1, 2])


def test_reading_ahead_keeps_the_order_and_passes_errors_on():
    def items():
        yield from ((n, threading.get_ident()) for n in range(9))
        raise OSError("the disk")

    got = []
    with pytest.raises(OSError, match="the disk"):
        got.extend(ahead(items()))
    assert [n for n, _ in got] == list(range(9)) and got[0][1] != threading.get_ident()


def test_decoding_ahead_changes_no_value(tmp_path, extract, monkeypatch, real_weights):
    write_media(tmp_path / "a.mkv", [np.roll(face(), n, axis=1) for n in range(18)], speech())
    rows = [{"id": n, "media": "a.mkv", "start": n / 4, "end": n / 4 + 0.4} for n in range(6)]
    extract(rows, "colour,soundnet", "before")
    monkeypatch.setattr(job, "count_gpus", lambda: 1)
    for name, found in extract(rows, "colour,soundnet")[0].items():
        np.testing.assert_equal(found, read_feature(tmp_path / "before", name))


@pytest.mark.parametrize(("settings", "wants"), [({"gpus": 2}, True), ({"device": "cpu"}, False)])
def test_only_jobs_with_networks_ask_for_a_gpu(tmp_path, settings, wants):
    write_media(tmp_path / "a.wav", sound=speech())
    corpus = write_rows(tmp_path / "u.csv", [{"media": "a.wav", "text": "good"}])
    fixed = {"corpus": corpus, "out": tmp_path / "out", "plugins": [TOYS], "features": "level,bert"}
    plan = make_plan(load_setup([fixed, settings]), FileMemo(tmp_path / "memo"), False)
    asking = [own for own in make_jobs(plan, Publication.of(plan), cores=4) if own.uses_gpu]
    assert [[*share.features] for own in asking for share in own.shares] == [["bert"]] * wants


def test_jobs_spread_over_the_gpus_and_free_their_seats(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    code = "from affectmake.hardware import claim_gpu; print(claim_gpu(3), flush=True); input()"

    def start():
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = subprocess.Popen([sys.executable, "-c", code], **pipes)
        return process, int(process.stdout.readline())

    jobs = [start() for _ in range(4)]
    jobs[1][0].kill()
    jobs[1][0].wait()
    jobs.append(start())
    for process, _ in jobs:
        process.kill()
        process.communicate()
    assert [gpu for _, gpu in jobs] == [0, 1, 2, 0, 1]
