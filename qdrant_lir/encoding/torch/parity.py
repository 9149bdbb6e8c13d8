"""Detect checkpoint features that sentence-transformers applies and this package does not."""

from typing import Any

import numpy as np
from sentence_transformers.multi_vector_encoder.modules import BaseTokenPooling
from tokenizers import Tokenizer

from qdrant_lir.arrays import Float32Array, normalize_l2
from qdrant_lir.encoding.checkpoint import Checkpoint
from qdrant_lir.encoding.tokens import Preprocessor
from qdrant_lir.encoding.torch.network import TorchNetwork
from qdrant_lir.errors import get_first_line

# It is shorter than ColBERT's query length, to which only sentence-transformers truncates.
SHORT_TEXT = "Do Café prices rise?"
LONG_TEXT = " ".join(f"Ferry {number} left." for number in range(300))
MIN_COSINE = 0.999


def find_unsupported_feature(
    model: Any, checkpoint: Checkpoint, tokenizer: Tokenizer
) -> str | None:
    """Describe the feature that would make this package rank unlike `model`, or return None."""
    if "message" in model[0].modality_config:
        return "wraps each text in a chat template"
    queries = Preprocessor.for_queries(
        tokenizer, checkpoint, checkpoint.query_prompt, checkpoint.query_length
    )
    passages = Preprocessor.for_passages(
        tokenizer, checkpoint, checkpoint.passage_prompt, checkpoint.passage_length
    )
    try:
        return (
            _find_token_mismatch(model, passages)
            or _find_vector_mismatch(model, checkpoint, queries, "query")
            or _find_vector_mismatch(model, checkpoint, passages, "document")
        )
    except Exception as error:  # A module can raise any type on input that it does not support.
        return f"does not encode a plain text ({get_first_line(error)})"


def _find_token_mismatch(model: Any, preprocessor: Preprocessor) -> str | None:
    for text in (SHORT_TEXT, LONG_TEXT):
        features = model.preprocess([text], prompt=preprocessor.prompt, task="document")
        expected_ids = features["input_ids"][features["attention_mask"].bool()]
        if expected_ids.tolist() != preprocessor.tokenize_text(text).network_input.ids.tolist():
            if options := model[0].processing_kwargs:
                return f"tokenizes with processing_kwargs = {options}"
            if model.tokenizer.truncation_side == "left":
                return 'truncates long texts with truncation_side = "left"'
            return "preprocesses its texts with more than its tokenizer and prompts"
    return None


def _find_vector_mismatch(
    model: Any, checkpoint: Checkpoint, preprocessor: Preprocessor, task: str
) -> str | None:
    text = preprocessor.tokenize_text(SHORT_TEXT)
    (output,) = TorchNetwork(model, "cpu").run_batch([text.network_input])
    embedding = text.build_embedding(output, checkpoint.dense_width, checkpoint.token_width)
    actual = embedding.dense if checkpoint.kind == "dense" else embedding.tokens
    (encoded,) = model.encode(
        [SHORT_TEXT], prompt=preprocessor.prompt, task=task, show_progress_bar=False
    )
    expected: Float32Array = np.asarray(encoded)
    if any(isinstance(module, BaseTokenPooling) for module in model):
        return None  # An index pools tokens by its `pool_factor` instead.
    if (
        actual.shape != expected.shape
        or np.vecdot(actual, normalize_l2(expected)).min() < MIN_COSINE
    ):
        if any(getattr(module, "keep_only_token_ids", None) for module in model):
            return "drops tokens by keep_only_token_ids"
        module_names = ", ".join(type(module).__name__ for module in model)
        return f"computes its {task} vectors with custom logic in its modules ({module_names})"
    return _find_similarity_mismatch(model.similarity_fn_name, expected)


def _find_similarity_mismatch(similarity: str, vectors: Float32Array) -> str | None:
    """Compare `similarity` with cosine. On unit vectors, dot and euclidean rank as it does."""
    if similarity == "manhattan":
        return "uses the similarity manhattan instead of cosine"
    if similarity == "cosine" or np.allclose(np.linalg.norm(vectors, axis=-1), 1, atol=1e-3):
        return None
    description = "euclidean distance" if similarity == "euclidean" else "dot product"
    return f"uses the {description} of vectors that are not normalised as its similarity"
