"""The options of a search. The command line, HTTP and MCP derive their arguments from these."""

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema
from pydantic.fields import FieldInfo

from qdrant_lir import limits
from qdrant_lir.settings.validation import COMMA_SEPARATED, SettingsSection

MODE_PARTS = ("stages", "rescore")
# The first stages that an index has only on request. Each is the module of its name in `stages`,
# and has a mode of its name, which passes this many candidates to MaxSim.
TRAINED_STAGES = {"centroid": 400, "splate": 400, "splade": 50}

if TYPE_CHECKING:
    Mode = str
    StageName = str
else:
    Mode = Literal[("hybrid", "rerank", "dense", "bm25", "tokens", *TRAINED_STAGES)]
    StageName = Literal[("dense", "bm25", *TRAINED_STAGES)]


def _wrap_in_list(value: object) -> object:
    if value is None:
        return None
    is_single = isinstance(value, str | Mapping) or not isinstance(value, Iterable)
    items: Any = [value] if is_single else value
    return [str(item) if isinstance(item, PathLike) else item for item in items]


def _reject_blank_phrases(phrases: list[str] | None) -> list[str] | None:
    if not all(map(str.strip, phrases or ())):
        raise ValueError("a phrase must not be empty")
    return phrases


REPEATABLE = "repeatable"  # marks an option whose flag may be given several times
_STRINGS = [{"type": "string"}, {"type": "array", "items": {"type": "string"}}, {"type": "null"}]
Strings = Annotated[
    Annotated[list[str], Field(fail_fast=True)] | None,
    BeforeValidator(_wrap_in_list),
    WithJsonSchema({"anyOf": _STRINGS}),
    REPEATABLE,
]
Phrases = Annotated[Strings, AfterValidator(_reject_blank_phrases)]
# `search.where` validates these.
Conditions = Annotated[Any, WithJsonSchema({"anyOf": [*_STRINGS, {"type": "object"}]}), REPEATABLE]


def _define_option(default: Any, description: str, **constraints: Any) -> Any:
    return Field(default=default, description=description, **constraints)


class SearchSettings(SettingsSection):
    """The options that a settings file or a variable may give a default."""

    mode: Mode | None = _define_option(None, "The first stages and the rescoring to use.")
    min_relevance: float | None = _define_option(
        None, "Drop hits of lower relevance. 0.5 separates answers from the rest.", ge=0, le=1
    )
    min_score: float | None = _define_option(
        None, "Drop hits whose maxsim, a mean cosine, is lower."
    )
    boost: Conditions = _define_option(None, "Prefer documents that match this filter.")
    recency: str | None = _define_option(
        None, "Prefer newer documents, by this field.", min_length=1
    )
    half_life: float | None = _define_option(
        None, "Days in which the preference of recency halves: 730 unless given.", ge=1e-3, le=1e6
    )
    diversity: float = _define_option(0, "Trade relevance for variety, from 0 to 1.", ge=0, le=1)

    depth: int | None = _define_option(None, "Candidates from each first stage.", ge=1, le=10_000)
    stages: Annotated[tuple[StageName, ...] | None, COMMA_SEPARATED] = _define_option(
        None, "First stages instead of the mode's, such as dense,bm25.", min_length=1
    )
    rescore: Literal["none", "maxsim", "fusion"] | None = _define_option(
        None, "The rescoring instead of the mode's."
    )
    maxsim_weight: float = _define_option(
        1, "Scales MaxSim in fusion; 0 leaves dense and BM25.", ge=0
    )
    cross_encoder: str | None = _define_option(None, "Rescore the top hits with this model.")
    cross_depth: int = _define_option(
        20, "How many hits the cross-encoder rescores.", ge=1, le=1000
    )
    probes: int = _define_option(64, "Centroids that each query token probes.", ge=1, le=1024)
    query_terms: int = _define_option(10, "SPLATE terms kept for a query.", ge=1)


class SearchRequest(SearchSettings):
    """Every option of one search."""

    like: str | None = _define_option(
        None, "Instead of a query: find documents like the one of this id."
    )
    limit: int = _define_option(10, "How many hits to return.", ge=1, le=limits.RESULTS)
    offset: int = _define_option(0, "How many hits to skip first.", ge=0, le=limits.RESULTS - 1)
    where: Conditions = _define_option(
        None, "A filter on metadata, such as year>=2020 or lang=en|de."
    )
    path: Strings = _define_option(None, "Only this file, directory or glob, such as **/*.py.")
    contains: Phrases = _define_option(
        None, "Only passages that have this phrase, in any letter case."
    )
    not_contains: Phrases = _define_option(None, "Only passages that lack this phrase.")
    by: Literal["document", "passage"] = _define_option(
        "document", "List each document once, or every passage."
    )
    context: int = _define_option(
        0, "Passages to add on each side of a hit.", ge=0, le=limits.CONTEXT
    )
    passages: int | None = _define_option(
        None, "Return this many of each document's best passages.", ge=1, le=limits.PASSAGES
    )
    explain: bool = _define_option(False, "Show which words matched which.")


# These decide what a search costs and which models it loads, so only the operator may set them.
OPERATOR_OPTIONS = (
    *(*MODE_PARTS, "depth", "maxsim_weight"),
    *("cross_encoder", "cross_depth", "probes", "query_terms"),
)


def select_options(*, exclude: Iterable[str]) -> dict[str, FieldInfo]:
    """Return the fields of `SearchRequest` by name, without those in `exclude`."""
    excluded = set(exclude)
    return {n: field for n, field in SearchRequest.model_fields.items() if n not in excluded}
