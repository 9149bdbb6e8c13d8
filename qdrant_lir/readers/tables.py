"""Formats of many records. Each reader yields (location, record) or (location, error)."""

from collections.abc import Callable
from functools import partial
from itertools import chain
from uuid import UUID

from qdrant_lir.readers.delimited import read_delimited
from qdrant_lir.readers.fields import TextlessRow
from qdrant_lir.readers.json_records import read_json, read_json_lines
from qdrant_lir.readers.source import Records, Source
from qdrant_lir.readers.workbooks import read_workbook

JSON = ("json", "jsonl", "ndjson")
WORKBOOKS = ("xlsx", "xlsm", "xls", "ods")


def read_parquet(source: Source) -> Records:
    from arro3 import io
    from arro3.core import DataType

    # Batches are small, since a file stores a repeated text once and a batch holds each copy.
    batches = io.read_parquet(source.stream, batch_size=32)
    names, fields = batches.schema.names, source.fields
    row_type = (
        TextlessRow if fields.text_is_optional and not fields.find_field("text", names) else dict
    )
    types, uuid_type = batches.schema.types, DataType.binary(16)
    uuid_names = [name for name, kind in zip(names, types, strict=True) if kind == uuid_type]
    rows = chain.from_iterable(batch.to_struct_array().to_pylist() for batch in batches)
    for number, row in enumerate(rows, 1):
        uuids = {name: str(UUID(bytes=row[name])) for name in uuid_names if row[name]}
        yield f"row {number}", row_type(row | uuids)


READERS: dict[str, Callable[[Source], Records]] = {
    **dict.fromkeys(JSON, read_json_lines),
    "json": read_json,
    "csv": partial(read_delimited, default_delimiter=","),
    "tsv": partial(read_delimited, default_delimiter="\t"),
    **dict.fromkeys(WORKBOOKS, read_workbook),
    "parquet": read_parquet,
}
