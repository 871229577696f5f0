"""How many faces a second one worker can give a GPU: it decodes, follows and cuts out, and no more.

python benchmarks/feed.py MOSI_FOLDER [--clips 60] [--fps 5]
"""

import argparse
import time
from pathlib import Path

import av
import numpy as np
import torch
from measure import add_sample, sample

from affectmake.corpus.clip import Clip
from affectmake.extractors.base import FaceExtractor
from affectmake.extractors.faces import Faces, Video
from affectmake.media.recordings import survey
from affectmake.runners.face import FaceDriver
from affectmake.runners.work import Task
from affectmake.schema import Section
from affectmake.util.hardware import tune_process

WORKERS = 8


class Free(FaceExtractor):
    """A network that costs nothing. A real one gets these patches, and aligns them on the GPU."""

    name = "free"

    def extract(self, faces):
        return np.array([[face.patch.size] for face in faces])


def height_of(clip):
    with av.open(clip.media) as container:
        return container.streams.video[0].cctx.height


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--fps", type=float, default=5)
    add_sample(parser, clips=60)
    args = parser.parse_args()
    tune_process()
    torch.set_num_threads(1)
    clips = [clip for clip in sample(args) if height_of(clip) == 360]
    recordings = survey([clip.media for clip in clips], None)
    tasks = [Task(Clip.of(clip, recordings), ("faces", "free")) for clip in clips]
    finder, free = Faces(Video(fps=args.fps, min_face=0.08)), Free(Section())
    finder.load("cpu")
    free.number_columns(1)
    driver = FaceDriver({"faces": finder, "free": free}, finder, None)
    started = time.perf_counter()
    faces = sum(rows.valid.sum() for _, name, rows in driver.run(tasks, False) if name == "free")
    rate = faces / (time.perf_counter() - started)
    print(f"{len(clips)} of them are 360p, with {faces} faces")
    print(f"{rate:.0f} a second from one worker, or {WORKERS * rate:.0f} from {WORKERS}")


if __name__ == "__main__":
    main()
