import json
import string
from pathlib import Path

import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.base.modules import Transformer
from sentence_transformers.sentence_transformer.modules import Pooling
from transformers import BertConfig, BertModel, BertTokenizer

from qdrant_lir.encoding.torch import export

LETTERS = string.ascii_letters + string.digits + string.punctuation
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *LETTERS, *(f"##{c}" for c in LETTERS)]


def save_network(directory, network_class=BertModel, **config):
    """Save a one-layer network with random weights, and a cased vocabulary of single letters."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 64}
    network = network_class(
        BertConfig(vocab_size=len(WORDS), num_hidden_layers=1, **sizes, **config)
    )
    network.save_pretrained(directory)
    vocabulary = {word: number for number, word in enumerate(WORDS)}
    BertTokenizer(vocab=vocabulary, do_lower_case=False).save_pretrained(directory)
    return directory


def save_model(*head, **config):
    modules = [Transformer(save_network("bare", **config)), Pooling(32), *head]
    SentenceTransformer(modules=modules).save("small", create_model_card=False)


def edit_json(file, **values):
    path = Path("small", file)
    path.write_text(json.dumps(json.loads(path.read_text()) | values))


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("QDRANT_LIR_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def tracing_disabled(empty_cache, monkeypatch):
    """Make tracing fail, so that the model runs on torch. Tracing takes seconds."""
    monkeypatch.setattr(export, "_trace_graph", lambda *_: 1 / 0)
