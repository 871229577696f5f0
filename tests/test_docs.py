"""The manual's examples run."""

import re

import numpy as np
import pytest
import yaml
from support import ROOT, noise, read_feature, run_here, write_media, write_rows

from affectmake.settings import load_setup


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)[1]


def test_plug_in_and_reading_a_feature_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_media(tmp_path / "review1_1.wav", sound=noise(1))
    corpus = write_rows(tmp_path / "utterances.csv", [{"media": "review1_1.wav"}])
    (tmp_path / "peak.py").write_text(example("extending.md", "python"))
    run_here(corpus, "OUT", plugins=["peak.py"], features="peak,librosa", peak={"gain": 2})
    peak = read_feature(tmp_path / "OUT", "peak")["review1_1"]["values"]
    assert peak.item() == pytest.approx(2 * np.abs(noise(1)).max())

    names = {}
    exec(example("formats.md", "python"), names)
    assert names["values"].shape == (44, 33)


def test_variants_and_experiments():
    layer = yaml.safe_load(example("settings.md", "yaml"))
    setup = load_setup([{"corpus": "c", "out": "o"}, layer])
    assert list(setup.experiments) == ["hfu-bert", "text-only"]
    assert setup.extractors["roberta"][1].model == "FacebookAI/roberta-base"
