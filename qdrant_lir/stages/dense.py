"""The first stage that retrieves by the model's pooled vector."""

from qdrant_lir.arrays import Float32Array
from qdrant_lir.settings import SearchSettings
from qdrant_lir.stages.protocol import Text


class DenseStage:
    def vectorize_passage(self, passage: Text) -> Float32Array:
        return passage.embedding().dense

    def vectorize_query(self, query: Text, options: SearchSettings) -> Float32Array:
        return query.embedding().dense
