"""Times cold extraction beside the plain script, as whole processes, and compares their values.

    python benchmarks/extraction.py MOSI_FOLDER [--clips N] [--seed N]

It needs clips with 30 frames a second and AAC sound, as MMSA's are. Run it on an idle machine, with
the weights already fetched.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from affectmake.corpus import read_corpus
from affectmake.files import workflow_root
from affectmake.media.recordings import survey
from affectmake.store.feature_file import FeatureFile
from affectmake.tables import format_table

FEATURES = ["is10", "librosa", "vgg16", "resnet50", "bert", "words"]


def timed(*arguments, cwd):
    started = time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, arguments)], cwd=cwd, capture_output=True)
    if done.returncode:
        sys.exit(done.stderr.decode())
    return time.perf_counter() - started


def agreement(ours, plain, name):
    """Over the rows in which both sides found a face or a signal."""
    with FeatureFile(ours / "features" / f"{name}.h5") as file:
        a = np.vstack([file.rows(index).values for index in range(len(file.ids))])
        b = np.vstack([np.load(plain / f"{id_}.npz")[name] for id_ in file.ids])
    both = a.any(axis=1) & b.any(axis=1)
    a, b = a[both], b[both]
    error = np.linalg.norm(a - b) / np.linalg.norm(b)
    cosine = np.mean((a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1))
    return f"{both.sum()} of {len(both)} rows, relative error {error:.1e}, cosine {cosine:.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--clips", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    clips = random.Random(args.seed).sample(
        read_corpus(args.corpus.resolve()).utterances, args.clips
    )
    seconds = sum(r.seconds for r in survey([clip.media for clip in clips], None).values())
    print(f"{len(clips)} clips, {seconds:.0f} s of video; features: {', '.join(FEATURES)}")

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = [(clip.id, str(clip.media), clip.text) for clip in clips]
        (folder / "clips.csv").write_bytes(format_table(["id", "media", "text"], rows))
        features = ",".join(FEATURES)
        cli = ["-m", "affectmake", "run", "clips.csv", "-o", "cli", "--features", features]
        snakemake = ["-m", "snakemake", "-s", workflow_root() / "Snakefile", "--cores", "all"]
        snakemake += ["--config", "corpus=clips.csv", "out=snakemake", f"features={features}"]

        plain = timed(
            Path(__file__).resolve().with_name("plain.py"), "clips.csv", "plain", cwd=folder
        )
        print(f"plain script    {plain:7.1f} s", flush=True)
        for title, command in [("cli", cli), ("snakemake", snakemake)]:
            cold = timed(*command, cwd=folder)
            jobs = json.loads((folder / title / "run.json").read_text())["jobs"]
            idle = timed(*command, cwd=folder)
            print(f"{title:<15} {cold:7.1f} s  {plain / cold:.2f}x faster; idle run {idle:.1f} s")
            for job, cost in jobs.items():
                print(f"  {job:<18} {cost['seconds']:6.1f} s {cost['peak_mb']:6} MB", flush=True)
        for feature in FEATURES:
            print(f"{feature:<9} {agreement(folder / 'cli', folder / 'plain', feature)}")


if __name__ == "__main__":
    main()
