"""A query with its request, and its vector for each score component."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdrant_lir.arrays import Float32Array
from qdrant_lir.collection.collection import Collection
from qdrant_lir.collection.manifest import TOKENS, get_vector_name
from qdrant_lir.errors import UsageError
from qdrant_lir.search.strategy import resolve_strategy
from qdrant_lir.settings import SearchRequest
from qdrant_lir.stages.protocol import Text
from qdrant_lir.stages.vectorizer import Vectorizer
from qdrant_lir.stores.query import Nearest


class Query:
    """A component is a first stage, or "maxsim"."""

    def __init__(
        self, collection: Collection, vectorizer: Vectorizer, text: Text, request: SearchRequest
    ) -> None:
        self.collection, self.vectorizer = collection, vectorizer
        self.text, self.request = text, request
        self.strategy = resolve_strategy(request, collection)
        self._searches: dict[str, Nearest] = {}
        if text.is_example and "splate" in self.strategy.stages:
            raise UsageError('SPLATE needs the text of a query. Use another mode with "like".')

    def get_search(self, component: str) -> Nearest:
        if component not in self._searches:
            if component == "maxsim":
                search = Nearest(TOKENS, self._weighted_tokens[0])
            else:
                vector = self.vectorizer.get_stage(component).vectorize_query(
                    self.text, self.request
                )
                idf_corpus = self.collection.get_idf_corpus() if component == "bm25" else None
                search = Nearest(get_vector_name(component), vector, idf_corpus)
            self._searches[component] = search
        return self._searches[component]

    @property
    def token_weights(self) -> Float32Array:
        return self._weighted_tokens[1]

    @property
    def has_weighted_tokens(self) -> bool:
        """Only fusion weights the tokens. Every other mode is MaxSim as published."""
        is_dense_model = self.vectorizer.manifest.kind == "dense"
        return self.strategy.rescore == "fusion" and is_dense_model and not self.text.is_example

    @cached_property
    def _weighted_tokens(self) -> tuple[NDArray[Any], Float32Array]:
        if self.has_weighted_tokens:
            return self.vectorizer.codec.encode_weighted(self.text.embedding().tokens)
        return self.text.stored(), np.ones(len(self.text.stored()), dtype=np.float32)
