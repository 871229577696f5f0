import json
import os
import shutil
from pathlib import Path

import h5py
import pytest
import timm
import torch
from safetensors.torch import load_file, save_file
from support import cli, face, read_feature, relative_error, run_here, write_rows

from affectmake.errors import UserError
from affectmake.files import sha256_of
from affectmake.networks.image import ImageNetwork
from affectmake.networks.winograd import WinogradConv
from affectmake.weights import Weights


@pytest.fixture
def corpus(tmp_path):
    return write_rows(tmp_path / "utterances.csv", [{"id": "a", "text": "good"}])


def test_own_file_is_loaded_and_recorded(corpus, tmp_path, tiny_bert):
    state = load_file(Path(tiny_bert, "model.safetensors"))
    state["encoder.layer.0.output.LayerNorm.bias"] += 1
    torch.save(state, own := tmp_path / "own.pt")
    variant = {"extractor": "bert", "model": tiny_bert, "weights": {"path": own}}
    out = tmp_path / "out"
    run_here(
        corpus, out, features="bert,mine", bert={"model": tiny_bert}, variants={"mine": variant}
    )
    usual, mine = (read_feature(out, name)["a"]["values"] for name in ("bert", "mine"))
    assert relative_error(mine, usual + 1) < 1e-6
    with h5py.File(out / "features" / "mine.h5") as file:
        assert json.loads(file.attrs["recipe"])["weights"]["sha256"] == sha256_of(own)


def test_no_weight_or_vocabulary_is_ever_made_up(corpus, tmp_path, tiny_bert):
    def refused(message, **bert):
        with pytest.raises(UserError, match=message):
            run_here(corpus, tmp_path / "out", features="bert", bert={"model": tiny_bert} | bert)

    state = load_file(Path(tiny_bert, "model.safetensors"))
    del state["encoder.layer.0.output.dense.weight"]
    save_file(state, own := tmp_path / "own.safetensors")
    refused(r"own\.safetensors.*lacks 1 of", weights={"path": own})
    refused("has the SHA-256", weights={"path": own, "sha256": "a" * 64})
    refused("does not exist", weights={"path": tmp_path / "absent"})
    refused("cannot load", weights={"path": corpus})
    bare = shutil.copytree(
        tiny_bert, tmp_path / "bare", ignore=shutil.ignore_patterns("tok*", "voc*")
    )
    refused("cannot load", model=str(bare))


def test_unreachable_hub(corpus, tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    assert "compute bert" in cli("run", corpus, "-o", tmp_path / "out", "-n", env=offline)
    message = cli("run", corpus, "-o", tmp_path / "out", fails=True, env=offline)
    assert "cannot fetch google-bert/bert-base-uncased" in message


@torch.no_grad()
def test_another_timm_model_from_a_folder(tmp_path):
    torch.manual_seed(0)
    model = timm.create_model("resnet18").eval()
    timm.models._hub.save_for_hf(model, tmp_path, safe_serialization=True)
    crops = face()[None, :224, :224].copy()
    pixels = (crops / 255 - model.default_cfg["mean"]) / model.default_cfg["std"]
    maps = model.forward_features(torch.tensor(pixels).float().permute(0, 3, 1, 2))
    ours = ImageNetwork(Weights(tmp_path), "cpu").embed(crops)
    assert relative_error(ours, model.forward_head(maps, pre_logits=True).numpy()) < 1e-4


@pytest.mark.parametrize("size", [(1, 1), (7, 9), (60, 56)])
@torch.no_grad()
def test_winograd_equals_convolution(size):
    torch.manual_seed(0)
    conv, images = torch.nn.Conv2d(6, 5, 3, padding=1), torch.randn(5, 6, *size)
    assert relative_error(WinogradConv(conv)(images).numpy(), conv(images).numpy()) < 2e-5
