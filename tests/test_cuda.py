"""Everything that runs on a GPU: on a pretended one everywhere, and on a real one if there is."""

import operator
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
import torch
from lessons import are_equal, signed_rows
from pretend_cuda import pretend_cuda
from real_weights import real
from support import (
    face,
    read_feature,
    read_rows,
    relative_error,
    run_here,
    speech,
    write_media,
)

from affectmake.extractors import Extractor
from affectmake.models import Model
from affectmake.nn.device import make_repeatable
from affectmake.prediction.inference import Request, predict
from affectmake.training import loop, resume
from affectmake.util.errors import UserError
from affectmake.util.registry import discover

EXTRACTORS = discover("affectmake.extractors", Extractor, [])
NETWORKS = [name for name, extractor in EXTRACTORS.items() if extractor.is_network]
MODELS = [name for name, m in discover("affectmake.models", Model, []).items() if m.is_iterative]
needs_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture(params=["pretended", pytest.param("real", marks=needs_a_gpu)])
def gpu(request):
    """Surrounds what should use the GPU. A pretended one gives its record of what ran there."""
    return pretend_cuda if request.param == "pretended" else lambda **_: nullcontext()


@pytest.fixture
def rows(tmp_path):
    return signed_rows(tmp_path, operator.add)


def test_the_pretended_device_refuses_what_cuda_does():
    with pretend_cuda((1, 1)):
        layer, ones = torch.nn.Linear(2, 2).to("cuda"), torch.ones(2, device="cuda")
        layer(ones).sum().backward()
        assert str(layer.weight.grad.device) == "cuda:0" and ones.cpu().numpy().sum() == 2
        lstm = torch.nn.LSTM(2, 2).to("cuda").eval()
        for message, mistake in {
            "on one device, but": lambda: layer(torch.ones(2)),
            "add: expected all": lambda: ones + ones.to("cuda:1"),
            "__getitem__": lambda: torch.ones(2)[ones > 0],
            "to numpy": lambda: np.asarray(ones[:1].detach()),
            "CUDA backend": lambda: torch.ops.mkldnn._reorder_linear_weight(layer.weight, 1),
            "training mode": lambda: lstm(ones[None]),
        }.items():
            with pytest.raises(Exception, match=message):
                mistake()


@pytest.mark.parametrize("case", [*NETWORKS, "whisper", "unpadded", "pyfeat", "blackout"])
@pytest.mark.slow
def test_every_network_gives_the_cpu_values(case, gpu, extract, tmp_path, tiny, seeded):
    name, changes = {
        "vggish": lambda: ("vggish", {"weights": seeded("vggish")}),
        "whisper": lambda: ("speech", tiny["transcript"]),
        "unpadded": lambda: ("speech", tiny["transcript"] | {"pad": False}),
        "pyfeat": lambda: (
            "openface",
            {"backend": "pyfeat", "weights": seeded("py-feat-multitask")},
        ),
        "blackout": lambda: ("resnet50", {"blackout": bool(real("face-landmarker"))}),
    }.get(case, lambda: (case, {}))()
    write_media(tmp_path / "a.mkv", [np.roll(face(), n, axis=1) for n in range(18)], speech())
    rows = [{"id": n, "media": "a.mkv", "start": n, "text": "good a"[n:]} for n in range(2)]
    run = partial(extract, rows, name, video={"fps": 1}, **{name: tiny.get(name, {}) | changes})
    on_cpu = run("cpu", device="cpu")[0][name]
    with gpu() as pretended:
        on_gpu = run("gpu", device="cuda")[0][name]
    layers = ("conv1d", "conv2d", "linear")
    assert not pretended or sum(pretended.calls[name] for name in layers) > 1  # one is a trial
    for id_, ours in on_gpu.items():
        assert relative_error(ours["values"], on_cpu[id_]["values"]) < 1e-4
    if name not in ("bert", "soundnet", "vggish", "classifier"):
        with gpu():
            fast = run("fast", device="cuda", precision="fast")[0][name]["0"]["values"]
        # Each of some tens of layers rounds to float16's 1e-3.
        assert 0 < relative_error(fast, on_cpu["0"]["values"]) < 0.02


def test_segmentation_gives_the_cpu_utterances(gpu, tmp_path, tiny):
    write_media(tmp_path / "corpus/a.mkv", [face()] * 18, speech())
    run = partial(run_here, tmp_path / "corpus", features="faces", transcript=tiny["transcript"])
    run(tmp_path / "cpu", device="cpu")
    with gpu() as pretended:
        run(tmp_path / "gpu", device="cuda")
    assert not pretended or pretended.calls["scaled_dot_product_attention"]
    on_cpu, on_gpu = (read_rows(tmp_path / out / "utterances.csv") for out in ("cpu", "gpu"))
    assert on_gpu == on_cpu and [row["text"] for row in on_gpu] == ["good bad a."]
    np.testing.assert_equal(*(read_feature(tmp_path / out, "faces") for out in ("cpu", "gpu")))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.slow
def test_training_resuming_and_predict(model, gpu, teach, rows, tmp_path, monkeypatch):
    run = partial(teach, rows, model, device="cuda", train={"epochs": 1, "batch_size": 16})
    step, steps = loop._Stepper.step, []

    def killed_once(*arguments):
        steps.append(None)
        if len(steps) == 2:
            raise KeyboardInterrupt
        return step(*arguments)

    with gpu() as pretended:
        make_repeatable()  # as the first training does, which changes later features' last digit
        unbroken = run("unbroken")
    with gpu():
        make_repeatable()
        monkeypatch.setattr(loop._Stepper, "step", killed_once)
        monkeypatch.setattr(resume, "SAVE_SECONDS", 0)
        with pytest.raises(KeyboardInterrupt):
            run("resumed")
        assert are_equal(run("resumed").weights, unbroken.weights)
    assert not pretended or (pretended.calls["backward"] and not pretended.fused_in_training)
    table = [tmp_path / "utterances.csv"]
    for device in ("cuda", "cpu"):
        with gpu() as pretended:
            found = predict(Request(unbroken.out, table, model, [{"device": device}], False))
        assert not pretended or bool(pretended.calls["linear"]) == (device == "cuda")
        guesses = {row["id"]: row["prediction"] for row in found}
        for id_ in (row["id"] for row in rows if row["split"] == "test"):
            assert guesses[id_] == pytest.approx(unbroken.numbers[id_], abs=1e-4)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("capability", [(7, 5), (9, 0)], ids=["float16", "bfloat16"])
@pytest.mark.slow
def test_mixed_precision_on_classes(model, capability, gpu, teach, tmp_path, tiny_bert_with_head):
    rows = signed_rows(tmp_path, lambda text, sound: "glad" if sound > 0 else "sad")
    settings = {"bert": {"model": tiny_bert_with_head}, "device": "cuda"}
    settings["section"] = {"mlm_epochs": 1} if model == "hfu-bert" else {}
    with gpu(capability=capability):
        run = teach(rows, model, train={"epochs": 4, "mixed_precision": True}, **settings)
    assert run.score("accuracy") == 1


def test_training_takes_smaller_parts_when_the_gpu_is_full(teach, rows):
    run = partial(teach, rows, "hfu-bert", device="cuda", train={"epochs": 1, "batch_size": 48})
    run = partial(run, features="level")  # the text encoder's dropout would follow the parts
    with pretend_cuda() as pretended:
        roomy, steps = run("roomy"), pretended.calls["backward"]
        pretended.most_values = 25_000
        assert run("tight").numbers == pytest.approx(roomy.numbers, abs=1e-3)
        assert pretended.calls["backward"] > 2 * steps
        pretended.most_values = 100
        with pytest.raises(UserError, match="the GPU's memory is full"):
            run("full")
