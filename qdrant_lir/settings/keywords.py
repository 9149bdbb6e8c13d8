"""The settings as typed keyword arguments, for editor completion and type checking.

A keyword that is None is treated as unset. A test compares these with the settings sections.
"""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from qdrant_lir.settings.sections import Datatype, Precision, Preset

if TYPE_CHECKING:
    from qdrant_client import models

# A dict, an expression such as "year>=2020", a list of those, or a Qdrant Filter.
type Where = Mapping[str, Any] | str | Sequence[str | Mapping[str, Any]] | models.Filter | None
type Paths = Iterable[str | Path] | str | Path | None


class SearchKeywords(TypedDict, total=False):
    mode: str | None
    depth: int | None
    stages: Sequence[str] | str | None
    rescore: Literal["none", "maxsim", "fusion"] | None
    maxsim_weight: float | None
    min_score: float | None
    min_relevance: float | None
    boost: Where
    recency: str | None
    half_life: float | None
    diversity: float | None
    cross_encoder: str | None
    cross_depth: int | None
    probes: int | None
    query_terms: int | None


class FilterKeywords(SearchKeywords, total=False):
    where: Where
    path: Paths
    contains: Sequence[str] | str | None
    not_contains: Sequence[str] | str | None


class RequestKeywords(FilterKeywords, total=False):
    like: str | None
    offset: int
    by: Literal["document", "passage"]
    context: int
    passages: int | None
    explain: bool


class ConnectKeywords(SearchKeywords, total=False):
    config: str | Path | None
    tenant: str | None
    preset: Preset | None
    model: str | None
    query_prompt: str | None
    passage_prompt: str | None
    query_length: int | None
    passage_length: int | None
    split: bool | None
    precision: Precision | None
    datatype: Datatype | None
    pool_factor: float | None
    token_layer: int | None
    token_layers: Sequence[int] | str | None
    width: int | None
    language: str | None
    shards: int | None
    replicas: int | None
    on_disk: bool | None
    passage_terms: int | None
    train_queries: str | Path | None
    adapter: str | Path | None
    save_adapter: str | Path | None
    splade_model: str | None
    device: str | None
    threads: int | None
    trust_remote_code: bool | None


class OpenKeywords(ConnectKeywords, total=False):
    index: str | Path | None
    url: str | None
    collection: str | None
    grpc: bool | None
    grpc_port: int | None
    wait: float | None
