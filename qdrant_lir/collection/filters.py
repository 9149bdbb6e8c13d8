"""Compile metadata comparisons to conditions on the stored facets.

A comparison that would silently miss the intended documents raises UsageError.
"""

import dataclasses
import operator
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from itertools import islice
from typing import Any

from qdrant_lir.collection import facets, ids
from qdrant_lir.collection.collection import Collection
from qdrant_lir.collection.payload import FACETS_IN_FIRST_PASSAGE, FIRST_PASSAGES, match_keys
from qdrant_lir.collection.probes import Prober
from qdrant_lir.errors import UsageError, format_suggestion
from qdrant_lir.records import iter_leaves
from qdrant_lir.stores.types import AnyOf, Condition, Filter, Not, Or, Point, Range

BOUNDS = {">": "gt", ">=": "gte", "<": "lt", "<=": "lte"}
_OPERATORS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
_JSON_NUMBER = re.compile(r"-?(0|[1-9]\d{0,29})(\.\d+)?(e-\d{1,3}|e\+(?:\d\d|[12]\d\d))?", re.ASCII)
SECONDS_PER_DAY = 86_400
FLOAT_TOLERANCE = 1e-13  # relative; above the drift of a stored float
MAX_TRAILING_ZEROS = 7


@dataclass(frozen=True)
class Comparison:
    field: str
    operator: str
    values: list[Any]  # any of them, for = and !=
    # By value that looks like a typo: the error message to raise if no document has that value.
    typo_errors: Mapping[str, str] = dataclasses.field(default_factory=dict)


@dataclass(frozen=True)
class Alternatives:
    """A disjunction of groups, each of which is a conjunction of predicates."""

    groups: list[list[Predicate]]


Predicate = Comparison | Alternatives


def compile_predicates(predicates: Iterable[Predicate], prober: Prober) -> Filter:
    filter = tuple(_compile_predicate(predicate, prober) for predicate in predicates)
    overflowing = AnyOf("tags", [FACETS_IN_FIRST_PASSAGE])
    if not filter or not prober.may_match((overflowing,)):
        return filter
    collection = prober.collection
    firsts = collection.scroll_points((overflowing, *FIRST_PASSAGES, *filter), fields=False)
    matching = match_keys(ids.get_document_key(point.id) for point in firsts)
    return (Or([(Not(overflowing), *filter), matching]),)


def has_field(name: str, prober: Prober) -> bool:
    return prober.has_match(_match_tag(name))


def resolve_field(name: str, prober: Prober) -> str:
    """Return the spelling under which `name` is stored. Raise UsageError if no document has it."""
    for field in _list_unicode_forms(name):
        if has_field(field, prober):
            return field
    sample = islice(_scroll_metadata((), prober.collection, page=100), 100)
    known = sorted({field for p in sample for field, _ in iter_leaves(p.payload["metadata"])})
    if name in known:
        raise UsageError(
            f'The field "{name}" was written to the payload by another client, so filters cannot '
            f"see it. Set it with `qdrant-lir update --set {name}=VALUE`."
        )
    hint = format_suggestion(name, known) or f" Fields include: {', '.join(known[:12]) or 'none'}."
    raise UsageError(f'No document has the field "{name}".{hint}')


def resolve_time_field(name: str, prober: Prober) -> tuple[str, float | None]:
    """Return the payload key of a field's dates, or of its numbers along with one of those."""
    field = resolve_field(name, prober)
    _reject_ambiguous_values(field, prober)
    if prober.has_match(_match_tag(field, "date")):
        return _format_ordered_key(field, "date"), None
    for point in _scroll_metadata(_match_tag(field, "number"), prober.collection, page=1):
        values = map(
            facets.parse_ordered_value, facets.get_field_values(point.payload["metadata"], field)
        )
        return _format_ordered_key(field, "number"), max(value[1] for value in values if value)
    raise UsageError(f'No document has a date or a year in "{name}".')


def _compile_predicate(predicate: Predicate, prober: Prober) -> Condition:
    if isinstance(predicate, Alternatives):
        return Or([tuple(_compile_predicate(p, prober) for p in g) for g in predicate.groups])
    if predicate.operator in BOUNDS:
        return _compile_range(predicate, prober)
    return _compile_equality(predicate, prober)


def _compile_equality(comparison: Comparison, prober: Prober) -> Condition:
    field = comparison.field
    match_values: Callable[[list[Any]], Condition]
    if field == "id":
        match_values = partial(_match_ids, prober.collection)
    elif field == "title" and not prober.may_match(_match_tag(field)):
        match_values = partial(_match_titles, prober.collection)
    else:
        field = resolve_field(field, prober)
        _reject_other_zero_padding(field, comparison.values, prober)
        match_values = partial(_match_values, field)
    for value, message in comparison.typo_errors.items():
        if not prober.has_match((match_values([value]),)):
            raise UsageError(message)
    condition = match_values(comparison.values)
    return condition if comparison.operator == "=" else Not(condition)


def _match_tag(*parts: str) -> Filter:
    return (AnyOf("tags", [facets.compute_tag(*parts)]),)


def _match_ids(collection: Collection, values: list[Any]) -> Condition:
    forms = (form for id in values for form in _list_unicode_forms(str(id)))
    return match_keys(map(collection.get_key, forms))[0]


def _match_titles(collection: Collection, values: list[Any]) -> Condition:
    if not (collection.store.capabilities.unindexed_filters or collection.is_indexed("title")):
        raise UsageError("A filter on title needs a payload index. Run `qdrant-lir upgrade`.")
    return AnyOf("title", [form for title in values for form in _list_unicode_forms(str(title))])


def _match_values(field: str, values: list[Any]) -> Condition:
    return AnyOf("tags", [tag for value in values for tag in _list_value_tags(field, value)])


def _list_unicode_forms(text: str) -> list[str]:
    """Return `text` as given, in NFC and in NFD. Ids, titles and format 1 are not normalized."""
    return list(
        dict.fromkeys([facets.normalize_nfc(text), text, unicodedata.normalize("NFD", text)])
    )


def _list_value_tags(field: str, value: str | float) -> list[int]:
    """Return the tags that equal `value`: 2020 matches "2020", but "007" and "1.10" are text."""
    forms = [value, *_list_unicode_forms(str(value))]
    if number := _JSON_NUMBER.fullmatch(str(value)):
        forms.append(float(value) if number[2] or number[3] else int(value))
    return list({facets.compute_value_tag(field, form) for form in forms})


def _reject_other_zero_padding(field: str, values: list[Any], prober: Prober) -> None:
    """Raise UsageError if a value matches only with other trailing zeros, as 19.5 and "19.50"."""
    value_by_variant = {v: value for value in values for v in _list_zero_paddings(str(value))}
    for value in values:
        value_by_variant.pop(str(value), None)
    while value_by_variant:
        variants = (AnyOf("tags", [facets.compute_value_tag(field, v) for v in value_by_variant]),)
        if not (example := _find_example(variants, prober)):
            return
        stored_values = facets.get_field_values(example.payload["metadata"], field)
        if (stored := next((v for v in stored_values if v in value_by_variant), None)) is None:
            return
        value = value_by_variant.pop(stored)
        if not prober.has_match((_match_values(field, [value]),)):
            raise UsageError(
                f'No document has {field} = {value}, but "{example.payload["id"]}" has "{stored}", '
                f"which is text. Write {field}={stored}, or compare numbers with >= and <=."
            )


def _list_zero_paddings(text: str) -> list[str]:
    if not (number := _JSON_NUMBER.fullmatch(text)) or number[3]:
        return []
    integer, _, fraction = text.partition(".")
    shortest = f"{integer}.{fraction.rstrip('0')}"
    return [(shortest + "0" * count).rstrip(".") for count in range(MAX_TRAILING_ZEROS)]


def _compile_range(comparison: Comparison, prober: Prober) -> Condition:
    name, relation, values = comparison.field, comparison.operator, comparison.values
    if len(values) != 1 or not (measured := facets.parse_ordered_value(values[0])):
        raise UsageError(f'"{name}{relation}" needs one number, or one date written as 2020-12-31.')
    (scale, bound), collection = measured, prober.collection
    field = resolve_field(name, prober)
    _reject_ambiguous_values(field, prober)
    if not prober.has_match(has_scale := _match_tag(field, scale)):
        raise UsageError(f'No document has a {scale} in "{name}". Compare it with = or != instead.')
    if scale == "date" and len(str(values[0])) == len("2020-12-31") and relation in (">", "<="):
        relation, bound = ">=" if relation == ">" else "<", bound + SECONDS_PER_DAY

    def is_in_range(text: str) -> bool:
        stored = facets.parse_ordered_value(text)
        if stored and stored[0] == scale == "number":
            return bool(_OPERATORS[relation](Decimal(text), Decimal(str(values[0]).strip())))
        return bool(stored and stored[0] == scale and _OPERATORS[relation](stored[1], bound))

    def compare_in_python(candidates: Filter) -> Filter:
        return match_keys(
            ids.get_document_key(point.id)
            for point in _scroll_metadata(candidates, collection)
            if any(map(is_in_range, facets.get_field_values(point.payload["metadata"], field)))
        )

    key = _format_ordered_key(field, scale)
    if not (collection.store.capabilities.unindexed_filters or collection.is_indexed(key)):
        return compare_in_python(has_scale)[0]
    if scale == "date" or not (
        facets.is_inexact(bound) or prober.may_match(_match_tag(field, "inexact"))
    ):
        return Range(key, {BOUNDS[relation]: bound})
    # Qdrant alters the last digits of floats, so values near the bound are compared here.
    margin, limit = abs(bound) * FLOAT_TOLERANCE + 1e-320, sys.float_info.max * (1 - 1e-15)
    low, high = max(bound - margin, -limit), min(bound + margin, limit)
    beyond = Range(key, {"gt": high} if relation[0] == ">" else {"lt": low})
    return Or([(beyond,), compare_in_python((Range(key, {"gte": low, "lte": high}),))])


def _format_ordered_key(field: str, scale: facets.Scale) -> str:
    return f"ordered.{facets.compute_ordered_name(field, scale)}"


def _reject_ambiguous_values(field: str, prober: Prober) -> None:
    if example := _find_example(_match_tag(field, "unclear"), prober):
        for value in facets.find_ambiguous_values(example.payload["metadata"], field):
            raise UsageError(
                f'Document "{example.payload["id"]}" has {field} = "{value[:40]}", which cannot be '
                "compared. Write numbers as 1234.5 and dates as 2020-12-31, and ingest again."
            )


def _find_example(filter: Filter, prober: Prober) -> Point | None:
    if not prober.may_match(filter):
        return None
    return next(_scroll_metadata(filter, prober.collection, page=1), None)


def _scroll_metadata(filter: Filter, collection: Collection, page: int = 256) -> Iterator[Point]:
    return collection.scroll_points(filter + FIRST_PASSAGES, ["id", "metadata"], page=page)
