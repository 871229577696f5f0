"""What a release stored stays usable. Each format has a sample in `data/`, never remade."""

import shutil

import pytest
from support import ROOT, read_feature, read_problems, run_here, speech, write_media, write_rows

from affectmake.prediction import Request, predict


@pytest.mark.parametrize("name", ["format_1"])
def test_an_old_store_is_reused(tmp_path, name):
    corpus = shutil.copytree(ROOT / "tests" / "data" / name, tmp_path / name)
    plan = run_here(corpus, tmp_path / "out", features="bert", store=corpus / "store")
    assert plan.missing == {}
    stored = read_feature(tmp_path / "out", "bert")["a"]
    assert stored["tokens"].tolist() == ["[CLS]", "good", "[SEP]"] and stored["values"].all()
    assert read_problems(tmp_path / "out") == {"b": ["no transcript"]}


@pytest.mark.parametrize("name", ["format_1_model"])
def test_an_old_model_still_predicts(tmp_path, name):
    write_media(tmp_path / "a.wav", sound=speech())
    table = write_rows(tmp_path / "a.csv", [{"media": "a.wav"}])
    (row,) = predict(Request(ROOT / "tests/data" / name, [table], None, [], allow_different=True))
    assert row["prediction"] == pytest.approx(-3.8026, abs=1e-3)
