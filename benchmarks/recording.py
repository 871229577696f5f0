"""Times all but the face networks on one clip, and on a long uncut 1080p recording.

    python benchmarks/recording.py MOSI_FOLDER [--minutes 60] [--set KEY=VALUE]...

The recording repeats a minute of one speaker's clips, enlarged, in H.264 with AAC sound.
"""

import argparse
import json
import shutil
import tempfile
import time
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from measure import stages_of, timed

from affectmake.media.audio import read_sound
from affectmake.store.feature_file import FeatureFile

FEATURES = ["is10", "words", "bert", "faces"]
FPS, RATE = 30, 44100


def write_minute(clips, path, size=(1920, 1080)):
    sounds, count = [], 0
    with av.open(path, "w") as out:
        video = out.add_stream(
            "libx264", FPS, {"preset": "veryfast"}, width=size[0], height=size[1]
        )
        audio = out.add_stream("aac", RATE, layout="mono")
        for clip in clips:
            with av.open(clip) as source:
                frames = list(source.decode(video=0))[: 60 * FPS - count]
            for frame in frames:
                frame.pts, frame.time_base, frame.pict_type = count, Fraction(1, FPS), 0
                out.mux(video.encode(frame))
                count += 1
            ((_, excerpt),) = read_sound(clip, [(0, 60)])
            sounds.append(np.resize(excerpt.mono(None), len(frames) * RATE // FPS))
        sound = av.AudioFrame.from_ndarray(np.concatenate(sounds)[None], "fltp", "mono")
        sound.sample_rate, sound.pts = RATE, 0
        out.mux([*video.encode(None), *audio.encode(sound), *audio.encode(None)])


def repeat(minute, minutes, path):
    with av.open(path, "w") as out:
        with av.open(minute) as source:
            streams = [out.add_stream_from_template(stream) for stream in source.streams]
        for number in range(minutes):
            with av.open(minute) as source:
                for packet in source.demux():
                    length = 60 / packet.time_base
                    if packet.dts is not None and 0 <= packet.pts < length:
                        packet.pts += int(number * length)
                        packet.dts += int(number * length)
                        packet.stream = streams[packet.stream.index]
                        out.mux(packet)


def measure(title, folder, settings):
    out = folder.with_suffix(".out")
    run = ["-m", "affectmake", "run", folder, "-o", out, "--features", ",".join(FEATURES)]
    cost, jobs = timed(*run, *settings), json.loads((out / "run.json").read_text())["jobs"]
    print(f"{title}: {cost.seconds:.1f} s, {cost.memory}; its jobs' seconds by stage:")
    for rule in ("find_speech", "transcribe", "extract", "merge"):
        print(f"  {rule}: {stages_of(job for name, job in jobs.items() if name.startswith(rule))}")
    started = time.perf_counter()
    for name in FEATURES:
        with FeatureFile(out / "features" / f"{name}.h5") as file:
            order = np.random.default_rng(0).permutation(len(file.ids))
            for index in order:
                file.rows(index)
    seconds = time.perf_counter() - started
    print(f"  reading {len(order)} utterances in random order, as batches do: {seconds:.2f} s")
    print(f"  an idle run: {timed(*run, *settings).seconds:.1f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--minutes", type=int, default=60)
    args, settings = parser.parse_known_args()
    clips = sorted(args.corpus.glob("Raw/2iD-tVS8NPw/*.mp4"), key=lambda path: int(path.stem))
    with tempfile.TemporaryDirectory() as name:
        short, long = Path(name, "short"), Path(name, "long")
        short.mkdir()
        long.mkdir()
        shutil.copy(clips[0], short)
        write_minute(clips, Path(name, "minute.mp4"))
        repeat(Path(name, "minute.mp4"), args.minutes, long / "recording.mp4")
        measure("one clip", short, settings)
        measure(f"{args.minutes} minutes", long, settings)


if __name__ == "__main__":
    main()
