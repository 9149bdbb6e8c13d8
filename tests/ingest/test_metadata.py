"""`update_metadata`, and metadata that must come back exactly."""

import math
import random
from pathlib import Path

import pytest
from qdrant_client import models

from qdrant_lir import Document, Files, Index
from qdrant_lir.errors import UsageError
from tests.conftest import STORES, get_ids, make_filler, parse_json_lines, run_cli, write_jsonl


def read_metadata(index):
    return {document.id: document.metadata for document in index.documents()}


@pytest.mark.parametrize("padding", ["", "x" * 600], ids=["small", "large"])
def test_an_update_encodes_nothing_and_reaches_every_passage(
    any_index, encoder, monkeypatch, padding
):
    metadata = {"team": "a", "draft": True, "note": padding}
    any_index.add([Document("long", make_filler(1, 40), "", metadata), Document("other", "Bees.")])
    monkeypatch.setattr(type(encoder), "encode_passages", None)
    assert any_index.update_metadata(where="team=a", set={"rank": 2}, unset="draft") == 1
    assert read_metadata(any_index) == {
        "long": {"team": "a", "note": padding, "rank": 2},
        "other": {},
    }
    hits = any_index.search("canal", 99, by="passage", where="rank>1")
    assert len(hits) == any_index.info()["passages"] - 1
    assert any_index.check().is_sound


def test_an_update_survives_new_text_a_sync_an_export_and_a_copy(any_index, encoder):
    def run_sync(text):
        write_jsonl("a.jsonl", [{"id": "a", "text": text, "team": "x", "draft": 1}])
        return any_index.ingest(Files("a.jsonl"), sync=True)

    def read_edited_fields(index):
        return {k: v for k, v in read_metadata(index)["a"].items() if k != "file"}

    run_sync("Old.")
    any_index.update_metadata("a", set={"team": "y", "status": "obsolete"}, unset=["draft"])
    expected = {"team": "y", "status": "obsolete"}
    for text in ("Old.", "New."):
        run_sync(text)
        assert read_edited_fields(any_index) == expected
    with (
        Index.open("copy", encoder=encoder) as copy,
        Index.open("restored", encoder=encoder) as restored,
    ):
        any_index.copy_to(copy)
        restored.add(Files(write_jsonl("backup.jsonl", any_index.export())))
        for index in (copy, restored):
            index.add([Document("a", "Newer.", "", {"team": "x"})])
            assert read_edited_fields(index) == expected


@pytest.mark.parametrize("location", STORES[1:], indirect=True)
def test_an_update_survives_an_ingest_that_is_encoding_the_document(
    location, any_index, encoder, monkeypatch
):
    any_index.add([Document("a", "Old.")])
    other_process, encode_passages = location.open(encoder=encoder), encoder.encode_passages

    def update_then_encode(texts):
        other_process.update_metadata("a", set={"status": "obsolete"})
        return encode_passages(texts)

    monkeypatch.setattr(encoder, "encode_passages", update_then_encode)
    any_index.add([Document("a", "New.")])
    assert [(d.text, d.metadata) for d in any_index.documents()] == [
        ("New.", {"status": "obsolete"})
    ]


def test_the_command_line_updates_by_path(index):
    Path("leave.txt").write_text("Twenty days.")
    index.add(Files("leave.txt"))
    run_cli("update", "--path", "*.txt", "--set", "status=obsolete", "--index", "index")
    (row,) = parse_json_lines(
        run_cli("list", "--where", "status=obsolete", "--json", "--index", "index")
    )
    assert row["metadata"]["status"] == "obsolete"


@pytest.mark.parametrize(
    "arguments",
    [
        {"set": {"a": 1}},
        {"ids": "a"},
        {"ids": "a", "set": {"a": 1}, "unset": "a"},
        {"ids": "a", "where": {}, "unset": "a"},
    ],
)
def test_an_incomplete_update_is_rejected(index, arguments):
    with pytest.raises(UsageError):
        index.update_metadata(**arguments)


@pytest.mark.parametrize("location", STORES[1:], indirect=True)
def test_a_field_that_a_plain_client_set_is_explained(location, any_index):
    any_index.add([Document("a", "Bees.")])
    location.client.set_payload(
        location.prefix + "index", {"metadata": {"team": "x"}}, models.Filter()
    )
    with pytest.raises(UsageError, match=r"another client.*qdrant-lir update"):
        any_index.search("bees", where="team=x")


@pytest.mark.parametrize(
    "where",
    [
        {"team": {"!=": []}},
        {"team": {"!=": ""}},
        {"team": []},
        {"id": {"!=": []}},
        {"$or": [{"team": "x"}, [{}]]},
        ["team=x", {}],
        {},
        [],
        models.Filter(),
        models.Filter(should=[]),
        models.Filter(must_not=[models.HasIdCondition(has_id=[])]),
    ],
)
def test_an_empty_operand_or_group_never_widens_a_delete(index, where):
    index.add([Document("a", "Bees.", "", {"team": "x"})])
    for ids_to_delete in (None, ["a"]):
        with pytest.raises(UsageError, match="empty"):
            index.delete(ids_to_delete, where=where)
    assert len(index) == 1


def test_floats_come_back_exactly_and_compare_exactly(any_index):
    rng = random.Random(0)
    values = [
        945.2706955539223,
        0.3,
        0.1 + 0.2,
        *(rng.random() * 10.0**e for e in range(-30, 30, 3)),
    ]
    values.append(math.nextafter(values[0], 0))
    any_index.add(
        Document(str(n), "A.", "", {"x": x, "y": {"z": [x]}}) for n, x in enumerate(values)
    )
    for _ in range(2):
        any_index.compact()
    assert read_metadata(any_index) == {
        str(n): {"x": x, "y": {"z": [x]}} for n, x in enumerate(values)
    }
    for number, value in enumerate(values):
        assert get_ids(any_index.list(where={"x": value})) == [str(number)]
        assert any_index.count(where={"x": {">=": value}}) == sum(x >= value for x in values)
        assert any_index.count(where=f"x<{value!r}") == sum(x < value for x in values)
