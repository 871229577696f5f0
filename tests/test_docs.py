"""The manual's examples run."""

import os
import re
import tomllib

import numpy as np
import pytest
import yaml
from support import ROOT, cli, noise, read_feature, read_run, run_here, write_media, write_rows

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
    assert list(setup.experiments) == ["hfu-bert", "text-only", "no-text"]
    assert setup.extractors["roberta"][1].model == "FacebookAI/roberta-base"


def test_settings_for_another_language():
    layer = yaml.safe_load(example("recordings.md", "yaml"))
    assert load_setup([{"corpus": "c", "out": "o"}, layer]).settings.transcript.language == "german"


def test_a_plug_in_installed_as_a_package(tmp_path):
    entry = tomllib.loads(example("extending.md", "toml"))["project"]["entry-points"]
    ((group, modules),) = entry.items()
    site = tmp_path / "site"
    (site / "mine-1.dist-info").mkdir(parents=True)
    (site / "mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    (site / "mine-1.dist-info/entry_points.txt").write_text(f"[{group}]\npeak={modules['peak']}\n")
    (site / "mine").mkdir()
    (site / "mine/__init__.py").touch()
    (site / "mine/peak.py").write_text(example("extending.md", "python"))
    write_media(tmp_path / "a.wav", sound=noise(1))
    corpus, out = write_rows(tmp_path / "utterances.csv", [{"media": "a.wav"}]), tmp_path / "out"

    def computed():
        cli("run", corpus, "-o", out, "--features", "peak", env=os.environ | {"PYTHONPATH": site})
        return read_run(out)["computed"]

    assert [computed(), computed()] == [{"peak": 1}, {}]
    (site / "mine/helper.py").write_text("# Any file of the package counts.")
    assert computed() == {"peak": 1}
