"""The interface between an index and its encoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from tokenizers import Tokenizer

from qdrant_lir.arrays import Float32Array
from qdrant_lir.encoding.checkpoint import Checkpoint
from qdrant_lir.encoding.layers import Layers
from qdrant_lir.encoding.tokens import Embedding
from qdrant_lir.settings import IndexSettings


@dataclass(frozen=True)
class EncoderRecord:
    """The model and encoder settings that the manifest of an existing index records."""

    settings: IndexSettings
    digest: str
    revision: str | None
    tokenization: str | None
    dense_width: int
    token_width: int


class TextEncoder(Protocol):
    checkpoint: Checkpoint
    tokenizer: Tokenizer
    token_budget: int  # tokens of text in one passage, excluding the prompt and special tokens
    token_layers: Layers
    widths: tuple[int, int]  # of the dense vector, and of a token in one layer

    @property
    def resolved_settings(self) -> dict[str, Any]:
        """The prompts, lengths and layers in use, keyed by the names of their settings."""

    @property
    def batch_size(self) -> int:
        """The number of passages to pass to each `encode_passages` call."""

    def encode_queries(self, texts: Sequence[str]) -> list[Embedding]: ...

    def encode_passages(self, texts: Sequence[str]) -> list[Embedding]: ...

    def adapt_to_index(self, built: EncoderRecord) -> TextEncoder:
        """Return an encoder of the same model with the settings that `built` records."""

    def to_standalone(self) -> TextEncoder:
        """Return an encoder of the same model whose tokens need no further projection."""

    def load_projection(self, layers: Layers) -> Float32Array:
        """Return the matrix for `layers`, of shape (layer count x token width, token width)."""

    def load_reference(self) -> Any:
        """Load the model with sentence-transformers, for a stage that trains on its weights."""
