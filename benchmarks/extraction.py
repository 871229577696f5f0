"""Times cold extraction beside the plain script, its batched version and MMSA-FET.

    python benchmarks/extraction.py MOSI_FOLDER [--peer PYTHON] [--work all,four,peer]

All are whole processes on the same clips with the same weights, and their values are compared.
`--peer` is the Python of an environment with MMSA-FET (docs/speed.md). The clips need 30 frames a
second and AAC sound, as MMSA's have. Run it on an idle machine.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path

import numpy as np
from measure import add_sample, agreement, listed, sample, stages_of, timed, values_of
from seeded import weights_settings

from affectmake.files import workflow_root
from affectmake.util.tables import format_table

HERE = Path(__file__).resolve().parent
WORK = {
    "all": "is10,librosa,soundnet,vggish,openface,vgg16,resnet50,bert,words",
    "four": "is10,vgg16,resnet50,bert",
    "peer": "is10_lld,openface,bert",
}
SIDES = "plain,batched,exact,fast,snakemake"


def write_settings(folder, name, settings):
    (folder / f"{name}.json").write_text(json.dumps(settings))
    return f"{name}.json"


def run_script(folder, side, settings):
    arguments = ["--config", write_settings(folder, side, settings)]
    arguments += ["--batch", 16 if side == "batched" else 1]
    cost = timed(HERE / "plain.py", "../clips.csv", side, *arguments, cwd=folder)
    return cost, listed(json.loads((folder / side / "stages.json").read_text()))


def run_ours(folder, side, settings):
    ours = {"corpus": "../clips.csv", "out": side, "until": "features"}
    ours["precision"] = "fast" if side == "fast" else "exact"
    file = write_settings(folder, side, settings | ours)
    if side == "snakemake":
        command = ["snakemake", "-s", workflow_root() / "Snakefile", "-c", "all", "--configfile"]
    else:
        command = ["affectmake", "run", "../clips.csv", "-o", side, "--config"]
    cost = timed("-m", *command, file, cwd=folder)
    return cost, stages_of(json.loads((folder / side / "run.json").read_text())["jobs"].values())


def run_peer(folder, clips, python, settings):
    """At each worker count up to one more than the cores; the fastest counts."""
    rows = []
    for number, clip in enumerate(clips):
        (folder / "Raw" / clip.video).mkdir(parents=True, exist_ok=True)
        (folder / "Raw" / clip.video / f"{number}.mp4").symlink_to(clip.media)
        rows.append((clip.video, number, clip.text, 0, "", "", "", "Neutral", "train"))
    labels = ["label", "label_T", "label_A", "label_V", "annotation"]
    columns = ["video_id", "clip_id", "text", *labels, "mode"]
    (folder / "label.csv").write_bytes(format_table(columns, rows))
    bert, costs = settings["bert"]["model"], []
    for workers in range(1, os.cpu_count() + 2):
        costs.append(timed(HERE / "peer_fet.py", folder, workers, bert, cwd=folder, python=python))
        show(f"MMSA-FET, {workers}", costs[-1], "", None)
    return min(costs)


def show(side, cost, stages, baseline):
    ratio = f"{baseline.seconds / cost.seconds:5.2f}x" if baseline else ""
    print(f"  {side:<12} {cost.seconds:7.1f} s {ratio} {cost.memory}")
    if stages:
        print("     ", stages, flush=True)


def compare(folder, features):
    for name in features if (folder / "exact").exists() else ():
        exact = values_of(folder / "exact", name)
        if (folder / "plain").exists():
            plain = [np.load(folder / "plain" / f"{id_}.npz").get(name) for id_ in exact]
            plain = [0 * a if b is None else b for a, b in zip(exact.values(), plain, strict=True)]
            print(f"  {name:<9} exact to plain: {agreement(list(exact.values()), plain)}")
        if (folder / "fast").exists():
            fast = list(values_of(folder / "fast", name).values())
            print(f"  {name:<9} fast to exact:  {agreement(fast, list(exact.values()))}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    add_sample(parser, clips=60)
    parser.add_argument("--work", default=",".join(WORK))
    parser.add_argument("--sides", default=SIDES, help="the first is the baseline")
    parser.add_argument("--peer", metavar="PYTHON")
    args = parser.parse_args()
    clips = sample(args)

    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        rows = [(clip.id, str(clip.media), clip.text) for clip in clips]
        (root / "clips.csv").write_bytes(format_table(["id", "media", "text"], rows))
        weights = weights_settings(root / "weights", may_fetch=True)
        for work in args.work.split(","):
            folder, features, baseline = root / work, WORK[work].split(","), None
            folder.mkdir()
            print(f"{', '.join(features)}. Under each side, its seconds by stage:", flush=True)
            settings = weights | {"features": features, "device": "cpu"}
            sides = args.sides.split(",")
            if work == "peer":
                settings |= {"video": {"fps": 10}, "openface": {"backend": "mesh"}}
                sides = [side for side in sides if side not in ("plain", "batched")]
                baseline = args.peer and run_peer(folder, clips, args.peer, settings)
            for side in sides:
                run = run_script if side in ("plain", "batched") else run_ours
                cost, stages = run(folder, side, settings)
                baseline = baseline or cost
                show(side, cost, stages, baseline)
            compare(folder, features)


if __name__ == "__main__":
    main()
