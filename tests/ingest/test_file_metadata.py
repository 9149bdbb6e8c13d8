import os
from dataclasses import replace
from pathlib import Path

import pytest

from qdrant_lir import Files, Index
from tests.conftest import make_filler, write_jsonl

YEAR_2020, YEAR_2021 = 1_577_836_800, 1_609_459_200


def write_file(name, text, modified=YEAR_2020):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    os.utime(name, (modified, modified))


def test_documents_and_records_get_the_fields_of_their_file():
    write_file("docs/a.MD", "Apples.")
    write_file("docs/b.csv", "text,price\nBeans.,3\n")
    write_file("docs/c.md", "---\nfile: scan-17\n---\nCorn.")
    write_file("docs/d.jsonl", '{"text": "Dates.", "file": {"size": 3}}')
    modified = "2020-01-01T00:00:00Z"
    assert [document.metadata for document in Files("docs")] == [
        {"file": {"modified": modified, "extension": "md"}},
        {"file": {"modified": modified, "extension": "csv"}, "price": "3"},
        {"file": "scan-17"},
        {"file": {"size": 3}},
    ]


def test_a_new_modification_time_rewrites_only_the_payload(any_index, monkeypatch):
    write_file("docs/a.txt", make_filler(1, 60))
    any_index.ingest(Files("docs"), sync=True)
    write_file("docs/a.txt", make_filler(1, 60), YEAR_2021)
    monkeypatch.setattr(any_index.store, "upsert_points", None)
    report = any_index.ingest(Files("docs"), sync=True)
    assert (report.unchanged, report.passages, report.pending) == (1, 0, 0)
    assert any_index.count(where="file.modified>=2021-01-01") == 1
    assert list(any_index.documents()) == list(Files("docs"))


def test_appending_a_row_leaves_the_other_rows_as_they_were(index):
    write_file("rows.csv", "id,text\n1,Apples.\n")
    index.add(Files("rows.csv"))
    write_file("rows.csv", "id,text\n1,Apples.\n2,Beans.\n", YEAR_2021)
    index.add(Files("rows.csv"))
    assert [row.id for row in index.list(where="file.modified>=2021-01-01")] == ["2"]


@pytest.mark.parametrize(
    ("name", "text"), [("a.txt", "Red apples."), ("b.txt", "Apples."), ("sub/a.txt", "Apples.")]
)
def test_overrides_survive_an_edit_a_move_and_an_export(index, encoder, name, text):
    write_file("docs/a.txt", "Apples.")
    index.add(replace(d, overrides='{"status": "obsolete"}') for d in Files("docs"))
    Path("docs/a.txt").unlink()
    write_file(f"docs/{name}", text, YEAR_2021)
    index.ingest(Files("docs"), sync=True)
    (document,) = index.documents()
    assert (document.text, document.metadata["status"]) == (text, "obsolete")
    with Index.open("restored", encoder=encoder) as restored:
        restored.add(Files(write_jsonl("backup.jsonl", index.export())))
        assert list(restored.documents()) == [document]
        write_file(f"docs/{name}", "Green apples.")
        restored.add(Files("docs"))
        assert restored.count(where="status=obsolete") == 1
