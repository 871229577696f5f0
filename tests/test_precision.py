"""`precision: fast`: its keys, and its values beside the exact ones and in other batches."""

import numpy as np
import pytest
from real_weights import real
from support import face, read_feature, relative_error, run_here, speech, write_media, write_rows

from affectmake.extractors import recipes
from affectmake.planning.explain import explain, remember
from affectmake.planning.planner import make_plan
from affectmake.settings import load_setup
from affectmake.settings.layers import read_defaults
from affectmake.util.memo import FileMemo

EVERY = ["int8", "bfloat16"]


@pytest.fixture
def offer(monkeypatch):
    return lambda formats: monkeypatch.setattr(recipes, "fast_formats", lambda on_gpu: formats)


@pytest.fixture
def rows(tmp_path):
    pictures = [face(), face()[:, ::-1], face() // 2, np.roll(face(), 9, axis=0), face()[..., ::-1]]
    for name, shown in {"a": pictures[:3], "b": pictures[3:]}.items():
        sound = speech() if name == "a" else speech(2.84, 4.81)
        write_media(tmp_path / f"{name}.mkv", shown, sound)
    texts = {"a": "I loved every minute of it.", "b": "The plot was terribly dull."}
    return [{"id": name, "media": f"{name}.mkv", "text": text} for name, text in texts.items()]


def plan_of(tmp_path, rows, **settings):
    corpus = write_rows(tmp_path / "u.csv", rows)
    fixed = {"corpus": corpus, "out": tmp_path / "out", "until": "features", "device": "cpu"}
    return make_plan(load_setup([fixed, settings]), FileMemo(tmp_path / "memo"), False)


@pytest.mark.parametrize(
    ("formats", "vgg16", "resnet50", "others"),
    [
        (EVERY, "int8", "int8", "bfloat16"),
        (["int8"], "int8", "int8", "float32"),
        (["dynamic_int8"], "float32", "float32", "dynamic_int8"),
        (["bfloat16"], "float32", "bfloat16", "bfloat16"),
        (["float16"], "float16", "float16", "float16"),
        ([], "float32", "float32", "float32"),
    ],
)
def test_a_key_changes_with_the_number_format_and_only_then(
    tmp_path, rows, offer, formats, vgg16, resnet50, others
):
    offer(formats)
    exact, fast = (plan_of(tmp_path, rows, precision=name) for name in ("exact", "fast"))
    expected = {"vgg16": vgg16, "resnet50": resnet50, "words": others}
    for name, feature in fast.features.items():
        assert feature.numbers.startswith(expected.get(name, "float32"))
        assert exact.features[name].numbers == "float32"
        assert (fast.keys[name] == exact.keys[name]) == (feature.numbers == "float32")


def test_the_transcript_is_stored_by_its_number_format(tmp_path, rows, offer):
    offer(["dynamic_int8"])
    blank = [row | {"text": ""} for row in rows]
    plans = (plan_of(tmp_path, blank, precision=name) for name in ("exact", "fast"))
    exact, fast = (plan.reading.features for plan in plans)
    assert fast["transcript"].numbers == "dynamic_int8"
    assert [name for name in exact if exact[name].folder != fast[name].folder] == ["transcript"]


def test_other_weights_get_no_int8_and_a_rerun_says_why(tmp_path, rows, offer):
    offer(EVERY)
    settings = {"features": "resnet50", "resnet50": {"model": "vggface2"}}
    remember(plan_of(tmp_path, rows, **settings))
    said = "\n".join(explain(plan_of(tmp_path, rows, precision="fast", **settings)))
    assert "`precision` or the hardware changed, to bfloat16" in said


# Each bound is up to twice the largest error measured with AVX-512 and with AVX2.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "numbers", "bound"),
    [
        ("vgg16", "int8", 0.07),
        ("resnet50", "int8", 0.07),
        ("resnet50", "bfloat16", 0.1),
        ("resnet50", "float16", 0.012),
        ("openface", "bfloat16", 5e-5),
        ("openface", "float16", 5e-6),
        ("speech", "bfloat16", 0.025),
        # A letter that moves by one frame changes its word's confidence.
        ("words", "bfloat16", 0.05),
        ("words", "float16", 0.05),
        ("words", "dynamic_int8", 0.1),
    ],
)
def test_fast_values_are_near_the_exact_and_ignore_the_batch(
    tmp_path, rows, offer, seeded, name, numbers, bound
):
    offer([numbers])
    settings = {"features": name, "video": {"fps": 10}, "device": "cpu"}
    if name == "openface":
        settings[name] = {"backend": "pyfeat", "weights": seeded("py-feat-multitask")}
    else:
        real(read_defaults()[name]["model"])
    values = {}
    for out, chosen in {"exact": rows, "fast": rows, "alone": rows[1:]}.items():
        precision = "exact" if out == "exact" else "fast"
        corpus = write_rows(tmp_path / "u.csv", chosen)
        run_here(corpus, tmp_path / out, precision=precision, **settings)
        values[out] = [found["values"] for found in read_feature(tmp_path / out, name).values()]
    assert relative_error(values["alone"][0], values["fast"][1]) < 1e-5
    exact, fast = np.vstack(values["exact"]), np.vstack(values["fast"])
    assert 0 < np.linalg.norm(fast - exact) < bound * np.linalg.norm(exact)
