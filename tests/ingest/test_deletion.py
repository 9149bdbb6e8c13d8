from pathlib import Path

import pytest

from qdrant_lir import Document
from qdrant_lir.stores.embedded.inventory import iter_nonzero_blocks
from tests.conftest import make_filler, parse_json_lines, run_cli

SECRET = "Zq7Xw9Kp3Vb5Nm1Lr8Ty4"  # Nothing in it repeats, so compression leaves it as it is.


def find_files_containing(text, directory):
    files = filter(Path.is_file, Path(directory).rglob("*"))
    return [file for file in files if any(text.encode() in b for _, b in iter_nonzero_blocks(file))]


def write_partially(index, document):
    with pytest.raises(ZeroDivisionError):
        index.ingest([document], progress=lambda report: 1 / (not report.passages))


def test_after_compact_no_file_holds_a_deleted_or_replaced_text(index, notes):
    index.add([*notes, Document(SECRET, SECRET, SECRET, {"key": SECRET}), Document("b", SECRET)])
    write_partially(index, Document("unfinished", f"{SECRET} {make_filler(1, 800)} {SECRET}"))
    index.delete(SECRET)
    index.add([Document("b", "harmless")])
    before = index.search("onions", where="year>2000", mode="rerank")
    assert find_files_containing(SECRET, "index")
    index.compact()
    assert find_files_containing(SECRET, "index") == []
    assert index.search("onions", where="year>2000", mode="rerank") == before
    assert index.add([Document("later", "onions")]).added == 1
    assert index.check().documents == len(notes) + 2


@pytest.mark.parametrize(
    "how", [["a.md"], ["--path", "."], ["--where", "id=a.md"], ["--where", "kind=draft"]]
)
def test_a_half_written_document_can_be_deleted(index, how):
    source = str(Path("a.md").resolve())
    index.add([Document("other", "x", metadata={"kind": "final"})])
    write_partially(
        index, Document("a.md", make_filler(1, 800), "", {"kind": "draft"}, source=source)
    )
    assert index.search("inspected", mode="bm25") == []
    index.close()
    assert "Deleted 1 document" in run_cli("delete", *how, "--index", "index").stderr
    assert parse_json_lines(run_cli("info", "--json", "--index", "index"))[0]["passages"] == 1


def test_an_unset_variable_in_a_filter_deletes_nothing(index, notes):
    index.add(notes)
    index.close()
    assert "empty" in run_cli("delete", "--where", "topic!=", "--index", "index", status=2).stderr
    assert parse_json_lines(run_cli("info", "--json", "--index", "index"))[0]["documents"] == len(
        notes
    )
