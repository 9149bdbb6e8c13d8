"""User settings. The stored configuration of an index is `collection.manifest.Manifest`."""

from qdrant_lir.settings.search import (
    MODE_PARTS,
    TRAINED_STAGES,
    Mode,
    SearchRequest,
    SearchSettings,
)
from qdrant_lir.settings.sections import (
    MANIFEST_FILE,
    ConnectionSettings,
    Datatype,
    EncoderSettings,
    IndexSettings,
    TrainingSettings,
)
from qdrant_lir.settings.sources import Settings
from qdrant_lir.settings.validation import validate_settings

__all__ = [
    "MANIFEST_FILE",
    "MODE_PARTS",
    "TRAINED_STAGES",
    "ConnectionSettings",
    "Datatype",
    "EncoderSettings",
    "IndexSettings",
    "Mode",
    "SearchRequest",
    "SearchSettings",
    "Settings",
    "TrainingSettings",
    "validate_settings",
]
