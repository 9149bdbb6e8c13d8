from collections import Counter
from pathlib import Path

import pytest

from qdrant_lir import Document, Files, Index
from qdrant_lir.errors import UsageError
from tests.conftest import NOTES, make_filler, parse_json_lines, run_cli, write_jsonl
from tests.readers.test_pdf import make_lines, make_pdf


def test_documents_are_listed_and_counted(any_index, notes):
    any_index.add([*notes, Document("long", make_filler(1, 90), "Long", {"topic": ["sky", "new"]})])
    listed = {listing.id: listing for listing in any_index.list(where="topic=sky")}
    assert listed.keys() == {"long", *(n.id for n in notes if n.metadata["topic"] == "sky")}
    assert (listed["long"].title, listed["long"].passages > 1) == ("Long", True)
    assert any_index.count(where="topic=sky") == len(listed)
    topics = Counter(["sky", "new", *(note.metadata["topic"] for note in notes)])
    assert dict(any_index.count_by("topic")) == topics
    assert any_index.count_by("source") == [(str(NOTES), len(notes)), (None, 1)]
    with pytest.raises(UsageError, match='Did you mean "topic"'):
        any_index.count_by("topics")


def test_an_export_reads_back_to_an_equal_index():
    Path("docs").mkdir()
    Path("docs/a.md").write_text("---\nteam: x\n---\n# Kiln\n\nHot.\n\n## Care\n\nCool\u2028it.")
    make_pdf(make_lines(["One."]), make_lines(["Two."])).output("docs/b.pdf")
    odd = {"id": "odd", "text": "", "metadata": {"id": 1, "metadata": {"text": "x"}}, "n": "007"}
    write_jsonl("docs/c.jsonl", [odd])
    run_cli("ingest", "docs", "--root", "docs", "--base-url", "https://example.org", "--tag", "v=2")
    Path("backup.jsonl").write_text(run_cli("export").stdout)
    run_cli("ingest", "backup.jsonl", "--index", "again")
    with Index.open() as first, Index.open("again") as second:
        assert len(first) == 3
        assert list(second.documents()) == list(first.documents())
        assert second.search("cool", by="passage") == first.search("cool", by="passage")
    assert [r["id"] for r in parse_json_lines(run_cli("export", "--path", "docs/a.md"))] == ["a.md"]
    assert run_cli("list", "--where", "team=x").stdout == "a.md\tKiln\n"
    assert parse_json_lines(run_cli("list", "--count-by", "v", "--json")) == [
        {"value": "2", "count": 3}
    ]


def test_a_malformed_export_is_reported_with_its_line_number():
    record = {"id": "a", "title": "", "text": "x", "metadata": {}, "qdrant-lir": {"sections": [1]}}
    files = Files(write_jsonl("bad.jsonl", [record]))
    assert list(files.read()) == []
    assert "line 1" in files.problems[0]
