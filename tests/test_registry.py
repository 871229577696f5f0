"""What holds for every feature. A new extractor is tested here by being added."""

import h5py
import numpy as np
import pytest
from support import (
    face,
    noise,
    read_feature,
    read_problems,
    relative_error,
    run_here,
    speech,
    write_media,
    write_openface,
    write_rows,
)

from affectmake.extraction import audio, text
from affectmake.extraction import face as face_driver
from affectmake.extractors import Extractor
from affectmake.registry import discover

WIDTHS = {
    "is10": 1582,
    "is10_lld": 38,
    "librosa": 33,
    "logmel": 64,
    "soundnet": 1024,
    "vggish": 128,
    "speech": 768,
    "faces": 15,
    "openface": 709,
    "vgg16": 4096,
    "resnet50": 2048,
    "bert": 768,
    "words": 1,
    "waveform": 512,
    "pos": 64,
    "word2vec": 2,
}
PARTS = "mfcc,spectral_centroid,chroma_stft,spectral_contrast,chroma_cens,rms,tonnetz"
CASES = [
    *((name, {}, WIDTHS.get(name)) for name in discover("affectmake.extractors", Extractor, [])),
    ("is10", {"feature_set": "eGeMAPSv02"}, 88),
    ("is10_lld", {"feature_set": "ComParE_2016"}, 65),
    ("librosa", {"parts": PARTS}, 52),
    ("speech", {"model": "openai/whisper-tiny", "layer": 1}, 384),
    ("speech", {"model": "openai/whisper-tiny", "pad": False}, 384),
    ("openface", {"backend": "mesh"}, 709),
    ("openface", {"backend": "csv"}, 709),
    ("resnet50", {"blackout": True}, 2048),
]
SEEDED = {"vggish": "vggish", "openface": "py-feat-multitask"}
ROWS = [
    {"id": "good", "media": "good.mkv", "text": "I loved every minute of it."},
    {"id": "part", "media": "good.mkv", "start": 0.4, "end": 1.5, "text": "every minute"},
    {"id": "blink", "media": "good.mkv", "start": 1, "end": 1.05, "text": "I"},
    {"id": "zero", "media": "good.mkv", "start": 1, "end": 1},
    {"id": "blank", "media": "blank.mkv", "text": "silent and faceless"},
    {"id": "loud", "media": "loud.mkv", "text": "I loved every minute of it!"},
]


@pytest.fixture(scope="module")
def media(tmp_path_factory):
    folder = tmp_path_factory.mktemp("media")
    write_media(folder / "good.mkv", [np.roll(face(), n, axis=1) for n in range(18)], speech())
    write_media(folder / "blank.mkv", [face() * 0] * 12, noise(1.2) * 0)
    write_media(folder / "loud.mkv", [face() * 0 + 255] * 18, np.sign(speech()))
    for name in ("good", "blank", "loud"):
        write_openface(folder / f"{name}.csv", [name == "good"] * 18)
    words = ["i", "loved", "every", "minute", "of", "it", "silent", "and", "faceless"]
    lines = [f"{len(words)} 2", *(f"{word} 1 {n}" for n, word in enumerate(words))]
    (folder / "vectors.txt").write_text("\n".join(lines))
    return folder


@pytest.mark.parametrize(("name", "settings", "width"), CASES, ids=str)
def test_every_feature(name, settings, width, media, tmp_path, monkeypatch, real_weights, seeded):
    if name in SEEDED and not settings:
        settings = {"weights": seeded(SEEDED[name])}
    if name == "word2vec":
        settings = {"weights": {"path": media / "vectors.txt"}}
    section = {name: settings} if settings else {}

    def extract(rows, out):
        corpus = write_rows(tmp_path / "u.csv", [r | {"media": media / r["media"]} for r in rows])
        plan = run_here(corpus, tmp_path / out, features=name, video={"fps": 2}, **section)
        return read_feature(tmp_path / out, name), plan.features[name].extractor

    together, extractor = extract(ROWS, "together")
    with h5py.File(tmp_path / "together" / "features" / f"{name}.h5") as file:
        columns = file["columns"].asstr()[:].tolist()
    assert len(columns) == len(set(columns)) == width and all(columns)

    for row in ROWS:
        values, times, valid = (together[row["id"]][key] for key in ("values", "times", "valid"))
        assert values.shape == (len(times), width) and len(times)
        assert np.isfinite(values).all() and not values[~valid].any()
        assert valid.all() == valid.any() == values.any()
        assert values[valid].any(axis=1).all() or name == "waveform"  # which may hold silence
        if extractor.modality == "text" or (extractor.has_tokens and not valid.any()):
            assert np.isnan(times).all()
        else:
            span = [row.get("start", 0), *times.ravel(), row.get("end", 1.88)]
            assert np.diff(span).min() > -1e-9
    masked = {id_ for id_, own in together.items() if not own["valid"].any()}
    expected = {"audio": {"zero", "blank"}, "face": {"blank", "loud"}, "text": {"zero"}}
    assert masked == expected[extractor.modality]
    assert masked <= read_problems(tmp_path / "together").keys()
    assert not np.array_equal(together["good"]["values"][0], together["part"]["values"][0])

    # Another shard, in batches of one.
    monkeypatch.setattr(audio, "BATCH_SECONDS", 0)
    monkeypatch.setattr(face_driver, "BATCH_FACES", 1)
    monkeypatch.setattr(text, "BATCH_TEXTS", 1)
    for id_, alone in extract(ROWS[1:3], "alone")[0].items():
        assert relative_error(alone["values"], together[id_]["values"]) < 5e-5
        np.testing.assert_allclose(alone["times"], together[id_]["times"])
