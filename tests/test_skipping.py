"""Frames that are left undecoded change no picture."""

import os
import sys

import av
import numpy as np
import pytest
from support import face, write_media

from affectmake.media import container
from affectmake.media.skipping import Skipper
from affectmake.media.video import read_frames, read_pictures

FRAMES = 150
SPANS = [(0.11, 1.9), (1.3, 2.7), (3.4, 9)]
STEADY = np.arange(FRAMES) / 25


def write(path, times):
    def prepare(stream):
        stream.cctx.options = {"x264-params": "bframes=3:b-adapt=0:keyint=40"}

    pictures = [np.roll(face()[:96, :128], n, axis=1) for n in range(FRAMES)]
    return write_media(path, pictures, times=times, codecs=("libx264", None), prepare=prepare)


def read(path, fps):
    samples = [
        (index, sample and (*sample[:2], sample.picture and sample.picture.tobytes()))
        for index, sample in read_pictures(path, SPANS, fps)
    ]
    frames = [
        shown and (shown[0], None if shown[1] is None else shown[1].tobytes())
        for _, shown in read_frames(path, SPANS[::2], fps)
    ]
    return samples, frames


def decoded_with_and_without(path, fps, monkeypatch):
    """How many frames were decoded, once both ways have given the same pictures."""
    counts, original = [0], container._decode_packet

    def counting(*arguments):
        counts[-1] += len(frames := original(*arguments))
        return frames

    monkeypatch.setattr(container, "_decode_packet", counting)
    skipping = read(path, fps)
    counts.append(0)
    monkeypatch.setattr(Skipper, "suits", lambda stream: False)
    assert skipping == read(path, fps)
    return counts


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize("fps", [1, 5, 7.3])
def test_fewer_frames_give_the_same_pictures(tmp_path, monkeypatch, suffix, fps):
    fewer, every = decoded_with_and_without(
        write(tmp_path / f"a.{suffix}", STEADY), fps, monkeypatch
    )
    assert fewer < 0.8 * every


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize("seed", range(4))
def test_a_varying_frame_rate(tmp_path, monkeypatch, suffix, seed):
    steps = np.random.default_rng(seed).choice([0.02, 0.04, 0.3], FRAMES, p=[0.15, 0.8, 0.05])
    path = write(tmp_path / f"a.{suffix}", steps.cumsum() - steps[0])
    assert min(decoded_with_and_without(path, 5, monkeypatch)) > 0


@pytest.mark.parametrize("seed", range(4))
def test_damage(tmp_path, monkeypatch, seed):
    path = write(tmp_path / "a.mp4", STEADY)
    with av.open(path) as source:
        places = [packet.pos for packet in source.demux() if packet.size]
    content = bytearray(path.read_bytes())
    for place in np.random.default_rng(seed).choice(places[5:], 6):
        content[place : place + 4] = b"\xff" * 4  # the length of its first unit
    path.write_bytes(content)
    assert min(decoded_with_and_without(path, 5, monkeypatch)) > 0


@pytest.mark.skipif(sys.platform != "linux", reason="it sets the cores that may be used")
def test_damaged_pictures_are_the_same_with_one_core(tmp_path):
    path = write(tmp_path / "a.mp4", STEADY)
    whole = read(path, 5)
    with av.open(path) as source:
        keys = [(p.pos + p.size, p.size) for p in source.demux() if p.is_keyframe and p.size]
    content = bytearray(path.read_bytes())
    for end, size in keys:
        content[end - size // 4 : end - size // 4 + 40] = range(1, 41)
    path.write_bytes(content)
    cores, damaged = os.sched_getaffinity(0), read(path, 5)
    os.sched_setaffinity(0, {min(cores)})
    try:
        assert read(path, 5) == damaged != whole
    finally:
        os.sched_setaffinity(0, cores)
