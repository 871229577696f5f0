import json

import numpy as np
import pytest
from affectmake.training.aligned import pool
from affectmake.training.metrics import class_scores, regression_scores
from safetensors.numpy import load_file
from sklearn import metrics as reference
from support import RATE, TOYS, read_problems, read_rows, run_here, write_media, write_rows

from affectmake.errors import UserError
from affectmake.extractors import Rows
from affectmake.extractors.words import Words
from affectmake.memo import FileMemo
from affectmake.pipeline.plan import make_plan
from affectmake.settings import load_setup

SPLITS = ["train"] * 48 + ["valid"] * 16 + ["test"] * 16


@pytest.fixture
def train(tmp_path, tiny_bert, monkeypatch):
    """Trains a small HFU-BERT. In place of the aligner, each word takes half a second."""

    def evenly(self, sounds):
        return [
            Rows(
                np.ones((len(w), 1)),
                (np.arange(len(w))[:, None] + [0, 1]) / 2,
                None,
                w,
                range(len(w)),
            )
            for w in (sound.text.split() for sound in sounds)
        ]

    monkeypatch.setattr(
        Words, "load", lambda self, device: setattr(self, "columns", ["confidence"])
    )
    monkeypatch.setattr(Words, "extract", evenly)

    def run(rows, out="out", features="level", **train):
        small = {"hidden": 32, "blocks": 1, "dropout": 0, "encoder_lr": 1e-3, "fusion_lr": 3e-3}
        settings = {"hfu-bert": small, "train": {"epochs": 2, "batch_size": 8} | train}
        settings |= {name: {"model": tiny_bert} for name in ("bert", "words")}
        corpus = write_rows(tmp_path / "utterances.csv", rows)
        plan = run_here(corpus, tmp_path / out, features=features, plugins=[TOYS], **settings)
        scores = {(r["split"], r["metric"]): r for r in read_rows(tmp_path / out / "metrics.csv")}
        return scores, plan.trials[0].folder(plan.setup.store)

    return run


@pytest.fixture
def rows(tmp_path):
    """The label is the first word's sign plus that of its sound, whose overall mean is zero."""
    for name, sign in [("rise", -1), ("fall", 1)]:
        write_media(tmp_path / f"{name}.wav", sound=sign * np.repeat([0.5, -0.5], RATE // 2))
    kinds = [
        ("good a", "fall", 2),
        ("good a", "rise", 0),
        ("bad a", "fall", 0),
        ("bad a", "rise", -2),
    ]
    return [
        {
            "id": f"u{n}",
            "video": n,
            "text": text,
            "media": f"{sound}.wav",
            "label": label,
            "split": split,
        }
        for n, (split, (text, sound, label)) in enumerate(zip(SPLITS, kinds * 20, strict=True))
    ]


def test_regression_learns_from_word_aligned_sound_and_keeps_its_best_epoch(train, rows):
    scores, folder = train(rows, epochs=25)
    assert float(scores["test", "mae"]["value"]) < 0.3
    details = json.loads((folder / "result.json").read_text())["details"]
    best = min(details["history"], key=lambda epoch: epoch["valid_loss"])
    assert details["best_epoch"] == best["epoch"]
    assert float(scores["valid", "mae"]["value"]) == pytest.approx(
        details["objective"]["spread"] * best["valid_loss"], abs=1e-5
    )

    text_alone, _ = train(rows, features="bert", epochs=5)
    assert float(text_alone["test", "mae"]["value"]) > 0.99


def test_the_checkpoint_is_chosen_on_validation(train, rows):
    """With validation labels turned round, the more is learnt, the worse the epoch."""
    turned = [row | {"label": -row["label"]} if row["split"] == "valid" else row for row in rows]
    scores, folder = train(turned, epochs=25)
    history = json.loads((folder / "result.json").read_text())["details"]["history"]
    assert 2**0.5 * history[-1]["valid_loss"] > 1.8
    assert float(scores["valid", "mae"]["value"]) < 1.5


def test_classification_with_blank_and_lost_rows(train, rows, tmp_path):
    rows = [row | {"label": {2: "happy", 0: "none", -2: "sad"}[row["label"]]} for row in rows]
    rows[0]["label"] = "Happy"
    rows[-1]["label"], rows[-2]["media"], rows[-3]["text"] = "", "gone.wav", "good bad " * 40
    scores, _ = train(rows, epochs=25)
    assert (
        float(scores["test", "accuracy"]["value"]) > 0.9 and scores["test", "accuracy"]["n"] == "14"
    )
    predictions = {row["id"]: row for row in read_rows(tmp_path / "out" / "predictions.csv")}
    assert "u78" not in predictions and predictions["u79"]["label"] == ""
    assert {row["prediction"] for row in predictions.values()} == {"happy", "none", "sad"}
    assert "read its start only" in read_problems(tmp_path / "out")["u77"][-1]


def test_test_rows_change_no_weight_and_bert_is_fine_tuned(train, rows, tmp_path, tiny_bert):
    write_media(tmp_path / "other.wav", sound=np.full(RATE, 0.9))
    changed = {"label": 3, "media": "other.wav", "text": "new words"}
    other = [row | changed if row["split"] == "test" else row for row in rows]
    a, b, reseeded = (
        load_file(folder / "model.safetensors")
        for _, folder in (train(rows), train(other), train(rows, seeds=[1]))
    )
    assert all(np.array_equal(a[name], b[name]) for name in a)
    assert not np.array_equal(a["head.1.weight"], reseeded["head.1.weight"])
    name = "encoder.layer.0.output.dense.weight"
    assert not np.allclose(
        a[f"encoder.model.{name}"], load_file(f"{tiny_bert}/model.safetensors")[name]
    )


def test_padding_changes_no_prediction(train, rows, tmp_path):
    def predictions(rows, out):
        train(rows, out)
        return {
            r["id"]: float(r["prediction"]) for r in read_rows(tmp_path / out / "predictions.csv")
        }

    plain = predictions(rows, "plain")
    padded = predictions([*rows, rows[-1] | {"id": "long", "text": "abcdefghij klmnop"}], "padded")
    assert {id_: padded[id_] for id_ in plain} == pytest.approx(plain, abs=1e-5)


@pytest.mark.parametrize(
    ("chosen", "made"),
    [("is10", ["is10"]), ("librosa", ["librosa", "words"]), ("bert", ["bert"])],
)
def test_word_times_are_added_only_where_frames_need_them(rows, tmp_path, chosen, made):
    corpus = write_rows(tmp_path / "utterances.csv", rows)
    setup = load_setup([{"corpus": corpus, "out": tmp_path / "out", "features": chosen}])
    assert list(make_plan(setup, FileMemo(tmp_path / "memo"), may_fetch=False).features) == made


def test_no_validation_rows(train, rows):
    with pytest.raises(UserError, match="no usable utterance in the valid split"):
        train([row for row in rows if row["split"] != "valid"])


def test_pooling_weighs_by_overlap_and_skips_invalid_rows():
    times = np.array([[0, 1], [1, 2], [2, 3]])
    rows = Rows(np.array([[1], [4], [0]], np.float32), times, np.array([True, True, False]))
    values, present = pool(rows, np.array([[0.5, 2.5], [2.2, 2.8], [np.nan, np.nan]]))
    assert values.ravel().tolist() == pytest.approx([3, 0, 2.5])
    assert present.tolist() == [True, False, True]


@pytest.mark.parametrize("seed", range(5))
def test_metrics_equal_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    truth, guess = rng.integers(-15, 16, 60) / 5, rng.normal(0, 2, 60)
    ours = {score.metric: score.value for score in regression_scores(truth, guess, sentiment=True)}
    signed = truth != 0
    concordance = 2 * np.cov(truth, guess, bias=True)[0, 1]
    assert ours == pytest.approx(
        {
            "mae": reference.mean_absolute_error(truth, guess),
            "corr": np.corrcoef(truth, guess)[0, 1],
            "ccc": concordance / (reference.mean_squared_error(truth, guess) + concordance),
            "acc2_has0": reference.accuracy_score(truth >= 0, guess >= 0),
            "f1_has0": reference.f1_score(truth >= 0, guess >= 0, average="weighted"),
            "acc2_non0": reference.accuracy_score(truth[signed] > 0, guess[signed] > 0),
            "f1_non0": reference.f1_score(truth[signed] > 0, guess[signed] > 0, average="weighted"),
            "acc5": reference.accuracy_score(truth.clip(-2, 2).round(), guess.clip(-2, 2).round()),
            "acc7": reference.accuracy_score(truth.round(), guess.clip(-3, 3).round()),
        }
    )

    truth, guess = rng.choice(list("abcd"), 40), rng.choice(list("abc"), 40)
    ours = {score.metric: score.value for score in class_scores(truth, guess)}
    assert ours["balanced_accuracy"] == pytest.approx(
        reference.balanced_accuracy_score(truth, guess)
    )
    for average in ("macro", "weighted"):
        assert ours[f"{average}_f1"] == pytest.approx(
            reference.f1_score(truth, guess, average=average)
        )
    assert ours["f1:b"] == pytest.approx(reference.f1_score(truth == "b", guess == "b"))
