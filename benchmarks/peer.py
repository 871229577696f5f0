"""Runs MMSA-FET 0.4.1's own job. It needs the Python of an environment that has MMSA-FET.

PYTHON benchmarks/peer.py FOLDER WORKERS BERT_FOLDER
"""

import sys
from pathlib import Path

from MSA_FET import run_dataset

FRAMES = {"feature_set": "IS10", "feature_level": "LowLevelDescriptors"}
MESH = {"refine_landmarks": True, "min_detection_confidence": 0.35, "min_tracking_confidence": 0.5}
CONFIG = {
    "audio": {"tool": "opensmile", "sample_rate": 16000, "args": FRAMES},
    "video": {"tool": "mediapipe", "fps": 10, "args": {"face_mesh": MESH, "visualize": False}},
    "text": {"model": "bert", "device": "cpu", "pretrained": sys.argv[3], "args": {}},
}

if __name__ == "__main__":
    folder, workers = Path(sys.argv[1]).resolve(), int(sys.argv[2])
    run_dataset(
        CONFIG,
        dataset_dir=folder,
        out_file=folder / f"features-{workers}.pkl",
        num_workers=workers,
        tmp_dir=folder / "tmp",
        log_dir=folder / "log",
    )
