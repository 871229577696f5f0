"""Weights for the benchmarks: the real ones where they can be had, else seeded ones of their shape.

A network takes as long with either. Seeded weights say nothing about what a feature is worth.
"""

import json
import string
import sys
from pathlib import Path

import numpy as np
import torch

from affectmake.memo import FileMemo
from affectmake.networks.soundnet import LAYERS
from affectmake.settings import load_setup
from affectmake.weights.index import WeightsIndex
from affectmake.weights.request import requests_of

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))


def _file(name):
    def write(folder):
        from checkpoints import write_seeded

        return {"weights": {"path": str(write_seeded(name, folder))}}

    return write


def _timm(architecture):
    def write(folder):
        import timm
        from checkpoints import seeded

        model = seeded(lambda: timm.create_model(architecture))
        timm.models._hub.save_for_hf(model, folder, safe_serialization=True)
        return {"model": str(folder)}

    return write


def _bert(folder):
    from transformers import BertConfig, BertModel, BertTokenizer

    letters = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters]
    BertTokenizer({piece: index for index, piece in enumerate(pieces)}).save_pretrained(folder)
    BertModel(BertConfig()).save_pretrained(folder)
    return {"model": str(folder)}


def _wav2vec2(folder):
    import transformers

    transformers.Wav2Vec2ForCTC(transformers.Wav2Vec2Config()).save_pretrained(folder)
    letters = ["<pad>", "<s>", "</s>", "<unk>", "|", "'", *string.ascii_uppercase]
    (folder / "vocab.json").write_text(json.dumps({c: n for n, c in enumerate(letters)}))
    transformers.Wav2Vec2CTCTokenizer(folder / "vocab.json").save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    return {"model": str(folder)}


def _soundnet(folder):
    random, before, layers = np.random.default_rng(0), 1, {}
    for number, (channels, kernel, _) in enumerate(LAYERS, start=1):
        taps = random.normal(0, (kernel * before) ** -0.5, (kernel, 1, before, channels))
        own = dict.fromkeys(["biases", "beta", "mean"], np.zeros(channels))
        own |= dict.fromkeys(["gamma", "var"], np.ones(channels)) | {"weights": taps}
        layers[f"conv{number}"] = {name: array.astype(np.float32) for name, array in own.items()}
        before = channels
    np.save(folder / "sound8.npy", layers)
    return {"weights": {"path": str(folder / "sound8.npy")}}


WRITERS = {
    "soundnet": _soundnet,
    "vggish": _file("vggish"),
    "openface": _file("py-feat-multitask"),
    "vgg16": _timm("vgg16"),
    "resnet50": _timm("resnet50"),
    "bert": _bert,
    "words": _wav2vec2,
}


def weights_settings(folder, may_fetch):
    """Settings that name every default network's weights."""
    setup = load_setup([{"corpus": folder, "out": folder}])
    wanted = {name: setup.extractors[name][1] for name in WRITERS}
    index = WeightsIndex(folder, FileMemo(folder / "files.json"))
    if may_fetch:
        index.fetch(wanted)
    settings, seeded = {}, []
    for name, own in wanted.items():
        if not (real := index.find(requests_of(own)[0])):
            (folder / name).mkdir(parents=True)
            torch.manual_seed(0)
            settings[name] = WRITERS[name](folder / name)
            seeded.append(name)
        else:
            settings[name] = (
                {"weights": {"path": str(real.file)}} if real.file else {"model": own.model}
            )
    print(f"seeded weights: {', '.join(seeded) or 'none'}", flush=True)
    return settings
