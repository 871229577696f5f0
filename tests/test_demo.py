"""The whole pipeline with its real networks."""

import h5py
import numpy as np
from support import cli, read_feature, read_rows, read_run, write_rows

WIDTHS = {"is10": 1582, "librosa": 33, "vgg16": 4096, "resnet50": 2048, "bert": 768, "words": 1}


def test_demo_and_one_edit(tmp_path):
    out = tmp_path / "demo"
    said = cli("demo", out)
    assert "toy" in said and "mean nothing" in said
    assert read_run(out)["computed"] == dict.fromkeys([*WIDTHS, "faces"], 24)

    utterances = read_rows(out / "utterances.csv")
    for name, width in WIDTHS.items():
        with h5py.File(out / "features" / f"{name}.h5") as file:
            assert file["id"].asstr()[:].tolist() == [row["id"] for row in utterances]
            assert file["values"].shape == (file["offsets"][-1], width)
            assert file["values"].dtype == np.float32 and np.isfinite(file["values"]).all()
            assert len(set(file["columns"])) == width and file["valid"][:].mean() > 0.95
    words = read_feature(out, "words")
    assert np.concatenate([own["values"] for own in words.values()]).mean() > 0.9  # intelligible
    for row in utterances:
        times = words[row["id"]]["times"].ravel()
        assert np.all(np.diff([float(row["start"]), *times, float(row["end"])]) > -1e-9)
    scores = {(row["split"], row["metric"]): row["n"] for row in read_rows(out / "metrics.csv")}
    assert scores["test", "mae"] == scores["valid", "acc7"] == "4"
    assert len(read_rows(out / "predictions.csv")) == 8

    manifest = out / "corpus" / "utterances.csv"
    first, *rest = read_rows(manifest)
    write_rows(manifest, [first | {"text": "I loved each minute of it."}, *rest])
    cli("demo", out)
    assert read_run(out)["computed"] == {"bert": 1, "words": 1}
    assert read_run(out)["trained"] == ["hfu-bert"]


def test_demo_leaves_other_folders_alone(tmp_path):
    (tmp_path / "metrics.csv").write_text("mine")
    assert "holds other files" in cli("demo", tmp_path, fails=True)
    assert [path.name for path in tmp_path.iterdir()] == ["metrics.csv"]
