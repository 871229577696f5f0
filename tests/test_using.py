"""The report, prediction, exports and the Python interface, on one trained folder."""

import json
import pickle
import shutil
from html.parser import HTMLParser

import h5py
import numpy as np
import pytest
from lessons import signed_rows
from support import (
    TOYS,
    face,
    noise,
    read_feature,
    read_rows,
    run_here,
    shared,
    speech,
    write_media,
    write_rows,
)

import affectmake
from affectmake.cli import main
from affectmake.planning.tables import report_page, result_tables
from affectmake.prediction.inference import Request, predict
from affectmake.util.errors import UserError

MARKUP = '=1+1 <script>alert("good")</script>'


def predicted(folder, *media, experiment=None, settings=(), allow_different=False):
    rows = predict(Request(folder, media, experiment, settings, allow_different))
    return {(row["id"], row["target"]): row["prediction"] for row in rows}


@pytest.mark.parametrize("model", ["hfu-bert", "dff-atmf", "best"])
def test_predict_reproduces_the_test_split_here_and_from_a_copy(teach, tmp_path, tiny_bert, model):
    rows = signed_rows(tmp_path, lambda text, sound: text + sound, levels=(0.2, 0.5))
    for n, row in enumerate(rows):
        write_media(tmp_path / f"{n}.wav", sound=noise(1, n) + row["label"] / 4)
        row |= {"media": f"{n}.wav", "kind": "abc"[n % 3], "side": "xy"[n % 2]}
    given = [{"plugins": [TOYS], "bert": {"model": tiny_bert}, "words": {"model": tiny_bert}}]
    baselines = ["majority", "probe"] if model == "best" else []
    run = teach(rows, model, train={"targets": ["label", "kind", "side"], "baselines": baselines})
    clips = tmp_path / "clips"
    clips.mkdir()
    for n in (65, 70, 79):  # without the utterances before them
        shutil.copy(tmp_path / f"{n}.wav", clips / f"renamed {n}.wav")

    def expected(experiment, ids):
        return {
            (row["id"], row["target"]): pytest.approx(float(own), abs=1e-4)
            if row["target"] == "label"
            else own
            for row in read_rows(run.out / "predictions.csv")
            if row["experiment"] == experiment and row["id"] in ids and (own := row["prediction"])
        }

    for experiment in [model, *baselines]:
        found = predicted(run.out, clips, experiment=experiment)
        assert len(found) == 9 and found == expected(experiment, ["u65", "u70", "u79"])

    main(["export", str(run.out), "--format=model", f"--experiment={model}", f"--to={tmp_path}/m"])
    wanted = expected(model, [row["id"] for row in rows[-16:]])
    shutil.rmtree(run.out)
    assert {path.suffix for path in (tmp_path / "m").rglob("*.*")} == {".json", ".safetensors"}
    given[0]["variants"] = {"best_text": {"model": tiny_bert}}
    table = write_rows(tmp_path / "test.csv", rows[-16:])
    assert predicted(tmp_path / "m", table, settings=given) == wanted


@pytest.fixture
def run(teach, tmp_path):
    rows = signed_rows(tmp_path, lambda text, sound: float(text + sound), levels=(0.2, 0.6))
    write_media(tmp_path / "face.mkv", [face()] * 10, np.repeat([0.2, 0.6], 8000))
    rows[10] |= {"media": "face.mkv", "text": MARKUP}
    return teach(
        rows, "probe", features="level,bert,words,colour", train={"baselines": ["majority"]}
    )


def test_predict_chooses_on_validation_and_keeps_to_the_recipes(run, tmp_path):
    (tmp_path / "broken.wav").write_text("no sound")
    write_media(tmp_path / "new.wav", sound=np.repeat([0.2, 0.6], 8000))
    table = write_rows(
        tmp_path / "new.csv", [{"media": "new.wav", "text": "good a"}, {"media": "broken.wav"}]
    )
    assert predicted(run.out, table) == {
        ("new", "label"): pytest.approx(2, abs=0.3),
        ("broken", "label"): None,
    }
    with pytest.raises(UserError, match=r"video\.fps changed from 5 to 2"):
        predicted(run.out, table, settings=[{"video": {"fps": 2}}])
    assert predicted(run.out, table, settings=[{"video": {"fps": 2}}], allow_different=True)


def export(run, *arguments):
    main(["export", str(run.out), *map(str, arguments)])


def test_csv(run, tmp_path):
    export(run, "--format=csv", "--features=level,colour", "--to", tmp_path / "all.csv")
    rows = {row["id"]: row for row in read_rows(tmp_path / "all.csv")}
    assert rows["u10"]["text"] == f"'{MARKUP}" and float(
        rows["u10"]["level.level"]
    ) == pytest.approx(0.4)
    assert rows["u10"]["colour.red"] and not rows["u0"]["colour.red"]

    for per, values in {"frame": [0.2] * 5 + [0.6] * 5, "word": [0.2, 0.6]}.items():
        export(run, "--format=csv", f"--per={per}", "--to", tmp_path / per)
        own = [row for row in read_rows(tmp_path / per / "level.csv") if row["id"] == "u10"]
        assert [float(row["level.level"]) for row in own] == pytest.approx(values)
    assert [row["token"] for row in own] == f"'{MARKUP}".split()

    before = (run.out / "metrics.csv").read_bytes(), (tmp_path / "utterances.csv").read_bytes()
    for own in (run.out / "metrics.csv", tmp_path / "utterances.csv"):
        with pytest.raises(SystemExit):
            export(run, "--format=csv", "--to", own)
    assert before == ((run.out / "metrics.csv").read_bytes(), own.read_bytes())


def test_csd(run, tmp_path):
    export(run, "--format=csd", "--to", tmp_path / "csd")
    with h5py.File(tmp_path / "csd/level.csd") as file:
        assert json.loads(file["level/metadata/dimension names"][0]) == ["level"]
        assert len(file["level/data"]) == 20 and file["level/data/2/features"].shape == (40, 1)
    with h5py.File(tmp_path / "csd/bert.csd") as file:
        assert file["bert/data/2/features"].shape == (8, 32)
        assert np.isfinite(file["bert/data/2/intervals"]).all()
    with h5py.File(tmp_path / "csd/labels.csd") as file:
        labels = [float(row["label"]) for row in read_rows(run.out / "utterances.csv")[8:12]]
        assert file["labels/data/2/features"][:, 0].tolist() == labels


@pytest.mark.parametrize("aligned", [False, True])
def test_mmsa(run, tmp_path, tiny_bert, aligned):
    export(run, "--format=mmsa", "--to", tmp_path / "m.pkl", *["--aligned"] * aligned)
    data = pickle.loads((tmp_path / "m.pkl").read_bytes())
    assert [len(data[split]["id"]) for split in ("train", "valid", "test")] == [48, 16, 16]
    train = data["train"]
    assert train["id"][0] == "0$_$u0" and train["text"].shape == (48, 50, 32)
    word = 5 if train["raw_text"][0].startswith("good") else 6
    assert train["text_bert"][0, :, :5].tolist() == [[2, word, 7, 3, 0], [1, 1, 1, 1, 0], [0] * 5]
    assert np.array_equal(train["text"][0, :4], read_feature(run.out, "bert")["u0"]["values"])
    if aligned:
        assert np.abs(train["audio"][0, :5, 0]) == pytest.approx([0.4, 0.2, 0.6, 0.4, 0])
        assert train["vision"].shape == (48, 50, 3) and "audio_lengths" not in train
    else:
        assert train["audio"].shape == (48, 10, 1) and train["audio_lengths"] == [10] * 48
        assert train["vision_lengths"][9:11] == [1, 5]


def test_mmsa_has_each_modalitys_labels_and_suits_numpy_1(teach, tmp_path):
    rows = signed_rows(tmp_path, lambda text, sound: text)
    run = teach([row | {"label_T": n / 100} for n, row in enumerate(rows)], "mean")
    export(run, "--format=mmsa", "--to", tmp_path / "m.pkl")
    content = (tmp_path / "m.pkl").read_bytes()
    assert pickle.loads(content)["valid"]["regression_labels_T"][:2] == pytest.approx([0.48, 0.49])
    assert b"numpy._core" not in content


class Tags(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.names, self.links, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, name, attributes):
        self.names.add(name)
        self.links += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, text):
        self.text += text


@pytest.mark.parametrize("for_sharing", [False, True])
def test_the_report_is_self_contained_and_shows_markup_as_text(run, for_sharing):
    page = report_page(run.plan, result_tables(run.plan))
    page.run["settings"]["report"]["for_sharing"] = for_sharing
    assert not page.is_current()
    page.write()
    tags = Tags((run.out / "report.html").read_text())
    assert page.is_current() and "script" not in tags.names
    assert all(link.startswith(("#", "data:")) for link in tags.links)
    for shown in (MARKUP in tags.text, "good" in tags.text, "img" in tags.names):
        assert shown != for_sharing
    names = [f"label-{n}.pdf" for n in ("labels", "modalities", "probe-predictions", "scores")]
    assert sorted(path.name for path in (run.out / "figures").iterdir()) == names
    (run.out / "figures" / names[0]).unlink()
    assert not page.is_current()
    score = f"{run.score('mae', experiment='probe'):.3f}"
    assert score in tags.text and f"probe & ${score}$" in (run.out / "tables.tex").read_text()


def test_the_python_interface_refuses_what_is_not_there(run, tmp_path):
    results = affectmake.open_results(run.out)
    assert results.table()["text"][10] == MARKUP and results.table("metrics")["n"].max() == 16
    copy = pickle.loads(pickle.dumps(results.dataset(["level"], split="valid")))
    assert len(copy) == 16 and copy[0]["level"].shape == (10, 1)
    with pytest.raises(UserError, match="did you mean 'level'"):
        results.rows("levle", "u0")
    with pytest.raises(UserError, match=r"absent\.wav: the file is missing"):
        affectmake.extract(tmp_path / "absent.wav", ["waveform"])
    (run.out / "run.json").write_text('{"finished": false}')
    with pytest.raises(UserError, match="has not finished"):
        affectmake.open_results(run.out)


def test_a_feature_extractor_loads_once_and_gives_the_same_values(tmp_path, tiny, monkeypatch):
    from affectmake.extractors.faces import Faces
    from affectmake.extractors.words import Words
    from affectmake.segmentation.transcript import Transcript

    loads = []
    for cls in (Faces, Words, Transcript):
        monkeypatch.setattr(
            cls, "load", lambda e, d, load=cls.load: loads.append(e.name) or load(e, d)
        )
    write_media(tmp_path / "a.mkv", [face()] * 18, speech())
    write_media(tmp_path / "b.mkv", [face()[:, ::-1]] * 20, speech(2.84, 4.81))
    settings = {name: tiny[name] for name in ("words", "transcript")}
    extractor = affectmake.FeatureExtractor(["words", "faces"], **settings)
    extractor.extract(tmp_path / "a.mkv")
    with pytest.raises(UserError, match="the file is missing"):
        extractor.extract(tmp_path / "absent.mkv", text="a")
    second = extractor.extract(tmp_path / "b.mkv")
    assert sorted(loads) == ["faces", "transcript", "words"]
    for name, rows in affectmake.extract(tmp_path / "b.mkv", list(second), **settings).items():
        assert rows.valid.all()
        np.testing.assert_equal(vars(second[name]), vars(rows))


def report_of(plan):
    report_page(plan, result_tables(plan)).write()
    return Tags((plan.output.root / "report.html").read_text()).text


@pytest.mark.parametrize("splits", [["train"], ["train", "test"]])
def test_the_report_of_a_target_that_validation_lacks(teach, tmp_path, splits):
    rows = signed_rows(tmp_path, lambda text, sound: text)
    rows = [row | {"rare": row["label"] if row["split"] in splits else ""} for row in rows]
    run = teach(rows, "best", features="level", train={"targets": ["label", "rare"]})
    assert ("Results for rare" in report_of(run.plan)) == ("test" in splits)


def test_the_report_of_classes_has_confusions_losses_and_attention(teach, tmp_path):
    rows = signed_rows(tmp_path, lambda text, sound: "<i>up" if text > 0 else "down")
    rows = [row | {"mood_%": row["label"]} for row in rows]
    run = teach(rows, "dff-atmf", train={"targets": ["mood_%"]})
    text = report_of(run.plan)
    for part in ("Confusions", "<i>up", "Loss of fusion", "Attention of audio", "Chen, Luo, Xu"):
        assert part in text
    assert r"Scores of mood\_\% on" in (run.out / "tables.tex").read_text()


@pytest.mark.parametrize("is_standard", [True, False])
def test_published_figures_stand_only_beside_their_own_split(tmp_path, is_standard):
    train = {"models": ["majority"], "baselines": [], "redraw_valid": not is_standard}
    (tmp_path / "letters").mkdir()
    for name in ("config.json", "model.safetensors"):
        (tmp_path / "letters" / name).write_text("1")
    settings = {"features": "letters", "letters": {"model": str(tmp_path / "letters")}}
    plan = run_here(shared("mosi_text"), tmp_path / "out", train=train, plugins=[TOYS], **settings)
    assert ("Self-MM" in report_of(plan)) == is_standard
