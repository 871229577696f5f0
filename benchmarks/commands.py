"""Times the commands that need no training, on a small and a large input, from an empty cache.

    python benchmarks/commands.py MOSI_FOLDER [--clips 6,60]

Each is a whole process, on half of the sample; `evaluate` reads the other half.
`interview.py` has the behaviour preset on a long recording.
"""

import argparse
import tempfile
from argparse import Namespace
from pathlib import Path

from measure import sample, timed

from affectmake.util.tables import format_table

SPLITS = ("train", "valid", "test", "train", "train")


def commands(folder):
    table, out, exported = folder / "clips.csv", folder / "out", folder / "exported"
    probes = ["--set", "train.models=[probe]"]
    return {
        "--preset behaviour": ["run", table, "-o", folder / "behaviour", "--preset", "behaviour"],
        "--preset affect": ["run", table, "-o", folder / "affect", "--preset", "affect"],
        "export overlay": [
            "export",
            folder / "behaviour",
            "--format",
            "overlay",
            "--to",
            folder / "v",
        ],
        "a probe of is10 and bert": [
            "run",
            table,
            "-o",
            out,
            "--features",
            "is10,bert,words",
            *probes,
        ],
        "evaluate": ["evaluate", out, folder / "others.csv", "-o", folder / "evaluated"],
        "export mmsa": ["export", out, "--format", "mmsa", "--to", exported],
        "import of that OUT": [
            "run",
            out,
            "-o",
            folder / "imported",
            "--features",
            "is10,bert",
            *probes,
        ],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--clips", default="6,60")
    args = parser.parse_args()
    for count in map(int, args.clips.split(",")):
        clips = sample(Namespace(corpus=args.corpus, clips=2 * count, seed=0, tuning=False))
        rows = [
            (clip.id, str(clip.media), clip.text, number % 7 - 3, SPLITS[number % len(SPLITS)])
            for number, clip in enumerate(clips)
        ]
        with tempfile.TemporaryDirectory() as name:
            columns = ["id", "media", "text", "label", "split"]
            Path(name, "clips.csv").write_bytes(format_table(columns, rows[:count]))
            Path(name, "others.csv").write_bytes(format_table(columns, rows[count:]))
            for title, words in commands(Path(name)).items():
                cost = timed("-m", "affectmake", *words)
                print(f"  {title}: {cost.seconds:.1f} s, {cost.memory}", flush=True)


if __name__ == "__main__":
    main()
