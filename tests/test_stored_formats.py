"""What a release stored stays usable. Each format has a sample in `data/`, never remade."""

import shutil

import pytest
from support import ROOT, read_feature, read_problems, run_here


@pytest.mark.parametrize("name", ["format_1"])
def test_an_old_store_is_reused(tmp_path, name):
    corpus = shutil.copytree(ROOT / "tests" / "data" / name, tmp_path / name)
    plan = run_here(corpus, tmp_path / "out", features="bert", store=corpus / "store")
    assert plan.missing == {}
    stored = read_feature(tmp_path / "out", "bert")["a"]
    assert stored["tokens"].tolist() == ["[CLS]", "good", "[SEP]"] and stored["values"].all()
    assert read_problems(tmp_path / "out") == {"b": ["no transcript"]}
