import gzip
import json
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from qdrant_lir import Files
from qdrant_lir.errors import InputError
from qdrant_lir.records import to_plain_json
from tests.readers.inputs import read_file, read_texts

RECORDS = [{"id": 1, "text": "a"}, {"id": 2, "text": "b"}]


@pytest.mark.parametrize(
    "wrapper",
    [
        {"description": "All notes", "notes": RECORDS},
        {"id": "export-1", "query": "notes", "results": RECORDS},
        {"text": "All notes", "items": RECORDS},
        {"content": RECORDS, "pages": 1},
        {"links": [{"href": "/2"}], "data": {"notes": RECORDS}},
    ],
)
def test_a_wrapper_gives_its_records(wrapper):
    assert read_texts("a.json", json.dumps(wrapper)) == ["a", "b"]


@pytest.mark.parametrize("post", [{"id": 9, "description": "post"}, {"body": "post"}])
def test_a_record_that_holds_records_stays_one(post):
    assert read_texts("a.json", json.dumps({**post, "comments": RECORDS})) == ["post"]


def test_decimal_ids_read_as_typed():
    ids = [Decimal("5.00"), Decimal("12345678901234567890.00"), Decimal("1.50")]
    pq.write_table(pa.table({"id": ids, "text": ["a", "b", "c"]}), "a.parquet")
    assert [found[0] for found in read_file("a.parquet")[0]] == [
        "5",
        "12345678901234567890",
        "1.50",
    ]


def test_parquet_values_equal_those_that_pyarrow_reads():
    moment = datetime(2020, 1, 2, 3, 4, 5, 123456)
    columns = {
        "time": pa.array([moment], pa.timestamp("ns", "Europe/Paris")),
        "day": [moment.date()],
        "label": pa.array(["a"]).dictionary_encode(),
        "nested": [{"a": [{"b": 1.5}]}],
        "map": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())),
        "uuid": pa.array([UUID(int=5).bytes], pa.uuid()),
    }
    pq.write_table(pa.table(columns), "a.parquet", compression="zstd")
    (expected,) = to_plain_json(pq.read_table("a.parquet").to_pylist())
    assert [found[3] for found in read_file("a.parquet")[0]] == [expected]


def test_iterating_raises_after_the_last_good_document_and_lists_each_problem_once():
    Path("a.jsonl").write_text('{"text": "a"}\n{\n{"text": "b"}\n')
    files = Files("gone.csv", "a.jsonl")
    for _ in range(2):
        documents = iter(files)
        assert [next(documents).text, next(documents).text] == ["a", "b"]
        with pytest.raises(InputError, match=r"gone\.csv.*\n.*line 2"):
            next(documents)
        assert len(files.problems) == 2
    assert files.covers.complete_files == set()


def test_the_records_before_a_file_is_truncated_are_kept():
    lines = "".join(json.dumps({"text": str(n**9)}) + "\n" for n in range(40_000))
    found, (problem,) = read_file("a.jsonl.gz", gzip.compress(lines.encode())[:-100])
    assert len(found) > 39_000
    assert "Cannot read it" in problem


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl.gz", gzip.compress(b"", mtime=0)),
        ("a.jsonl", b"\n"),
        ("a.csv", b"id,text\n"),
        ("a.json", b"[]"),
        ("a.json", b'{"description": "All notes", "items": []}'),
    ],
)
def test_a_file_with_no_record_is_listed_as_empty(name, content):
    Path(name).write_bytes(content)
    files = Files(name)
    assert (list(files), files.skipped, files.covers.complete_files) == ([], {name: "empty"}, set())
