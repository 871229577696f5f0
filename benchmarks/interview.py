"""Times `--preset behaviour` on a long 1080p recording of two people, from an empty cache.

    python benchmarks/interview.py MOSI_FOLDER OUT [--minutes 60] [--set KEY=VALUE]...

The recording repeats a minute in which two MOSI speakers take turns side by side, in H.264 at 30
frames a second. The listener's face goes on moving, and both mouths move all the time.
"""

import argparse
import itertools
import json
import resource
import shutil
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from measure import stages_of, timed
from recording import repeat
from segmentation import RATE, sound_of

from affectmake.util.tables import read_own_table

FPS, WIDTH, HEIGHT = 30, 1920, 1080
VIDEOS = ("2iD-tVS8NPw", "03bSnISJMiM")
GAP, LONGEST = 0.6, 8


def halves(clips):
    """The middle of each frame, enlarged to half of the picture, as planes of YUV."""
    for clip in clips:
        with av.open(clip) as source:
            for frame in source.decode(video=0):
                width = max(round(frame.width * HEIGHT / frame.height / 4) * 4, WIDTH // 2)
                luma = frame.reformat(width, HEIGHT, "yuv420p").to_ndarray()
                # Each row of the array's lower part holds two rows of a colour plane.
                colour, left = luma[HEIGHT:].reshape(HEIGHT, -1), (width - WIDTH // 2) // 4
                yield luma[:HEIGHT, 2 * left :][:, : WIDTH // 2], colour[:, left:][:, : WIDTH // 4]


def write_minute(pair, path):
    listeners = [halves(itertools.cycle(clips[::-1])) for clips in pair]
    turns = itertools.cycle(turn for both in zip(*pair, strict=False) for turn in enumerate(both))
    sound, shown = np.zeros((60 + LONGEST) * RATE, np.float32), 0
    with av.open(path, "w") as out:
        video = out.add_stream("libx264", FPS, {"preset": "superfast"}, width=WIDTH, height=HEIGHT)
        audio = out.add_stream("aac", RATE, layout="mono")
        while shown < 60 * FPS:
            side, clip = next(turns)
            voice = sound_of(clip)
            sound[shown * RATE // FPS :][: len(voice)] = voice
            speaking = itertools.chain(halves([clip]), listeners[side])
            for _ in range(min(round((len(voice) / RATE + GAP) * FPS), 60 * FPS - shown)):
                both = [next(speaking), next(listeners[1 - side])][:: 1 - 2 * side]
                luma, colour = map(np.hstack, zip(*both, strict=True))
                planes = np.vstack([luma, colour.reshape(-1, WIDTH)])
                frame = av.VideoFrame.from_ndarray(planes, "yuv420p")
                frame.pts, frame.time_base, shown = shown, Fraction(1, FPS), shown + 1
                out.mux(video.encode(frame))
        frame = av.AudioFrame.from_ndarray(sound[None, : 60 * RATE], "fltp", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        out.mux([*video.encode(None), *audio.encode(frame), *audio.encode(None)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--minutes", type=int, default=60)
    args, settings = parser.parse_known_args()
    folder, minute = args.out / f"{args.minutes}-minutes", args.out / "minute.mp4"
    folder.mkdir(parents=True, exist_ok=True)
    if not minute.exists():
        clips = (sorted(args.corpus.glob(f"Raw/{video}/*.mp4")) for video in VIDEOS)
        pair = [[c for c in each if 2 <= len(sound_of(c)) / RATE <= LONGEST] for each in clips]
        write_minute(pair, partial := minute.with_stem("unfinished"))
        partial.rename(minute)
    repeat(minute, args.minutes, folder / "interview.mp4")

    shutil.rmtree(out := folder.with_suffix(".out"), ignore_errors=True)
    run = ["-m", "affectmake", "run", folder, "-o", out, "--preset", "behaviour", *settings]
    cost, used = timed(*run), resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{args.minutes} minutes: {cost.seconds:.0f} s, {cost.memory}", end=", ")
    print(f"{used.ru_utime + used.ru_stime:.0f} s of processor time")
    for title, job in json.loads((out / "run.json").read_text())["jobs"].items():
        print(f"  {title}: {job['seconds']} s, {job['peak_mb']} MB; {stages_of([job])}")
    for row in read_own_table(out / "behaviour.csv"):
        names = ("speaker", "talk_seconds", "turns", "response_seconds", "face_share")
        print(" ", {name: row[name] for name in names})
    print(f"report.html: {(out / 'report.html').stat().st_size / 1e6:.2f} MB")
    print(f"an idle run: {timed(*run).seconds:.1f} s")


if __name__ == "__main__":
    main()
