"""The request and response bodies, from which the OpenAPI schema is generated."""

from itertools import islice
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, create_model, model_validator

from qdrant_lir import limits
from qdrant_lir.background import IndexingStatus
from qdrant_lir.records import Hit, Match
from qdrant_lir.settings.search import OPERATOR_OPTIONS, select_options

QueryText = Annotated[str, StringConstraints(pattern=r"\S", max_length=limits.QUERY)]
# Validation stops at the first invalid item, because an error for each would use too much memory.
Strings = Annotated[list[str], Field(fail_fast=True)]
Where = dict[str, Any] | Strings | str | None


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _drop_extra_unknown_keys(cls, data: Any) -> Any:
        """Drop all unknown keys but the first, because a body may have a million."""
        if not isinstance(data, dict):
            return data
        known = cls.model_fields
        unknown = islice((key for key in data if key not in known), 1)
        return {key: data[key] for key in (*known, *unknown) if key in data}


_SEARCH_FIELDS: dict[str, Any] = {
    name: (field.annotation, field)
    for name, field in select_options(exclude=OPERATOR_OPTIONS).items()
}
Search = create_model("Search", __base__=Body, query=(QueryText | None, None), **_SEARCH_FIELDS)


class Rerank(Body):
    query: QueryText
    candidates: Strings = Field(max_length=limits.RESULTS)
    kind: Literal["ids", "texts"] | None = None


class Shown(Body):
    text: str = Field(max_length=limits.QUERY * 10)
    title: str = Field("", max_length=limits.TITLE)


class Explain(Body):
    query: QueryText
    passages: list[Shown] = Field(max_length=limits.PASSAGES, fail_fast=True)


class Add(Body):
    documents: list[dict[str, Any]] = Field(fail_fast=True)


class Delete(Body):
    ids: Strings | None = None
    where: Where = None
    path: Strings | str | None = None


class Update(Delete):
    set: dict[str, Any] | None = None
    unset: Strings | str | None = None


class List(Body):
    where: Where = None
    path: Strings | str | None = None
    count_by: str | None = None
    limit: int = Field(100, ge=1, le=1000)
    offset: int = Field(0, ge=0, le=2**53)


class Hits(BaseModel):
    hits: list[Hit]
    indexing: IndexingStatus | None = None


class Explanation(BaseModel):
    terms: list[str]
    spans: list[tuple[int, int]]
    similarity: list[list[float]]
    matches: list[Match]
