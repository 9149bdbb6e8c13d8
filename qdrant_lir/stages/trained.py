"""The optional first stages, which `settings.TRAINED_STAGES` lists.

Each is a module with a `train_stage` function and a `TrainedStage` class, imported on first use.
"""

from importlib import import_module
from types import ModuleType

from qdrant_lir.collection.stage_artifacts import StageArtifacts
from qdrant_lir.encoding.protocol import TextEncoder
from qdrant_lir.errors import UsageError
from qdrant_lir.extras import require_extra
from qdrant_lir.settings import TRAINED_STAGES, TrainingSettings
from qdrant_lir.stages.protocol import Corpus, Stage

EXTRAS_BY_STAGE = {"splate": "torch", "splade": "splade"}


def validate_stage_name(name: str) -> None:
    """Raise unless `name` is an optional first stage, and the extra that adds it is installed."""
    if name not in TRAINED_STAGES:
        raise UsageError(f'"{name}" is not a first stage. Use one of {", ".join(TRAINED_STAGES)}.')
    if extra := EXTRAS_BY_STAGE.get(name):
        require_extra(extra, f"Adding the {name} stage")


def train_stage(
    name: str, corpus: Corpus, encoder: TextEncoder, settings: TrainingSettings
) -> StageArtifacts:
    """Train stage `name` on `corpus`, and return the arrays to store in the index."""
    artifacts: StageArtifacts = _import_stage(name).train_stage(corpus, encoder, settings)
    return artifacts


def build_stage(name: str, artifacts: StageArtifacts, encoder: TextEncoder) -> Stage:
    """Build stage `name` from its stored `artifacts`."""
    stage: Stage = _import_stage(name).TrainedStage(artifacts, encoder)
    return stage


def _import_stage(name: str) -> ModuleType:
    return import_module(f"qdrant_lir.stages.{name}")
