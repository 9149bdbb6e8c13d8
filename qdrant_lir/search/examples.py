"""Build a query from a stored document's vectors."""

import numpy as np

from qdrant_lir import limits
from qdrant_lir.arrays import normalize_l2
from qdrant_lir.collection.collection import Collection
from qdrant_lir.collection.documents import read_passage_range
from qdrant_lir.collection.manifest import DENSE, TOKENS
from qdrant_lir.collection.payload import Version
from qdrant_lir.encoding.tokens import Embedding
from qdrant_lir.errors import UsageError
from qdrant_lir.stages.protocol import Text
from qdrant_lir.stages.vectorizer import Vectorizer

MAX_PASSAGES = 32  # the leading passages that represent a long document
MAX_CHARACTERS = limits.QUERY // 10  # of text for BM25


def build_example_query(collection: Collection, vectorizer: Vectorizer, version: Version) -> Text:
    """Build a query from the mean dense vector, and the tokens of the passage nearest to it."""
    points = [
        stored.point for stored in read_passage_range(collection, version, 0, MAX_PASSAGES - 1)
    ]
    passages = sorted(
        collection.read_passages(points, [DENSE, TOKENS]), key=lambda stored: stored.number
    )
    if not (passages := [stored for stored in passages if TOKENS in stored.vectors]):
        raise UsageError(f'The document "{version.id}" has no text, so nothing is like it.')
    dense = np.array([stored.vectors[DENSE] for stored in passages])
    mean = normalize_l2(dense.mean(axis=0))
    stored_tokens = np.asarray(passages[np.argmax(dense @ mean)].vectors[TOKENS])
    tokens = vectorizer.codec.decode_tokens(stored_tokens)
    text = " ".join([passages[0].title, *(stored.passage.text for stored in passages)])[
        :MAX_CHARACTERS
    ]
    empty = np.empty((0, 0), dtype=np.int64)
    embedding = Embedding(mean, tokens, tokens, empty, empty)
    return Text(text, lambda: embedding, lambda: stored_tokens, lambda: tokens, is_example=True)
