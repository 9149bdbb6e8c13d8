"""Parse the forms of `where` into predicates, and combine them with the other filter options."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from qdrant_lir.collection.filters import (
    BOUNDS,
    Alternatives,
    Comparison,
    Predicate,
    compile_predicates,
)
from qdrant_lir.collection.paths import match_paths
from qdrant_lir.collection.phrases import match_phrase, match_required_phrase
from qdrant_lir.collection.probes import Prober
from qdrant_lir.errors import UsageError
from qdrant_lir.records import replace_surrogates, to_plain_json
from qdrant_lir.settings import SearchRequest
from qdrant_lir.stores.types import Filter, Native, Not, Or

_ALIASES = {"==": "=", "eq": "=", "in": "=", "ne": "!=", **{v: k for k, v in BOUNDS.items()}}
_EXPRESSION = re.compile(r"([^=<>]+?)\s*(!=|>=|<=|==|=|>|<)(?![=<>])(.*)", re.DOTALL)
# A value that holds a further comparison or a connective, and is no URL.
_JOINED = re.compile(r"(?!.*://)(?:.*[=<>]|.*\s(?:OR|AND|&&)\s)", re.DOTALL)
_OR, _AND = (re.compile(rf"\s+{word}\s+(?=[\w.-]+\s*(?:!=|[=<>]))", re.I) for word in ("or", "and"))
_QUOTED = re.compile(r"""".*"|'.*'|\[.*\]""", re.DOTALL)


def build_filter(
    request: SearchRequest, prober: Prober, *, paths_must_exist: bool = True
) -> Filter:
    """Return the conditions of `where`, `path`, `contains` and `not_contains`."""
    filter = compile_where(request.where, prober)
    if request.path is not None:
        filter += match_paths(request.path, prober, must_exist=paths_must_exist)
    for phrase in request.contains or ():
        filter += match_required_phrase(phrase, prober)
    for phrase in request.not_contains or ():
        filter += (Not(Or([match_phrase(phrase, prober, "not_contains")])),)
    return filter


def compile_where(where: Any, prober: Prober) -> Filter:
    if where is None:
        return ()
    if hasattr(where, "must_not"):
        _reject_empty_native_parts(where)
        return (Native(where),)
    return compile_predicates(list(_parse_where(where)), prober)


def is_empty_where(where: object) -> bool:
    """Return whether `where` was given, and has no condition."""
    return isinstance(where, Mapping | Sequence) and not where


def _reject_empty_native_parts(condition: Any) -> None:
    """Raise UsageError for an empty group or list, which Qdrant may treat as matching all."""
    match = getattr(condition, "match", None)
    operands = getattr(match, "any", None), getattr(match, "except_", None)
    is_empty = [] in (*operands, getattr(condition, "has_id", None))
    if hasattr(condition, "must_not"):
        groups = condition.must, condition.should, condition.must_not
        parts = [p for g in groups if g for p in (g if isinstance(g, list) else [g])]
        is_empty = condition.should == [] or not (parts or condition.min_should)
        for part in parts:
            _reject_empty_native_parts(part)
    if is_empty:
        raise UsageError("The Qdrant Filter has an empty list or group. Fill it, or remove it.")


def _parse_where(where: object) -> Iterator[Predicate]:
    """Yield the predicates that must all hold."""
    if isinstance(where, str):
        alternatives = _OR.split(replace_surrogates(where))
        groups = [list[Predicate](map(_parse_expression, _AND.split(a))) for a in alternatives]
        yield from [Alternatives(groups)] if groups[1:] else groups[0]
    elif isinstance(where, Mapping):
        for field, operand in to_plain_json(where).items():
            yield from _parse_field(field, operand)
    elif isinstance(where, Sequence):
        for part in where:
            if is_empty_where(part) and not isinstance(part, str):
                raise UsageError("A filter in the list is empty. Give it a comparison.")
            yield from _parse_where(part)
    else:
        raise UsageError(f"A filter is of type {type(where).__name__}. Give a dict or strings.")


def _parse_field(field: str, operand: Any) -> Iterator[Predicate]:
    if field in ("$or", "$and"):
        groups = [list(_parse_where(part)) for part in operand] if isinstance(operand, list) else []
        if not groups or not all(groups):
            raise UsageError(f'"{field}" needs a list of filters, of which none is empty.')
        yield Alternatives(groups if field == "$or" else [list(chain(*groups))])
        return
    if operand == {}:
        raise UsageError(f'The filter on "{field}" has no comparison. Give it one.')
    for name, value in operand.items() if isinstance(operand, dict) else [("=", operand)]:
        operator = _ALIASES.get(name.lstrip("$"), name)
        values = value if isinstance(value, list) else [value]
        yield _validate_comparison(Comparison(field, operator, values))


def _parse_expression(expression: str) -> Comparison:
    if not (match := _EXPRESSION.fullmatch(expression.strip())):
        raise UsageError(f'"{expression}" is no filter. Write one like year>=2020 or lang=en|de.')
    field, operator, text = match.groups()
    values = [value.strip().replace(r"\|", "|") for value in re.split(r"(?<!\\)\|", text)]
    if not all(values):
        raise UsageError(
            f'The filter "{expression}" has an empty value, as an unset variable leaves. '
            "Give it a value, and write alternatives with one bar, as in lang=en|de."
        )
    typo_errors = {
        value: doubt for value in values if (doubt := _describe_likely_typo(expression, value))
    }
    return Comparison(field, _ALIASES.get(operator, operator), values, typo_errors)


def _describe_likely_typo(expression: str, value: str) -> str | None:
    if _JOINED.match(value):
        return (
            f'"{expression}" looks like several filters in one. Put a whole comparison on each '
            "side of OR or AND, as in lang=en OR year>2020, or write alternatives as lang=en|de."
        )
    if _QUOTED.fullmatch(value):
        return f"No document has the value {value}. Write it with no quotes or brackets around it."
    return None


def _validate_comparison(comparison: Comparison) -> Comparison:
    field, operator = comparison.field, comparison.operator
    if operator not in ("=", "!=", *BOUNDS):
        raise UsageError(f'"{operator}" on "{field}" is no comparison. Use =, !=, <, <=, > or >=.')
    if not comparison.values or any(not str(value).strip() for value in comparison.values):
        raise UsageError(f'The filter on "{field}" has an empty list or value. Give it a value.')
    if not all(isinstance(value, str | int | float) for value in comparison.values):
        raise UsageError(f'The filter on "{field}" needs text, a number or a date to compare with.')
    return comparison
