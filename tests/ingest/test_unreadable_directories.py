"""A file under a directory that cannot be read is not treated as missing."""

import errno
import os
from pathlib import Path

import pytest

from qdrant_lir import Files, Index


@pytest.fixture
def deny_access(monkeypatch):
    """Permissions do not stop the superuser, who may be running the tests."""

    def deny_access(directory):
        prefix, stat = f"{Path(directory).resolve()}{os.sep}", os.stat

        def stat_or_raise(path, **options):
            if not isinstance(path, int) and str(Path(path).absolute()).startswith(prefix):
                raise PermissionError(errno.EACCES, "Permission denied", str(path))
            return stat(path, **options)

        for name in ("stat", "lstat"):
            monkeypatch.setattr(os, name, stat_or_raise)

    return deny_access


def write_file(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def test_a_sync_names_an_unreadable_directory_and_keeps_its_documents(index, deny_access):
    write_file("docs/a.txt", "Apples.")
    write_file("docs/private/b.txt", "Beans.")
    index.add(Files("docs"))
    deny_access("docs/private")
    for path in ("docs", "docs/private/b.txt"):
        report = index.ingest(Files(path), sync=True)
        (problem,) = report.problems
        assert "private" in problem
        assert "Permission denied" in problem
    assert len(index) == 2


def test_a_root_under_an_unreadable_directory_has_not_moved(index, deny_access):
    write_file("private/one/readme.txt", "The first.")
    write_file("two/readme.txt", "The second.")
    index.add(Files("private/one", root="private/one"))
    deny_access("private")
    (problem,) = index.ingest(Files("two", root="two")).problems
    assert "belongs to a document of the root" in problem
    assert [document.text for document in index.documents()] == ["The first."]


def test_an_index_under_an_unreadable_directory_is_not_called_missing(encoder, deny_access):
    Index.open("private/index", encoder=encoder).close()
    deny_access("private")
    with pytest.raises(PermissionError):
        Index.open("private/index", create=False)
