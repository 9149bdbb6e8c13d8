"""The protocol of a first stage."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from numpy.typing import NDArray

from qdrant_lir.arrays import Float32Array
from qdrant_lir.encoding.tokens import Embedding
from qdrant_lir.settings import SearchSettings
from qdrant_lir.stores.types import Vector


@dataclass(frozen=True, slots=True)
class Text:
    """A query or a passage. Each representation is lazy, so a BM25 search loads no model."""

    text: str
    embedding: Callable[[], Embedding]
    stored: Callable[[], NDArray[Any]]  # the tokens in the stored datatype
    tokens: Callable[[], Float32Array]  # the stored tokens, decoded to unit vectors
    is_example: bool = False  # whether this is a stored document used as a query


@dataclass(frozen=True)
class Corpus:
    """The training data of a stage."""

    size: int  # passages
    passages: Callable[[], Iterator[Text]]  # in pseudorandom order
    query: Callable[[str], Text]


class Stage(Protocol):
    def vectorize_passage(self, passage: Text) -> Vector: ...

    def vectorize_query(self, query: Text, options: SearchSettings) -> Vector: ...


@runtime_checkable
class Lexical(Protocol):
    """A stage whose sparse indices map to words, which an explanation can show."""

    def get_word(self, index: int) -> str: ...
