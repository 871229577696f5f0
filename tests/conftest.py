import os
import shutil
import string
from functools import partial

import pytest

# Tests run side by side, one to a core.
os.environ.setdefault("OMP_NUM_THREADS", "1")
pytest.register_assert_rewrite("support")


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    """The folder of a seeded BERT that spells words letter by letter and takes 32 pieces."""
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    folder = tmp_path_factory.mktemp("tiny_bert")
    letters = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", *letters]
    BertTokenizer({piece: index for index, piece in enumerate(pieces)}).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "max_position_embeddings": 32}
    sizes["initializer_range"] = 0.2  # large enough that [CLS] depends on the words, as if trained
    config = BertConfig(vocab_size=len(pieces), num_hidden_layers=1, num_attention_heads=2, **sizes)
    BertModel(config).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def tiny_bert_with_head(tiny_bert, tmp_path_factory):
    """The same as a masked language model."""
    import torch
    from transformers import BertForMaskedLM

    folder = shutil.copytree(tiny_bert, tmp_path_factory.mktemp("with_head") / "model")
    torch.manual_seed(0)
    BertForMaskedLM.from_pretrained(tiny_bert).save_pretrained(folder)
    return str(folder)


@pytest.fixture
def teach(tmp_path, tiny_bert, monkeypatch):
    """Trains small models on some rows."""
    from lessons import Taught, align_evenly

    from affectmake.extractors.words import Words

    monkeypatch.setattr(Words, "load", lambda self, device: self.number_columns(1))
    monkeypatch.setattr(Words, "extract", align_evenly)
    return partial(Taught, tmp_path, tiny_bert)


@pytest.fixture(scope="session")
def real_folder(request):
    """A weights folder with the real SoundNet and face mesh, kept from one test run to the next."""
    import checkpoints

    folder = request.config.cache.mkdir("weights")
    for name in checkpoints.COPIES:
        checkpoints.copy_real(name, folder)
    return folder


@pytest.fixture
def real_weights(real_folder, monkeypatch):
    monkeypatch.setenv("AFFECTMAKE_WEIGHTS", str(real_folder))


@pytest.fixture(scope="session")
def seeded(tmp_path_factory):
    """Gives the `weights` setting for a seeded file in the format of a network in our table."""
    import checkpoints

    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "seeded"
    return lambda name: {"path": checkpoints.write_seeded(name, folder)}


@pytest.fixture
def extract(tmp_path):
    """Runs on a manifest of these rows, and gives the features and the problems."""
    from support import TOYS, read_feature, read_problems, run_here, write_rows

    def run(rows, features, out="out", **settings):
        corpus = write_rows(tmp_path / "utterances.csv", rows)
        settings = {"features": features, "plugins": [TOYS], **settings}
        plan = run_here(corpus, tmp_path / out, **settings)
        found = {name: read_feature(tmp_path / out, name) for name in plan.features}
        return found, read_problems(tmp_path / out)

    return run
