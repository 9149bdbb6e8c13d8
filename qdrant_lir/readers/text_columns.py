"""Detect the prose columns of a table, when the user has named no text field."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby
from statistics import fmean
from typing import Any

from qdrant_lir.readers.fields import DEFAULT_NAMES, FULL_TEXT_NAMES, Fields, normalize_name
from qdrant_lir.readers.source import Records, take_head

SAMPLE_SIZE = 1000  # records of each table
ANSWER_NAMES = {"answer", "response", "reply", "solution", "resolution"}  # prose, however short
LIKELY_PROSE_NAMES = {
    *DEFAULT_NAMES["text"],
    "summary",
    "details",
    "note",
    "notes",
    "comment",
    "comments",
}
# Chinese, Japanese and Thai have no spaces, so there two characters count as a word.
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]{2}")
_WORD = re.compile(r"[^\W\d_][^\s\d_/@=:]*:?")


def add_text_columns(
    records: Records, fields: Fields, is_json: bool
) -> Iterator[tuple[str, object, list[str]]]:
    """Yield each location and record, with its text columns if several. A sheet is a table."""
    for _, table in groupby(records, key=lambda item: item[0].rpartition(" ")[0]):
        head = take_head(table, SAMPLE_SIZE, lambda item: len(str(item[1])))
        prose = _find_prose_columns(
            [record for _, record in head if isinstance(record, dict)], fields
        )
        for location, record in chain(head, table):
            yield location, record, _select_text_fields(record, prose, fields, is_json)


def _select_text_fields(
    record: object, prose: Collection[str], fields: Fields, is_json: bool
) -> list[str]:
    if type(record) is not dict or (main := fields.find_field("text", record)) is None:
        return []
    if (
        is_json and normalize_name(main) in FULL_TEXT_NAMES
    ):  # The record has an explicit text field.
        return []
    selected = [
        n for n, value in record.items() if n == main or (n in prose and type(value) is str)
    ]
    return selected if len(selected) > 1 else []


def _find_prose_columns(records: Iterable[Mapping[str, Any]], fields: Fields) -> set[str]:
    values: dict[str, list[str]] = {}
    for record in records:
        excluded = {fields.find_field("id", record), fields.find_field("title", record)}
        for name, value in record.items():
            if name not in excluded and isinstance(value, str) and value.strip():
                values.setdefault(name, []).append(value[:300])
    return {name for name, texts in values.items() if _is_prose(normalize_name(name), texts)}


def _is_prose(name: str, texts: Sequence[str]) -> bool:
    """Return whether the column `name` is prose, by word count, capitalization and repetition."""
    if name in ANSWER_NAMES:
        return True
    words = [_split_words(text) for text in texts]
    if name in LIKELY_PROSE_NAMES:
        return fmean(map(len, words)) >= 2
    capitalized = sum(word.istitle() for word in chain(*words))
    return (
        fmean(map(len, words)) >= 4
        and capitalized <= 0.6 * sum(map(len, words))
        and len(set(texts)) > len(texts) / 10
    )


def _split_words(text: str) -> list[str]:
    if text.startswith(("{", "[{", '["', "['")):  # JSON in a cell
        return []
    spaced = _UNSPACED.sub(r" \g<0> ", text).split()
    return [word for word in spaced if _WORD.fullmatch(word.lstrip("\"'(¿¡“«"))]
