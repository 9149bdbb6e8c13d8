"""A first stage from a SPLADE model, which is a second network that fastembed runs."""

from pathlib import Path
from typing import Any

import numpy as np

from qdrant_lir.collection.stage_artifacts import StageArtifacts
from qdrant_lir.encoding.protocol import TextEncoder
from qdrant_lir.errors import ModelError, get_first_line
from qdrant_lir.extras import require_extra
from qdrant_lir.filesystem.cache import get_cache_directory
from qdrant_lir.settings import SearchSettings, TrainingSettings
from qdrant_lir.stages.protocol import Corpus, Text
from qdrant_lir.stores.types import Sparse

DEFAULT_MODEL = TrainingSettings.model_fields["splade_model"].default


def train_stage(corpus: Corpus, encoder: TextEncoder, settings: TrainingSettings) -> StageArtifacts:
    """Record the name or directory of the SPLADE model. Nothing is trained."""
    directory = Path(settings.splade_model)
    return {
        "model": np.array(str(directory.resolve()) if directory.is_dir() else settings.splade_model)
    }


class TrainedStage:
    def __init__(self, artifacts: StageArtifacts, encoder: TextEncoder) -> None:
        self._model = load_model(str(artifacts["model"]))

    def vectorize_passage(self, passage: Text) -> Sparse:
        (vector,) = self._model.embed([passage.text])
        return Sparse(vector.indices.tolist(), vector.values.tolist())

    def vectorize_query(self, query: Text, options: SearchSettings) -> Sparse:
        return self.vectorize_passage(query)


def load_model(name: str) -> Any:
    require_extra("splade", "The splade stage")
    from fastembed import SparseTextEmbedding

    directory = name if Path(name).is_dir() else None
    try:
        return SparseTextEmbedding(
            DEFAULT_MODEL if directory else name,
            cache_dir=str(get_cache_directory("fastembed")),
            threads=1,
            specific_model_path=directory,
        )
    except Exception as error:  # fastembed propagates its downloader's and runtime's errors.
        raise ModelError(
            f"fastembed cannot load {name} ({get_first_line(error)}). "
            "Check the connection, or set splade_model to a directory with its ONNX export."
        ) from error
