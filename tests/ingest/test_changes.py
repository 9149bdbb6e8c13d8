from dataclasses import replace
from pathlib import Path

import pytest

from qdrant_lir import Document, Files, Index, limits
from qdrant_lir.errors import InputError
from tests.conftest import get_ids, make_filler, write_jsonl


def test_unchanged_text_is_not_encoded_again_whatever_its_metadata(
    any_index, notes, encoder, monkeypatch
):
    any_index.add(notes)
    monkeypatch.setattr(encoder, "encode_passages", None)
    report = any_index.add([replace(notes[0], metadata={"shelf": 3}), *notes[1:]])
    assert (report.retagged, report.unchanged, report.passages) == (1, 23, 0)
    assert any_index.search("onions", where="shelf>2")[0].metadata == {"shelf": 3}
    assert "onions" not in get_ids(any_index.search("onions", where="year>2000"))


def test_a_changed_document_replaces_all_its_passages(any_index):
    any_index.add([Document("a", make_filler(1, 80))])
    assert any_index.add([Document("a", "short")]).changed == 1
    assert any_index.info()["passages"] == 1
    assert any_index.search("inspected", mode="bm25") == []


def test_a_deleted_id_can_be_added_again(any_index):
    for _ in range(2):
        assert any_index.add([Document("a", "onions")]).added == 1
        assert get_ids(any_index.search("onions")) == ["a"]
        assert any_index.delete("a") == 1
        assert any_index.search("onions") == []


@pytest.mark.parametrize("then", ["old", "new"])
def test_a_replacement_that_is_interrupted_keeps_the_old_text_and_can_be_repeated(any_index, then):
    versions = {"old": Document("a", make_filler(1, 40)), "new": Document("a", make_filler(2, 800))}
    any_index.add([versions["old"]])
    with pytest.raises(ZeroDivisionError):
        any_index.ingest([versions["new"]], progress=lambda report: 1 / (not report.passages))
    assert list(any_index.documents()) == [versions["old"]]
    any_index.add([versions[then]])
    text = "".join(point.payload["text"] for point in any_index.store.scroll_points())
    assert text == versions[then].text


def test_one_id_twice_is_reported_with_both_locations_and_the_first_is_kept(index):
    rows = [{"id": 1, "text": "first"}, {"id": 1, "text": "first"}, {"id": "1", "text": "other"}]
    (problem,) = index.ingest(Files(write_jsonl("a.jsonl", rows))).problems
    assert problem.startswith('a.jsonl line 3: The id "1" is also at a.jsonl line 1')
    assert [document.text for document in index.documents()] == ["first"]
    with pytest.raises(InputError, match=r"document 2.*document 1"):
        index.add([Document("x", "one"), Document("x", "two")])


def test_add_raises_for_a_file_that_it_could_not_read(index):
    with pytest.raises(InputError, match="no such file"):
        index.add(Files("absent.jsonl"))


def test_add_stores_the_good_records_of_a_generator_and_then_raises(index):
    Path("a.jsonl").write_text('{"id": 1, "text": "a"}\n{oops\n{"id": 2, "text": "b"}\n')
    with pytest.raises(InputError, match="line 2"):
        index.add(document for document in Files("a.jsonl"))
    assert len(index) == 2


def test_a_string_is_one_id(index):
    index.add(Document(id, "x") for id in ("a", "1", "a1"))
    assert get_ids(index.documents("a1")) == ["a1"]


def test_python_users_are_stopped_at_a_script_that_the_default_model_cannot_read():
    with Index.open() as index, pytest.raises(InputError, match="multilingual"):
        index.add([Document("deal", "두 회사는 계약을 맺었다")])


def test_replacing_another_files_document_is_reported(index):
    index.add(Files(write_jsonl("a.jsonl", [{"id": 1, "text": "first"}])))
    report = index.add(Files(write_jsonl("b.jsonl", [{"id": 1, "text": "second"}])))
    assert report.overwritten == {str(Path("a.jsonl").resolve()): 1}


def test_a_dry_run_counts_and_estimates_and_changes_nothing(index, notes):
    index.add(notes[:10])
    incoming = [replace(notes[0], text="new"), replace(notes[1], metadata={}), *notes[3:]]
    report = index.ingest(incoming, sync=lambda _: True, dry_run=True)
    assert (report.added, report.changed, report.retagged, report.removed) == (14, 1, 1, 1)
    assert 15 * 3_000 < report.estimated_bytes < 15 * 10_000
    assert sorted(index.documents(), key=notes.index) == notes[:10]


def build_nested(depth):
    return {"a": build_nested(depth - 1)} if depth else 1


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"id": ""}, "id is empty"),
        ({"text": None}, "text is of type NoneType"),
        ({"text": "x" * (limits.TEXT + 1)}, "limit is 32,000,000"),
        ({"metadata": build_nested(33)}, "limit of 32"),
        ({"metadata": {"a": "x" * limits.METADATA}}, "limit is 1,000,000"),
    ],
)
def test_a_malformed_document_cannot_be_made(fields, message):
    with pytest.raises(InputError, match=message):
        Document(**{"id": "a", "text": "b"} | fields)


def test_values_that_the_engine_cannot_hold_are_converted(any_index):
    metadata = {"nan": float("nan"), "huge": 10**30, "deep": build_nested(31), "half": "\ud83d"}
    any_index.add([Document("a", "nul \0 and half \ud83d", metadata=metadata)])
    (hit,) = any_index.search("nul")
    assert hit.metadata == {
        "nan": None,
        "huge": str(10**30),
        "deep": build_nested(31),
        "half": "\ufffd",
    }
