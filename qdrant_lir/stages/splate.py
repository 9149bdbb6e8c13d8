"""SPLATE (Formal et al., SIGIR 2024): sparse terms from the frozen encoder's hidden states.

Logits are `(h + MLP(h)) Eᵀ + b`, and a text's vector is the largest `log(1 + ReLU(logit))` of each
word over its tokens, pruned to the top k. Only the MLP and `b`, the adapter, are trained. `E` has
only the rows of the corpus's frequent words, so that the top k contain no unused word.
"""

from zipfile import BadZipFile

import numpy as np

from qdrant_lir.arrays import Float32Array
from qdrant_lir.collection.stage_artifacts import StageArtifacts
from qdrant_lir.encoding.protocol import TextEncoder
from qdrant_lir.encoding.vocabulary import Vocabulary
from qdrant_lir.errors import InputError, ModelError, get_first_line
from qdrant_lir.settings import SearchSettings, TrainingSettings
from qdrant_lir.stages.hidden_states import scale_hidden_states
from qdrant_lir.stages.protocol import Corpus, Text
from qdrant_lir.stores.types import Sparse


def train_stage(corpus: Corpus, encoder: TextEncoder, settings: TrainingSettings) -> StageArtifacts:
    """Train the adapter on `corpus`, or load it from `settings.adapter`."""
    digest = encoder.checkpoint.digest
    if settings.adapter:
        try:
            adapter = dict(np.load(settings.adapter))
        except (OSError, ValueError, TypeError, EOFError, BadZipFile) as error:
            raise InputError(
                f"Cannot read {settings.adapter} ({get_first_line(error)[:80]}). "
                "Name a file that --save-adapter wrote."
            ) from None
        if str(adapter.get("digest")) != digest:
            raise ModelError(f"{settings.adapter} is not for this model. Omit --adapter to train.")
    else:
        from qdrant_lir.stages.distillation import distill_adapter

        adapter = {**distill_adapter(corpus, encoder, settings), "digest": np.array(digest)}
    if settings.save_adapter:
        with settings.save_adapter.open("wb") as file:
            np.savez(file, allow_pickle=False, **adapter)
    return adapter | {"passage_terms": np.array(settings.passage_terms)}


class TrainedStage:
    """A sparse vector's indices are positions in the adapter's `words` array."""

    def __init__(self, artifacts: StageArtifacts, encoder: TextEncoder) -> None:
        self._artifacts, self._tokenizer = artifacts, encoder.tokenizer
        self._vocabulary = Vocabulary(encoder, artifacts["words"])

    def vectorize_passage(self, passage: Text) -> Sparse:
        return Sparse.from_dense(
            self.compute_weights(passage), int(self._artifacts["passage_terms"])
        )

    def vectorize_query(self, query: Text, options: SearchSettings) -> Sparse:
        return Sparse.from_dense(self.compute_weights(query), options.query_terms)

    def get_word(self, index: int) -> str:
        return str(self._tokenizer.id_to_token(self._artifacts["words"][index]))

    def compute_weights(self, text: Text) -> Float32Array:
        """Return the weight of each word for `text`, before pruning."""
        adapter, states = self._artifacts, scale_hidden_states(text)
        bottleneck = np.maximum(states @ adapter["down.weight"].T + adapter["down.bias"], 0)
        states += bottleneck @ adapter["up.weight"].T + adapter["up.bias"]
        logits = self._vocabulary.compute_max_logits(states) + adapter["bias"]
        return np.asarray(np.log1p(np.maximum(logits, 0)))
