import os
from pathlib import Path

import pytest

from qdrant_lir import Files
from qdrant_lir.errors import UsageError


def write_texts(root, **texts):
    Path(root).mkdir(exist_ok=True)
    for name, text in texts.items():
        Path(root, f"{name}.txt").write_text(text)


def run_sync(index, root, **options):
    return index.ingest(Files(root, root=root, **options), sync=True)


def read_texts(index):
    return {document.id: document.text for document in index.documents()}


def test_an_index_built_elsewhere_follows_its_root(index):
    write_texts("ci", a="Apples.", b="Beans.", c="Corn.")
    run_sync(index, "ci")
    Path("ci").rename("laptop")
    Path("laptop/c.txt").unlink()
    write_texts("laptop", b="Broad beans.")
    report = run_sync(index, "laptop")
    assert (report.unchanged, report.changed, report.removed, report.passages) == (1, 1, 1, 1)
    assert read_texts(index) == {"a.txt": "Apples.", "b.txt": "Broad beans."}


def test_two_roots_never_replace_or_remove_each_others_documents(index):
    write_texts("one", readme="The first.", a="Apples.")
    write_texts("two", readme="The second.", b="Beans.")
    run_sync(index, "one")
    (problem,) = run_sync(index, "two").problems
    assert 'The id "readme.txt" belongs to a document of the root one' in problem
    Path("two/readme.txt").unlink()
    assert (run_sync(index, "two").removed, run_sync(index, "one").removed) == (0, 0)
    assert read_texts(index) == {"readme.txt": "The first.", "a.txt": "Apples.", "b.txt": "Beans."}


def test_a_file_that_moves_within_its_root_is_not_encoded_again(index):
    write_texts("docs", a="Apples.", b="Beans.")
    run_sync(index, "docs")
    Path("docs/fruit").mkdir()
    Path("docs/a.txt").rename("docs/fruit/a.txt")
    report = run_sync(index, "docs")
    assert (report.moved, report.passages) == (1, 0)
    assert (index.delete(path="fruit"), index.delete(path="docs/b.txt")) == (1, 1)


def test_a_new_url_or_tag_encodes_nothing(index):
    write_texts("docs", a="Apples.")
    run_sync(index, "docs")
    report = run_sync(index, "docs", base_url="https://example.org", tag=["team=a", "team=b"])
    assert (report.retagged, report.passages) == (1, 0)
    assert index.search("apples", where="team=b")[0].url == "https://example.org/a.txt"


@pytest.mark.parametrize(
    "options", [{"root": "other"}, {"root": "none"}, {"base_url": "javascript:x"}, {"tag": "team="}]
)
def test_wrong_usage_is_refused_before_anything_is_read(options):
    write_texts("docs", a="Apples.")
    write_texts("other")
    with pytest.raises(UsageError):
        Files("docs", **options)


@pytest.mark.parametrize(("deleted", "remaining"), [("one", "two"), ("two", "one")])
def test_an_identical_file_in_two_roots_is_removed_only_with_the_second(index, deleted, remaining):
    for root in ("one", "two"):
        write_texts(root, license="Free to use.")
        os.utime(f"{root}/license.txt", (0, ord(root[0])))
        assert run_sync(index, root).problems == []
    Path(deleted, "license.txt").unlink()
    assert run_sync(index, deleted).removed == 0
    assert [Path(document.root).name for document in index.documents()] == [remaining]
    Path(remaining, "license.txt").unlink()
    assert (run_sync(index, remaining).removed, len(index)) == (1, 0)
