import gzip
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qdrant_lir import Document, Files, Index
from qdrant_lir.errors import UsageError
from tests.conftest import make_filler, run_cli, write_jsonl


def list_names(index):
    return sorted(Path(document.id).name for document in index.documents())


def run_sync(index, *paths, yes=False, **options):
    files = Files(*paths, **options)
    return index.ingest(files, sync=files.covers, yes=yes)


def write_notes(directory, count):
    Path(directory).mkdir(parents=True, exist_ok=True)
    for number in range(count):
        Path(directory, f"{number}.md").write_text(
            f"# Note {number}\n\n{directory} {make_filler(number)}"
        )


def empty_directory(directory):
    shutil.rmtree(directory)
    Path(directory).mkdir()


def test_sync_removes_only_what_is_gone_from_the_paths_given(index):
    for name in ("notes/a.md", "notes/b.md", "notes-old/c.md"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(name)
    write_jsonl("notes/rows.jsonl", [{"id": "r1", "text": "x"}, {"id": "r2", "text": "y"}])
    index.add([*Files("notes", "notes-old"), Document("by hand", "z")])
    Path("notes/b.md").unlink()
    Path("notes-old/c.md").unlink()
    write_jsonl("notes/rows.jsonl", [{"id": "r1", "text": "x"}])
    assert run_sync(index, "notes").removed == 2
    assert list_names(index) == ["a.md", "by hand", "c.md", "r1"]


@pytest.mark.parametrize("damage", ['{"id": "r1", "text"', '{"id": "r1", "words": "x"}', "", None])
def test_sync_removes_nothing_for_a_path_that_is_missing_or_unreadable(index, damage):
    file = write_jsonl("notes/rows.jsonl", [{"id": "r1", "text": "x"}])
    run_sync(index, "notes")
    shutil.rmtree("notes") if damage is None else file.write_text(damage)
    assert run_sync(index, "notes").removed == 0
    assert list_names(index) == ["r1"]


def move_behind_symlink():
    Path("notes/data").rename("elsewhere")
    Path("notes/data").symlink_to(Path("elsewhere").resolve())


SKIPS = {
    "behind a link": move_behind_symlink,
    "beside queries": lambda: write_jsonl("notes/data/queries.jsonl", [{"id": "q", "text": "q"}]),
    "a lone newline": lambda: Path("notes/data/rows.jsonl").write_text("\n"),
    "an empty archive": lambda: Path("notes/data/more.jsonl.gz").write_bytes(gzip.compress(b"")),
}


@pytest.mark.parametrize("skip", SKIPS)
def test_sync_keeps_the_documents_of_a_file_that_is_there_but_skipped(index, skip):
    write_jsonl("notes/data/corpus.jsonl", [{"id": "c", "text": "x"}])
    write_jsonl("notes/data/rows.jsonl", [{"id": "r", "text": "y"}])
    Path("notes/data/more.jsonl.gz").write_bytes(gzip.compress(b'{"id": "m", "text": "z"}'))
    run_sync(index, "notes")
    SKIPS[skip]()
    report = run_sync(index, "notes")
    assert (report.removed, report.kept > 0) == (0, True)
    assert list_names(index) == ["c", "m", "r"]


@pytest.mark.parametrize(("name", "content"), [("a.md", ""), ("a.md", " \n"), ("a.pdf", "")])
def test_sync_removes_the_document_of_an_emptied_file(index, name, content):
    path = str(Path(name).resolve())
    index.add([Document(path, "A password.", source=path)])
    Path(name).write_text(content)
    assert (run_sync(index, ".").removed, len(index)) == (1, 0)


def test_sync_removes_newly_ignored_files_unless_they_were_named(index):
    write_notes("notes/private", 4)
    write_notes("notes/build", 1)
    write_notes("notes", 1)
    Path("notes/.gitignore").write_text("build/")
    run_sync(index, "notes/private/1.md", "notes/build")
    run_sync(index, "notes")
    (old,) = index.documents(["notes/private/2.md"])
    index.delete([old.id])
    index.add([replace(old, explicit=None)])  # as an earlier release stored it
    Path("notes/.gitignore").write_text("build/\nprivate/")
    assert run_sync(index, "notes", exclude=["private"]).removed == 0
    report = run_sync(index, "notes")
    assert (report.removed, report.kept) == (2, 3)
    assert list_names(index) == ["0.md", "0.md", "1.md", "2.md"]


def test_ignoring_or_emptying_every_file_needs_a_yes(index):
    write_notes("notes", 11)
    run_sync(index, "notes")
    Path("notes/0.md").write_text("")
    Path("notes/.gitignore").write_text("*.md\n!0.md")
    assert "--yes" in run_sync(index, "notes").problems[0]
    assert run_sync(index, "notes", yes=True).removed == 11


@pytest.mark.parametrize("order", [["a", "b"], ["b", "a"], ["a b"], ["b a"]], ids=str)
def test_a_record_in_two_files_is_removed_only_with_the_second(index, order):
    for directory in "ab":
        write_jsonl(f"{directory}/faq.jsonl", [{"id": "r1", "text": "x"}])
    for paths in order:
        run_sync(index, *paths.split())
    Path("a/faq.jsonl").unlink()
    assert run_sync(index, "a").removed == 0
    assert [d.source for d in index.documents()] == [str(Path("b/faq.jsonl").resolve())]
    Path("b/faq.jsonl").unlink()
    assert (run_sync(index, "b").removed, len(index)) == (1, 0)


def test_a_file_that_dropped_a_record_no_longer_keeps_it(index):
    first, second = {"id": "r1", "text": "x"}, {"id": "r2", "text": "y"}
    for name in ("a.jsonl", "b.jsonl"):
        run_sync(index, write_jsonl(name, [first, second]))
    assert run_sync(index, write_jsonl("a.jsonl", [second])).removed == 0
    assert run_sync(index, write_jsonl("b.jsonl", [second])).removed == 1


def test_the_summary_counts_what_was_kept_and_delete_path_removes_it():
    write_notes("notes/drafts", 2)
    write_notes("notes/drafts-2", 1)
    Path("notes/log.dat").write_text("a format that needs naming")
    run_cli("ingest", "notes/log.dat", "notes", "--format", "txt")
    summary = run_cli("ingest", "notes", "--sync", "--exclude", "drafts/").stderr
    assert "Kept: 3 documents" in summary
    assert "delete --path" in summary
    assert (
        "Deleted 3" in run_cli("delete", "--path", "notes/drafts", "--path", "notes/log.dat").stderr
    )
    assert "empty" in run_cli("delete", "--path", "", status=2).stderr


@pytest.mark.parametrize("directory", ["notes", "notes/drive"])
def test_an_empty_directory_is_no_deletion_without_a_yes(index, directory):
    write_notes("notes/drive/deep", 11)
    write_notes("notes/local", 1)
    run_sync(index, "notes")
    empty_directory(directory)
    report = run_sync(index, "notes")
    assert (report.removed, len(index)) == (0, 12)
    assert "--yes" in report.problems[0]
    assert run_sync(index, "notes", yes=True).removed == (12 if directory == "notes" else 11)


def test_a_few_documents_or_a_deleted_subdirectory_need_no_yes(index):
    write_notes("notes/few", 10)
    write_notes("notes/many", 11)
    write_notes("notes", 1)
    run_sync(index, "notes")
    empty_directory("notes/few")
    shutil.rmtree("notes/many")
    assert run_sync(index, "notes").removed == 21


def test_a_sync_function_needs_a_yes_to_remove_everything(index, notes):
    index.add(notes)
    assert index.ingest([], sync=lambda _: True).removed == 0
    assert index.ingest([], sync=lambda _: True, yes=True).removed == len(notes)
    with pytest.raises(UsageError):
        index.ingest(notes, sync=True)


def test_a_copy_of_an_empty_index_needs_a_yes_to_empty_the_backup(index, notes, encoder):
    with Index.open("backup", encoder=encoder) as backup:
        backup.add(notes)
        assert "--yes" in index.copy_to(backup, sync=True).problems[0]
        assert len(backup) == len(notes)
        assert index.copy_to(backup, sync=True, yes=True).removed == len(notes)


def test_a_moved_directory_leaves_no_duplicate_and_is_not_encoded(any_index, encoder, monkeypatch):
    write_notes("old", 12)
    Path("old/rows.csv").write_text("text\nfirst row\nsecond row\n")
    Path("old/plain.txt").write_text("Its title is its name.")
    run_sync(any_index, "old")
    Path("old").rename("new")
    monkeypatch.setattr(encoder, "encode_passages", None)
    report = run_sync(any_index, "new")
    assert (report.moved, report.passages, len(any_index)) == (15, 0, 15)
    assert {Path(document.source).parent.name for document in any_index.documents()} == {"new"}
    assert any_index.search("second row")[0].source.endswith("new/rows.csv")


def test_a_rename_that_changes_the_title_is_encoded_again(index):
    Path("a.txt").write_text("Descale with vinegar.")
    run_sync(index, "a.txt")
    Path("a.txt").rename("kettles.txt")
    assert run_sync(index, "kettles.txt").passages == 1
    assert [document.title for document in index.documents()] == ["kettles.txt"]


def test_a_copy_of_a_file_or_of_an_unmounted_drive_is_no_move(index):
    write_notes("drive", 11)
    write_notes("here", 1)
    run_sync(index, "drive", "here")
    shutil.copytree("drive", "copy/drive")
    shutil.copytree("here", "copy/here")
    empty_directory("drive")
    assert run_sync(index, "copy").removed == 0
    assert len(index) == 24


NAMES = st.sampled_from([f"{directory}/{name}.jsonl" for directory in "ab" for name in "xyz"])
STEPS = st.tuples(
    st.sampled_from(["write", "move", "exclude", "ignore", "break", "blank", "delete"]),
    NAMES,
    NAMES,
)


@settings(max_examples=20)
@given(steps=st.lists(STEPS, max_size=6))
def test_a_sync_never_removes_a_document_whose_file_still_holds_it(encoder, steps):
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        Index.open(Path(temporary_directory, "index"), encoder=encoder) as index,
    ):
        root, file_texts, excluded = Path(temporary_directory, "notes").resolve(), {}, []

        def write_records(name, text):
            file_texts[name] = {f"{text} one", f"{text} two"}
            write_jsonl(root / name, [{"text": text} for text in sorted(file_texts[name])])

        for name in ("a/x.jsonl", "a/y.jsonl", "b/x.jsonl"):
            write_records(name, name)
        run_sync(index, root)
        ignored = None
        for number, (step, name, other) in enumerate(steps):
            before = {(document.source, document.text) for document in index.documents()}
            if step == "write":
                write_records(name, f"step {number}")
            elif step == "exclude":
                excluded.append(name)
            elif step == "ignore":
                (root / ".gitignore").write_text(name)
                ignored = name
            elif name in file_texts and step == "move":
                (root / name).rename(root / other)
                file_texts[other] = file_texts.pop(name)
            elif name in file_texts and step == "delete":
                (root / name).unlink()
                del file_texts[name]
            elif name in file_texts:  # A failed export says nothing of what the file should hold.
                (root / name).write_text("{oops" if step == "break" else "\n")
            run_sync(index, root, exclude=excluded)
            after = {(document.source, document.text) for document in index.documents()}
            offered = {
                (str(root / n), text)
                for n in file_texts.keys() - {ignored}
                for text in file_texts[n]
            }
            assert not offered & (before - after)
            assert {source for source, _ in after} <= {str(root / name) for name in file_texts}
