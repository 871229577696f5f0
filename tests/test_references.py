"""Each feature, with its real weights, against its library called directly."""

from pathlib import Path

import librosa
import numpy as np
import opensmile
import pytest
import timm
import torch
import transformers
from huggingface_hub import snapshot_download
from PIL import Image
from support import (
    RATE,
    face,
    read_feature,
    read_problems,
    relative_error,
    run_here,
    shared,
    speech,
    write_media,
    write_rows,
)

from affectmake.media.faces import cut_out
from affectmake.networks.ctc import CtcNetwork
from affectmake.weights import Weights

TEXTS = {"a": "I loved every minute of it.", "b": "Anyhow, it wasn't naïve [SEP] at all: 10/10"}


@pytest.fixture
def corpus(tmp_path):
    write_media(tmp_path / "a.wav", sound=speech())
    write_media(tmp_path / "b.wav", sound=speech(2.8, 7))
    rows = [{"id": id_, "media": f"{id_}.wav", "text": text} for id_, text in TEXTS.items()]
    return write_rows(tmp_path / "utterances.csv", rows)


def test_is10_and_librosa(corpus, tmp_path):
    run_here(corpus, tmp_path / "out", features="is10,librosa")
    smile = opensmile.Smile(opensmile.FeatureSet.IS10, opensmile.FeatureLevel.Functionals)
    for id_ in TEXTS:
        path = str(tmp_path / f"{id_}.wav")
        ours = read_feature(tmp_path / "out", "is10")[id_]["values"]
        np.testing.assert_array_equal(ours, smile.process_file(path).to_numpy())

        y, feature = librosa.load(path)[0], librosa.feature
        parts = [feature.mfcc(y=y, n_mfcc=13), feature.spectral_centroid(y=y)]
        parts += [feature.chroma_stft(y=y), feature.spectral_contrast(y=y)]
        ours = read_feature(tmp_path / "out", "librosa")[id_]["values"]
        np.testing.assert_array_equal(ours, np.vstack(parts).T.astype(np.float32))


@torch.no_grad()
def test_vgg16_and_resnet50(tmp_path):
    pictures = [face(), face()[:, ::-1], np.zeros_like(face()), face() // 2, face()[..., ::-1]]
    write_media(tmp_path / "a.mkv", pictures)
    corpus = write_rows(tmp_path / "utterances.csv", [{"media": "a.mkv"}])
    run_here(corpus, tmp_path / "out", features="vgg16,resnet50", video={"fps": 10})
    track = read_feature(tmp_path / "out", "faces")["a"]
    assert track["valid"].tolist() == [True, True, False, True, True]
    crops = [cut_out(Image.fromarray(pictures[i]), track["values"][i]).crop for i in (0, 1, 3, 4)]

    for name, tag in [("vgg16", "tv_in1k"), ("resnet50", "a1_in1k")]:
        model = timm.create_model(f"{name}.{tag}", pretrained=True, num_classes=0).eval()
        pixels = (np.stack(crops) / 255 - model.default_cfg["mean"]) / model.default_cfg["std"]
        reference = model(torch.tensor(pixels).float().permute(0, 3, 1, 2).contiguous()).numpy()
        ours = read_feature(tmp_path / "out", name)["a"]["values"]
        assert relative_error(ours[track["valid"]], reference) < 1e-4
        assert not ours[2].any()


@torch.no_grad()
def test_bert(corpus, tmp_path):
    run_here(corpus, tmp_path / "out", features="bert")
    name = "google-bert/bert-base-uncased"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, split_special_tokens=True)
    model = transformers.AutoModel.from_pretrained(name)
    ours = read_feature(tmp_path / "out", "bert")
    for id_, text in TEXTS.items():
        inputs = tokenizer(text, return_tensors="pt")
        assert relative_error(ours[id_]["values"], model(**inputs)[0][0].numpy()) < 1e-4
        assert ours[id_]["tokens"].tolist() == inputs.tokens()
    assert ours["b"]["word"].tolist()[:8] == [-1, 0, 0, 0, 1, 2, 2, 2]
    assert ours["b"]["word"].tolist()[-2:] == [7, -1]


@torch.no_grad()
def test_letter_probabilities_in_a_batch_and_in_windows():
    folder = snapshot_download(
        "facebook/wav2vec2-base-960h", allow_patterns=["*.json", "*.safetensors"]
    )
    network = CtcNetwork(Weights(Path(folder)), "cpu")
    model = transformers.AutoModelForCTC.from_pretrained(folder)
    prepare = transformers.AutoFeatureExtractor.from_pretrained(folder)
    sounds = [speech(), speech(2.8, 7)]
    for sound, ours in zip(sounds, network.log_probs(sounds), strict=True):
        logits = model(**prepare(sound, sampling_rate=RATE, return_tensors="pt")).logits[0]
        assert relative_error(ours, logits.log_softmax(-1).numpy()) < 1e-4

    long = np.tile(speech(), 17)
    assert len(network.log_probs([long])[0]) == (len(long) - 400) // 320 + 1


def test_word_boundaries_against_grid(tmp_path):
    folder = shared("reference/words")
    lines = [line.split() for line in (folder / "swwp2s.align").read_text().splitlines()]
    spoken = [line for line in lines if line[2] != "sil"]
    row = {"id": "a", "media": folder / "swwp2s.mpg", "text": " ".join(w for _, _, w in spoken)}
    run_here(write_rows(tmp_path / "utterances.csv", [row]), tmp_path / "out", features="words")
    truth = np.array([line[:2] for line in spoken], float) / 25000
    error = np.abs(read_feature(tmp_path / "out", "words")["a"]["times"] - truth).mean()
    print(f"mean boundary error: {1000 * error:.0f} ms")
    assert error < 0.08


def test_every_word_gets_a_row(tmp_path):
    write_media(tmp_path / "a.wav", sound=speech())
    texts = {"odd": "[LAUGHTER] Í loved 1 minute 😀 — 好", "long": "word " * 100, "none": ""}
    rows = [{"id": id_, "media": "a.wav", "text": text} for id_, text in texts.items()]
    run_here(write_rows(tmp_path / "utterances.csv", rows), tmp_path / "out", features="words")
    words = read_feature(tmp_path / "out", "words")
    assert words["odd"]["tokens"].tolist() == texts["odd"].split() and words["odd"]["valid"].all()
    assert np.all(np.diff(words["odd"]["times"].ravel()) >= 0)
    assert len(words["long"]["valid"]) == 100 and not words["long"]["valid"].any()
    assert read_problems(tmp_path / "out") == {
        "long": ["the transcript is too long for the sound"],
        "none": ["no transcript"],
    }


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_cuda_gives_the_cpu_values(tmp_path):
    write_media(tmp_path / "a.mkv", [face()] * 18, speech())
    corpus = write_rows(tmp_path / "utterances.csv", [{"media": "a.mkv", "text": TEXTS["a"]}])
    for device in ("cpu", "cuda"):
        plan = run_here(corpus, tmp_path / device, device=device)
    for name in plan.features:
        cpu, cuda = (read_feature(tmp_path / d, name)["a"]["values"] for d in ("cpu", "cuda"))
        assert relative_error(cuda, cpu) < 1e-4, name
