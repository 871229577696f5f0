"""Times each feature by itself over a corpus, as a whole process with a cold cache.

    python benchmarks/costs.py CORPUS OUT [--features a,b,c] [--set KEY=VALUE]...

The face track comes first, so the other face features are timed without it. OUT must be new. Run it
on an idle machine, with the weights already fetched.
"""

import argparse
import json
from pathlib import Path

from measure import timed

from affectmake.corpus import read_corpus
from affectmake.media.recordings import survey
from affectmake.store.recipes import Clip

FEATURES = "is10,is10_lld,librosa,logmel,soundnet,vggish,speech,words,bert"
FEATURES += ",faces,openface,resnet50,vgg16"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--features", default=FEATURES)
    args, settings = parser.parse_known_args()
    args.out.mkdir()
    utterances = read_corpus(args.corpus.resolve()).utterances
    recordings = survey({u.media for u in utterances}, None)
    minutes = sum(Clip.of(u, recordings).seconds for u in utterances) / 60
    print(f"{len(utterances)} utterances, {minutes:.1f} minutes")
    for name in args.features.split(","):
        run = ["-m", "affectmake", "run", args.corpus, "-o", args.out, "--until", "features"]
        seconds = timed(*run, "--features", name, *settings).seconds
        jobs = json.loads((args.out / "run.json").read_text())["jobs"].values()
        size = (args.out / "features" / f"{name}.h5").stat().st_size / 1e6
        print(
            f"{name:10} {seconds / minutes:5.1f} s and {size / minutes:5.2f} MB a minute; "
            f"largest job {max(job['peak_mb'] for job in jobs) / 1000:.1f} GB",
            flush=True,
        )


if __name__ == "__main__":
    main()
