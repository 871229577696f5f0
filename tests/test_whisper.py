"""Our Whisper beside transformers', in batches, and on sounds shorter than its window."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from real_weights import real
from support import RATE, noise, relative_error, speech

from affectmake.nn.cpu import int8_dense
from affectmake.segmentation import whisper
from affectmake.segmentation.whisper import Whisper, _ends_twice
from affectmake.segmentation.whisper_network import WhisperNetwork
from affectmake.util.errors import UserError
from affectmake.util.hardware import DYNAMIC_INT8
from affectmake.weights import Weights

TINY = "openai/whisper-tiny"
SPANS = [(0.4, 2.28), (2.84, 4.81), (0, 9.4)]


def texts(results):
    return ["".join(word.text for word in result.words).strip() for result in results]


def logits_of(network, spectrograms, tokens):
    states = [network.encode(spectrogram, len(tokens)) for spectrogram in spectrograms]
    return torch.stack([network.step([token] * len(states), states) for token in tokens], dim=1)


def network_in(folder, numbers):
    config = json.loads((folder / "config.json").read_text())
    return WhisperNetwork(Weights(folder), config, [(1, 0)], torch.device("cpu"), numbers)


@torch.inference_mode()
def test_the_logits_are_those_of_transformers():
    folder, tokens = real(TINY), [50258, 50259, 50359, 50363, 286, 4333]
    prepare = transformers.WhisperFeatureExtractor.from_pretrained(folder)
    inputs = prepare(speech(), sampling_rate=RATE, return_tensors="pt").input_features
    model = transformers.WhisperForConditionalGeneration.from_pretrained(folder, use_kernels=False)
    theirs = model(input_features=inputs, decoder_input_ids=torch.tensor([tokens])).logits
    ours = logits_of(network_in(folder, "float32"), inputs, tokens)
    assert relative_error(ours.numpy(), theirs.numpy()) < 1e-4


@pytest.mark.parametrize("numbers", ["float32", DYNAMIC_INT8])
def test_words_and_times_ignore_the_batch(numbers, monkeypatch):
    model = Whisper(Weights(real(TINY)), "auto", "cpu", numbers)
    sounds = [speech(*span) for span in SPANS]
    together = model.read(sounds)
    assert texts(together)[:2] == ["I loved every minute of it.", "The plot was terribly dull."]
    assert model.read(sounds[:1]) == together[:1]
    monkeypatch.setattr(whisper, "MOST_AT_ONCE", 2)  # so one joins while another is under way
    assert model.read(sounds) == together


def test_fast_times_are_near_the_exact():
    results = [
        Whisper(Weights(real(TINY)), "en", "cpu", numbers).read([speech(0, 9.4)])[0]
        for numbers in ("float32", DYNAMIC_INT8)
    ]
    exact, fast = (np.array([word[:2] for word in result.words]) for result in results)
    assert np.median(np.abs(fast - exact)) <= 0.04


def test_a_trimmed_sound_that_is_said_twice_gets_the_full_window(monkeypatch):
    monkeypatch.setattr(whisper, "LEAST_SECONDS", 10)  # where this model does so
    model = Whisper(Weights(real(TINY)), "en", "cpu", "float32")
    sounds = [speech(start, start + 2) for start in (2.7, 2.8, 2.84, 2.9, 2.95)]
    assert [text.count("plot") for text in texts(model.read(sounds))] == [1] * len(sounds)
    monkeypatch.setattr(whisper, "_ends_twice", lambda text: False)
    assert max(text.count("plot") for text in texts(model.read(sounds))) > 1


@pytest.mark.parametrize(
    ("text", "is_twice"),
    [
        ("And the story was weird. The story was weird.", True),
        ("It was fun. Yeah. Yeah.", True),
        ("I loved every minute of it. I loved every minute", True),
        ("我很喜欢。喜欢。", True),
        ("I loved every minute of it.", False),
        ("It is so so good, I guess.", False),
        ("", False),
    ],
)
def test_an_ending_that_came_before(text, is_twice):
    assert _ends_twice(text) == is_twice


def test_a_model_that_lacks_a_tensor_is_named(tiny, tmp_path):
    from safetensors.torch import load_file, save_file

    folder = tmp_path / "whisper"
    folder.mkdir()
    for file in Path(tiny["transcript"]["model"]).iterdir():
        (folder / file.name).write_bytes(file.read_bytes())
    assert texts(Whisper(Weights(folder), "en", "cpu", "float32").read([noise(1)])) == [
        "good bad a."
    ]
    state = load_file(Path(tiny["transcript"]["model"], "model.safetensors"))
    del state["model.decoder.layers.1.fc2.bias"]
    save_file(state, folder / "model.safetensors")
    with pytest.raises(UserError, match=r"whisper as a Whisper model.*layers\.1\.fc2\.bias"):
        Whisper(Weights(folder), "en", "cpu", "float32")


def test_int8_rows_are_near_the_product_with_and_without_the_private_operator():
    generator = torch.Generator().manual_seed(1)
    weight, bias, rows = (
        torch.randn(s, generator=generator) for s in [(40, 96), (40,), (2, 7, 96)]
    )
    rows[0, 0], rows[0, 1] = 0, 1000 * rows[0, 1]
    exact, plain = rows @ weight.T + bias, int8_dense.Int8Dense(weight, bias).forward(rows)
    assert ((plain - exact).norm(dim=-1) <= 0.03 * exact.norm(dim=-1)).all()
    torch.testing.assert_close(
        int8_dense.int8_dense(weight, bias).forward(rows), plain, rtol=1e-4, atol=1e-4
    )


def test_int8_after_a_gelu_is_finer_with_a_low_zero():
    generator = torch.Generator().manual_seed(0)
    weight, rows = (torch.randn(size, 256, generator=generator) for size in (48, 30))
    rows[:, 0], weight = 20, weight.sign()  # an outlier, and weights that need no rounding
    rows = torch.nn.functional.gelu(rows)
    usual, low = (
        (int8_dense.int8_dense(weight, None, zero).forward(rows) - rows @ weight.T).norm()
        for zero in (int8_dense.ZERO, int8_dense.ZERO_AFTER_GELU)
    )
    assert low < 0.7 * usual
