"""Convert text to an index's vectors, using its encoder, codec and first stages."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from threading import RLock
from typing import Any

from numpy.typing import NDArray

from qdrant_lir import limits
from qdrant_lir.chunking.budget import TokenBudget
from qdrant_lir.collection import choices, stage_artifacts
from qdrant_lir.collection.collection import Collection
from qdrant_lir.collection.manifest import MIGRATED_FORMAT, TOKENS, Manifest, get_vector_name
from qdrant_lir.encoding.encoder import Encoder
from qdrant_lir.encoding.protocol import TextEncoder
from qdrant_lir.encoding.tokens import Embedding
from qdrant_lir.errors import UsageError
from qdrant_lir.records import replace_surrogates
from qdrant_lir.settings import EncoderSettings
from qdrant_lir.stages import trained
from qdrant_lir.stages.bm25 import Bm25Stage
from qdrant_lir.stages.dense import DenseStage
from qdrant_lir.stages.protocol import Stage, Text
from qdrant_lir.stores.types import Vector


def prepare_new_index(
    settings: EncoderSettings, encoder: TextEncoder | None
) -> tuple[Manifest, TextEncoder]:
    """Return the manifest and the encoder of a new index. Raise if `settings` are invalid."""
    Bm25Stage(settings.language)
    encoder = encoder or Encoder(settings)
    return choices.build_manifest(settings, encoder), encoder


class Vectorizer:
    def __init__(
        self, collection: Collection, settings: EncoderSettings, encoder: TextEncoder | None
    ) -> None:
        self.collection, self.manifest = collection, collection.manifest
        self.settings = choices.merge_manifest_settings(self.manifest, settings)
        self.codec = self.manifest.codec
        self.bm25 = Bm25Stage(
            self.manifest.settings.language, discount_ngrams=self.manifest.format > MIGRATED_FORMAT
        )
        self._stages: dict[str, Stage] = {"dense": DenseStage(), "bm25": self.bm25}
        self.loaded_encoder, self._load_lock = encoder, RLock()

    @cached_property
    def encoder(self) -> TextEncoder:
        """The encoder, loaded lazily so that a BM25 search or a deletion needs no model."""
        with self._load_lock:
            self.loaded_encoder = self._load_index_encoder()
            return self.loaded_encoder

    @cached_property
    def token_budget(self) -> TokenBudget:
        encoder = self.encoder
        return TokenBudget(encoder.tokenizer, encoder.token_budget, self.manifest.settings.split)

    def _load_index_encoder(self) -> TextEncoder:
        record = choices.get_encoder_record(self.manifest)
        encoder = self.loaded_encoder or Encoder(self.settings, record)
        if not choices.has_model(self.manifest, encoder.checkpoint):
            raise choices.make_model_mismatch_error(self.manifest, self.settings.model)
        has_same_settings = (
            encoder.resolved_settings.items() <= record.settings.model_dump().items()
        )
        if has_same_settings and encoder.widths == (record.dense_width, record.token_width):
            return encoder
        # A shared encoder has the checkpoint's current defaults, so apply the index's stored
        # settings.
        return encoder.adapt_to_index(record)

    def get_stage(self, name: str) -> Stage:
        with self._load_lock:
            if name not in self._stages:
                arrays = stage_artifacts.read_artifacts(self.collection, name)
                self._stages[name] = trained.build_stage(name, arrays, self.encoder)
            return self._stages[name]

    def wrap_query(self, text: str) -> Text:
        if not isinstance(text, str) or not text.strip():
            raise UsageError("The query is empty. Give some words to search for.")
        if len(text) > limits.QUERY:
            raise UsageError(
                f"The query is past the limit of {limits.QUERY:,} characters. Shorten it."
            )
        text = replace_surrogates(text)
        embedding = cache(lambda: self.encoder.encode_queries([text])[0])
        return self._build_text(
            text, embedding, lambda: self.codec.encode_tokens(embedding().tokens)
        )

    def wrap_passage(
        self, text: str, embedding: Embedding | None = None, stored: NDArray[Any] | None = None
    ) -> Text:
        """Wrap a passage's `text`, reusing its `embedding` and `stored` tokens if given."""
        encoded = cache(lambda: embedding or self.encoder.encode_passages([text])[0])
        if stored is not None:
            return self._build_text(text, encoded, lambda: stored)
        return self._build_text(
            text, encoded, lambda: self.codec.encode_tokens(encoded().tokens, pooled=True)
        )

    def compute_passage_vectors(self, texts: Sequence[str]) -> list[dict[str, Vector]]:
        """Return the named vectors of each text. A blank text has none, so no search returns it."""
        embeddings = iter(self.encoder.encode_passages([text for text in texts if text.strip()]))
        return [
            self._build_named_vectors(self.wrap_passage(t, next(embeddings))) if t.strip() else {}
            for t in texts
        ]

    def _build_named_vectors(self, passage: Text) -> dict[str, Vector]:
        stages = self.collection.stages
        first_stage_vectors = {
            get_vector_name(name): self.get_stage(name).vectorize_passage(passage)
            for name in stages
        }
        return {TOKENS: passage.stored(), **first_stage_vectors}

    def _build_text(
        self, text: str, embedding: Callable[[], Embedding], stored: Callable[[], NDArray[Any]]
    ) -> Text:
        cached_stored = cache(stored)
        return Text(
            text, embedding, cached_stored, lambda: self.codec.decode_tokens(cached_stored())
        )
