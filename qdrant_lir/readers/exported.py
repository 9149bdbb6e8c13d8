"""The record that `export` writes for a document, and that an ingest reads back exactly."""

import json
from dataclasses import astuple
from typing import Annotated, Any

from pydantic import BaseModel, Field, StrictBool, StrictStr, ValidationError

from qdrant_lir.errors import InputError
from qdrant_lir.records import Document, Section, validate_metadata
from qdrant_lir.settings import ConnectionSettings, validate_settings

EXTRAS_KEY = "qdrant-lir"
_PLAIN_FIELDS = ("id", "title", "text", "metadata")
_Natural = Annotated[int, Field(strict=True, ge=0, lt=2**31)]


class _Extras(BaseModel, extra="forbid", defer_build=True):
    """The fields of a `Document` that a plain record lacks."""

    source: StrictStr = ""
    root: StrictStr = ""
    url: StrictStr = ""
    paged: StrictBool = False
    lined: StrictBool = False
    syntax: StrictStr = ""
    sections: list[tuple[_Natural, _Natural, StrictStr, StrictStr]] = []
    tenant: StrictStr = ""
    explicit: StrictBool | None = None
    overrides: StrictStr = ""


def to_record(document: Document, tenant: str | None = None) -> dict[str, Any]:
    extras = {name: getattr(document, name) for name in _Extras.model_fields}
    extras["sections"] = [list(astuple(section)) for section in document.sections]
    extras["tenant"] = tenant or document.tenant
    extras = {name: value for name, value in extras.items() if value}
    if document.source and document.explicit is False:
        extras["explicit"] = False
    return {name: getattr(document, name) for name in _PLAIN_FIELDS} | {EXTRAS_KEY: extras}


def is_exported(record: dict[str, Any]) -> bool:
    return record.keys() == {*_PLAIN_FIELDS, EXTRAS_KEY} and isinstance(record[EXTRAS_KEY], dict)


def from_record(record: dict[str, Any], location: str, *, keep_tenant: bool) -> Document:
    try:
        extras = dict(_Extras.model_validate(record[EXTRAS_KEY]))
        if extras["tenant"]:
            validate_settings(ConnectionSettings, {"tenant": extras["tenant"]}, "the record")
        if extras["overrides"]:
            extras["overrides"] = json.dumps(validate_metadata(json.loads(extras["overrides"])))
    except (ValueError, RecursionError) as error:
        raise InputError(
            f'Its "{EXTRAS_KEY}" is not from `export` ({_describe_error(error)}). Remove it.'
        ) from None
    extras["sections"] = [Section(*fields) for fields in extras["sections"]]
    extras["tenant"] = extras["tenant"] if keep_tenant else ""
    return Document(**{name: record[name] for name in _PLAIN_FIELDS}, **extras, location=location)


def _describe_error(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return str(error).rstrip(".")
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
