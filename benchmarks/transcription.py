"""Times the transcription of one recording beside faster-whisper's, and counts the word errors.

    python benchmarks/transcription.py MOSI_FOLDER [--minutes 10] [--peer PYTHON] [--set K=V]...

The recording joins clips with pauses of 0.5 to 2 s. Both sides are whole processes that find the
speech, decode it greedily with whisper-small, and time each word. `--peer` is the Python of an
environment with faster-whisper, transformers and torch; the last two convert the model, untimed.
"""

import argparse
import json
import subprocess
import tempfile
from itertools import accumulate
from pathlib import Path

import numpy as np
from measure import TUNED_ON, stages_of, timed
from segmentation import RATE, edits, join, plain, sound_of

from affectmake.corpus import read_corpus
from affectmake.settings import load_setup
from affectmake.util.hardware import usable_cores
from affectmake.util.memo import FileMemo
from affectmake.util.tables import read_own_table
from affectmake.weights.index import WeightsIndex
from affectmake.weights.request import requests_of

MEAN_PAUSE = 1.25


def choose_clips(args, rng):
    clips = read_corpus(args.corpus.resolve()).utterances
    clips = [clip for clip in clips if (clip.video in TUNED_ON) == args.tuning]
    if args.shuffle:
        clips = [clips[index] for index in rng.permutation(len(clips))]
    ends = accumulate(len(sound_of(clip.media)) / RATE + MEAN_PAUSE for clip in clips)
    return [clip for clip, end in zip(clips, ends, strict=True) if end <= 60 * args.minutes]


def run_ours(root, precision, settings):
    out = root / precision
    command = ["-m", "affectmake", "run", root / "sound", "-o", out, "--until", "features"]
    command += ["--features", "waveform", "--set", "speakers.find=false"]
    cost = timed(*command, "--set", f"precision={precision}", *settings)
    jobs = json.loads((out / "run.json").read_text())["jobs"].values()
    text = " ".join(row["text"] for row in read_own_table(out / "utterances.csv"))
    return cost, text, stages_of(jobs)


def convert(root, python):
    settings = load_setup([{"corpus": root, "out": root}]).settings.transcript
    index = WeightsIndex(root, FileMemo(root / "files.json"))
    index.fetch({"transcript": settings})
    command = [Path(python).with_name("ct2-transformers-converter"), "--output_dir", root / "model"]
    command += ["--model", index.find(requests_of(settings)[0]).folder]
    files = ["tokenizer.json", "preprocessor_config.json"]
    subprocess.run([*command, "--copy_files", *files], check=True, capture_output=True)


def run_peer(root, python, numbers, batch):
    files = (root / "model", root / "sound/joined.wav", root / "words.json")
    script = Path(__file__).with_name("peer_whisper.py")
    cost = timed(script, *files, numbers, batch, usable_cores(), python=python)
    return cost, "".join(word for _, _, word in json.loads(files[-1].read_text())), ""


def show(side, true, cost, text, stages):
    errors = edits(true, plain(text)) / len(true)
    print(f"{side:<36} {cost.seconds:6.1f} s {errors:.1%} word errors, {cost.memory}")
    print(f"    {stages}\n" if stages else "", end="", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--tuning", action="store_true", help="join the videos tuned on")
    parser.add_argument("--shuffle", action="store_true", help="change the speaker at most clips")
    parser.add_argument("--sides", default="exact,fast", help="our precisions")
    parser.add_argument("--peer", metavar="PYTHON")
    parser.add_argument("--batches", default="1,8", help="the peer's sizes")
    args, settings = parser.parse_known_args()
    rng = np.random.default_rng(0)
    clips = choose_clips(args, rng)
    true = plain(" ".join(clip.text for clip in clips))
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        spans = join(clips, root / "sound/joined.wav", rng)
        print(f"{len(clips)} clips, {spans[-1][1]:.0f} s, {len(true)} words", flush=True)
        for precision in filter(None, args.sides.split(",")):
            show(precision, true, *run_ours(root, precision, settings))
        if args.peer:
            convert(root, args.peer)
            for numbers in ("float32", "int8"):
                for batch in args.batches.split(","):
                    side = f"faster-whisper, {numbers}, batch {batch}"
                    show(side, true, *run_peer(root, args.peer, numbers, batch))


if __name__ == "__main__":
    main()
