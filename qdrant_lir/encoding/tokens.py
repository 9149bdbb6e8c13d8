"""Convert a text to the network's input, and the network's output to an embedding."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from tokenizers import Tokenizer

from qdrant_lir.arrays import BoolArray, Float32Array, Int64Array, normalize_l2
from qdrant_lir.encoding.checkpoint import Checkpoint, Expansion
from qdrant_lir.encoding.network import NetworkInput, NetworkOutput

MAX_TOKEN_CHARACTERS = 100  # Text beyond `length` times this is not tokenized.


@dataclass(frozen=True, slots=True)
class Embedding:
    """The vectors of one text."""

    dense: Float32Array  # (dense width,), a unit vector
    tokens: Float32Array  # (token count, width), unit vectors
    hidden: Float32Array  # (token count, hidden width): the transformer's last hidden states
    ids: Int64Array  # (token count,)
    spans: Int64Array  # (token count, 2): character offsets; empty for markers, prompts and padding


@dataclass(frozen=True, slots=True)
class TokenizedText:
    network_input: NetworkInput
    is_kept: BoolArray  # False for the tokens of ColBERT's skiplist
    spans: Int64Array

    def build_embedding(
        self, output: NetworkOutput, dense_width: int, token_width: int
    ) -> Embedding:
        """Normalise each layer of `output`, and concatenate the layers into unit vectors.

        The widths are below the network's if the checkpoint has a `truncate_dim`.
        """
        rows = slice(None) if self.is_kept.all() else self.is_kept
        layers = np.stack([layer[rows, :token_width] for layer in output.layers], axis=1)
        squared_norms = np.maximum(np.vecdot(layers, layers), 1e-24)
        layers *= (len(output.layers) * squared_norms[..., np.newaxis]) ** -0.5
        return Embedding(
            dense=normalize_l2(output.dense[:dense_width]),
            tokens=layers.reshape(len(layers), len(output.layers) * layers.shape[2]),
            hidden=output.hidden[rows],
            ids=self.network_input.ids[rows],
            spans=self.spans[rows],
        )


@dataclass(frozen=True, slots=True)
class Preprocessor:
    """Tokenizes either queries or passages, with their prompt and their maximum length."""

    tokenizer: Tokenizer
    prompt: str
    length: int
    pools_prompt: bool
    skiplist: list[int]
    expansion: Expansion | None = None

    @classmethod
    def for_queries(
        cls, tokenizer: Tokenizer, checkpoint: Checkpoint, prompt: str, length: int
    ) -> Self:
        skiplist, expansion = checkpoint.query_skiplist, checkpoint.expansion
        return cls(tokenizer, prompt, length, checkpoint.pools_prompt, skiplist, expansion)

    @classmethod
    def for_passages(
        cls, tokenizer: Tokenizer, checkpoint: Checkpoint, prompt: str, length: int
    ) -> Self:
        return cls(tokenizer, prompt, length, checkpoint.pools_prompt, checkpoint.passage_skiplist)

    def tokenize_text(self, text: str) -> TokenizedText:
        tokenizer, prompt, expansion = self.tokenizer, self.prompt, self.expansion
        # The batch call releases the GIL.
        (encoding,) = tokenizer.encode_batch(
            [prompt + text[: self.length * MAX_TOKEN_CHARACTERS]], add_special_tokens=False
        )
        encoding.truncate(self.length - tokenizer.num_special_tokens_to_add(False))
        encoding = tokenizer.post_process(encoding)
        if expansion:
            encoding.pad(expansion.length, pad_id=expansion.token)
        ids = np.array(encoding.ids, dtype=np.int64)
        attended = np.array(encoding.attention_mask, dtype=np.int64)
        if expansion and expansion.attended:
            attended[:] = 1
        is_kept = ~np.isin(ids, self.skiplist) if self.skiplist else np.ones(len(ids), dtype=bool)
        pooled = is_kept.astype(np.int64)
        if prompt and not self.pools_prompt:
            is_special = tokenizer.encode(prompt).special_tokens_mask
            pooled[: len(is_special) - is_special[-1]] = 0
        spans = np.maximum(np.array(encoding.offsets, dtype=np.int64) - len(prompt), 0)
        return TokenizedText(NetworkInput(ids, attended, pooled), is_kept, spans)
