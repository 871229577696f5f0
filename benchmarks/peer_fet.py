"""Runs MMSA-FET 0.4.1's own job. It needs the Python of an environment that has MMSA-FET.

PYTHON benchmarks/peer_fet.py FOLDER WORKERS BERT_FOLDER
"""

import argparse
from pathlib import Path

FRAMES = {"feature_set": "IS10", "feature_level": "LowLevelDescriptors"}
MESH = {"refine_landmarks": True, "min_detection_confidence": 0.35, "min_tracking_confidence": 0.5}
CONFIG = {
    "audio": {"tool": "opensmile", "sample_rate": 16000, "args": FRAMES},
    "video": {"tool": "mediapipe", "fps": 10, "args": {"face_mesh": MESH, "visualize": False}},
    "text": {"model": "bert", "device": "cpu", "args": {}},
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("workers", type=int)
    parser.add_argument("bert")
    args = parser.parse_args()
    from MSA_FET import run_dataset

    folder, workers = args.folder.resolve(), args.workers
    CONFIG["text"]["pretrained"] = args.bert
    run_dataset(
        CONFIG,
        dataset_dir=folder,
        out_file=folder / f"features-{workers}.pkl",
        num_workers=workers,
        tmp_dir=folder / "tmp",
        log_dir=folder / "log",
    )
