"""Every setting, in sections. Each component receives the section that it needs."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt

from qdrant_lir.settings.search import SearchSettings
from qdrant_lir.settings.validation import COMMA_SEPARATED, SettingsSection

DEFAULT_MODEL = "ibm-granite/granite-embedding-small-english-r2"
FAST_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MANIFEST_FILE = "qdrant-lir.json"  # A directory with this file is an embedded index.

Preset = Literal["default", "fast", "article", "multilingual"]
Precision = Literal["int8", "float32"]
Datatype = Literal["uint8", "float32", "float16", "turbo4"]


class IndexSettings(SettingsSection):
    """The settings that determine the stored vectors. They are fixed when an index is created."""

    preset: Preset = "default"
    model: str = Field(default=DEFAULT_MODEL, min_length=1)
    query_prompt: str | None = None
    passage_prompt: str | None = None
    query_length: int | None = Field(default=None, ge=8)
    passage_length: int | None = Field(default=None, ge=16)
    split: bool = True
    precision: Precision = "int8"
    datatype: Datatype = "uint8"
    pool_factor: float | None = Field(default=None, ge=1)
    token_layer: int | None = Field(default=None, ge=1)
    token_layers: Annotated[tuple[NonNegativeInt, ...] | None, COMMA_SEPARATED] = Field(
        default=None, min_length=1
    )
    width: int | None = Field(default=None, ge=0)
    language: str = "english"

    @property
    def has_explicit_model(self) -> bool:
        """Whether the user chose the model explicitly, rather than an English default or preset."""
        is_english_preset = self.model == self.preset_model == FAST_MODEL
        return "model" in self.model_fields_set and not is_english_preset

    @property
    def preset_model(self) -> str | None:
        return PRESETS.get(self.preset, {}).get("model")


class ConnectionSettings(SettingsSection):
    """The location of an index, and the tenant."""

    index: Path | None = None
    url: str | None = None
    collection: str | None = None
    tenant: str | None = Field(default=None, min_length=1, max_length=256, pattern=r"\S")
    grpc: bool = False
    grpc_port: int = Field(default=6334, ge=1, le=65535)
    shards: int | None = Field(default=None, ge=1)
    replicas: int | None = Field(default=None, ge=1)
    on_disk: bool = False
    wait: float = Field(default=60, ge=0)

    def replace_location(
        self, index: Path | None = None, url: str | None = None, collection: str | None = None
    ) -> Self:
        """Return a copy with `index`, `url` and `collection` replaced."""
        return self.model_copy(update={"index": index, "url": url, "collection": collection})


class RuntimeSettings(SettingsSection):
    """The device and threads on which a model runs."""

    device: str = "auto"
    threads: int | None = Field(default=None, ge=1, le=1024)
    trust_remote_code: bool = False

    @property
    def workers(self) -> int:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return self.threads or cores or 1


class TrainingSettings(RuntimeSettings):
    """The settings for training a first stage."""

    passage_terms: int = Field(default=100, ge=1)
    query_terms: int = Field(default=10, ge=1)  # Training uses the same limit as search.
    train_queries: Path | None = None
    adapter: Path | None = None
    save_adapter: Path | None = None
    splade_model: str = "prithivida/Splade_PP_en_v1"


class EncoderSettings(IndexSettings, RuntimeSettings):
    """The model and its runtime settings."""


class AllSections(EncoderSettings, SearchSettings, ConnectionSettings, TrainingSettings):
    """Every setting."""


PRESETS: dict[str, dict[str, Any]] = {
    "fast": {"model": FAST_MODEL},
    "article": {
        "model": FAST_MODEL,
        "split": False,
        "precision": "float32",
        "pool_factor": 1,
        "width": 0,
    },
    "multilingual": {"model": "ibm-granite/granite-embedding-97m-multilingual-r2"},
}
