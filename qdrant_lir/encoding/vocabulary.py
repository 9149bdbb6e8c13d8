"""Compute vocabulary logits: hidden states times the model's input embeddings."""

from collections.abc import Sequence

import numpy as np
from filelock import FileLock

from qdrant_lir.arrays import Float32Array, Int64Array
from qdrant_lir.encoding.exports import find_export_file
from qdrant_lir.encoding.network import create_onnx_session
from qdrant_lir.encoding.protocol import TextEncoder
from qdrant_lir.errors import ModelError
from qdrant_lir.filesystem.cache import compute_fingerprint


class Vocabulary:
    """An int8 graph, because this product costs as much as a small model's forward pass."""

    def __init__(self, encoder: TextEncoder, word_ids: Int64Array) -> None:
        fingerprint = compute_fingerprint(word_ids.tolist())
        graph_path = find_export_file(encoder.checkpoint, f"vocabulary-{fingerprint}.onnx")
        try:
            self._session = create_onnx_session(graph_path)
        except ModelError:  # The graph is missing or truncated.
            embeddings = load_input_embeddings(encoder)[word_ids]
            from qdrant_lir.encoding.torch.export import export_vocabulary

            with FileLock(f"{graph_path}.lock"):
                export_vocabulary(embeddings, graph_path)
                self._session = create_onnx_session(graph_path)

    def compute_max_logits(self, states: Float32Array) -> Float32Array:
        """Return each word's maximum logit, (word count,), over `states`, (token count, width)."""
        return np.asarray(self._session.run(None, {"states": states})[0])


def load_input_embeddings(encoder: TextEncoder) -> Float32Array:
    """Return the model's embedding table, of shape (vocabulary size, width)."""
    weight = encoder.load_reference()[0].model.get_input_embeddings().weight
    return np.asarray(weight.detach().numpy())


def select_common_words(encoder: TextEncoder, texts: Sequence[str], count: int) -> Int64Array:
    """Return `count` token ids, by document frequency in `texts` and then by vocabulary order."""
    tokenizer = encoder.tokenizer
    frequencies = np.zeros(tokenizer.get_vocab_size())
    for word, token_id in tokenizer.get_vocab().items():
        frequencies[token_id] = (len(word) > 2 and word[1:].isalpha()) / 2
    for encoding in tokenizer.encode_batch(list(texts), add_special_tokens=False):
        frequencies[encoding.ids] += 1
    return np.sort(np.argsort(-frequencies, kind="stable")[:count])
