import os
import shutil
import subprocess
import time
from pathlib import Path
from threading import Event, Thread
from unittest.mock import Mock

import pytest

from qdrant_lir import Files
from tests.conftest import build_command, parse_json_lines, run_cli, write_jsonl


def wait_until(check):
    deadline = time.monotonic() + 30
    while not check():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Watcher:
    def __init__(self, index, *paths):
        self.index, self.reports, self.stop = index, [], Event()
        steps = index.watch(Files(*paths, root="."), stop=self.stop)
        self.thread = Thread(target=lambda: self.reports.extend(report for _, report in steps))
        self.thread.start()
        wait_until(lambda: self.reports)

    def wait_for_texts(self, texts):
        wait_until(lambda: {d.id: d.text for d in self.index.documents()} == texts)


@pytest.fixture
def watch(index):
    Path("docs").mkdir()
    started = []
    yield lambda *paths: started.append(Watcher(index, *paths)) or started[-1]
    for watcher in started:
        watcher.stop.set()
        watcher.thread.join()


def test_saves_renames_and_deletions_are_followed(watch):
    Path("docs/a.md").write_text("# Apples\n\nRed.")
    Path("docs/b.txt").write_text("Beans.")
    watcher = watch(".")  # The index is inside this directory.
    Path("docs/.b.txt.swp").write_text("swap")
    Path("docs/b.txt").rename("docs/b.txt~")
    Path("docs/b.txt").write_text("Broad beans.")
    Path("docs/bad.pdf").write_text("no PDF")
    watcher.wait_for_texts({"docs/a.md": "# Apples\n\nRed.", "docs/b.txt": "Broad beans."})
    Path("docs/b.txt").unlink()
    Path("docs").rename("moved")
    watcher.wait_for_texts({"moved/a.md": "# Apples\n\nRed."})
    wait_until(lambda: any(report.moved for report in watcher.reports))
    assert sum(report.passages for report in watcher.reports) == 3
    assert any("bad.pdf" in problem for r in watcher.reports for problem in r.problems)


def test_a_file_that_is_being_rewritten_loses_no_record(watch):
    records = [{"id": str(n), "text": f"Row {n}."} for n in range(10)]
    lines = write_jsonl("docs/rows.jsonl", records).read_text().splitlines(keepends=True)
    watcher = watch("docs")
    with Path("docs/rows.jsonl").open("w") as file:
        for line in lines[1:]:
            print(line, end="", file=file, flush=True)
            time.sleep(0.1)
    watcher.wait_for_texts({record["id"]: record["text"] for record in records[1:]})
    assert sum(report.passages for report in watcher.reports) == 10


def test_an_emptied_directory_keeps_its_documents_and_one_recreated_is_watched(watch):
    texts = {f"docs/{n}.txt": f"Note {n}." for n in range(12)}
    for name, text in texts.items():
        Path(name).write_text(text)
    watcher = watch("docs")
    Path("docs").rename("elsewhere")
    Path("docs").mkdir()
    wait_until(lambda: any("--yes" in problem for problem in watcher.reports[-1].problems))
    watcher.wait_for_texts(texts)
    shutil.copytree("elsewhere", "docs", dirs_exist_ok=True)
    Path("docs/0.txt").write_text("New.")
    watcher.wait_for_texts(texts | {"docs/0.txt": "New."})


@pytest.mark.parametrize("copied_text", ["Row 0.", "Edited."])
def test_deleting_a_copy_keeps_the_records_of_the_original(watch, copied_text):
    records = [{"id": str(n), "text": f"Row {n}."} for n in range(3)]
    write_jsonl("docs/faq.jsonl", records)
    watcher = watch("docs")
    write_jsonl("docs/old.jsonl", [{"id": "0", "text": copied_text}, *records[1:]])
    wait_until(lambda: len(watcher.reports) == 2)
    Path("docs/old.jsonl").unlink()
    wait_until(lambda: len(watcher.reports) == 3)
    assert {(d.text, d.source) for d in watcher.index.documents()} == {
        (record["text"], "docs/faq.jsonl") for record in records
    }


def test_changes_are_seen_after_the_directory_is_recreated_in_place(watch):
    watcher = watch("docs")
    for text in ("First.", "Second."):
        shutil.rmtree("docs")
        Path("docs").mkdir()
        time.sleep(0.5)
        Path("docs/a.txt").write_text(text)
        watcher.wait_for_texts({"docs/a.txt": text})


def test_changes_are_seen_after_a_file_name_that_is_not_utf8(watch):
    watcher = watch("docs")
    Path("docs", os.fsdecode(b"caf\xe9.txt")).write_text("Coffee.")
    watcher.wait_for_texts({"docs/caf\ufffd.txt": "Coffee."})
    Path("docs/a.txt").write_text("Tea.")
    watcher.wait_for_texts({"docs/caf\ufffd.txt": "Coffee.", "docs/a.txt": "Tea."})


def yield_no_events(*_, stop_event, **__):
    while not stop_event.wait(0.1):
        yield set()


@pytest.mark.parametrize("notifier", [PermissionError, yield_no_events])
def test_changes_are_seen_when_notifications_fail_or_never_come(watch, monkeypatch, notifier):
    monkeypatch.setattr("watchfiles.watch", Mock(side_effect=notifier))
    watcher = watch("docs")
    Path("docs/a.txt").write_text("Tea.")
    watcher.wait_for_texts({"docs/a.txt": "Tea."})


def test_the_command_follows_a_checkout_while_another_searches():
    def run_git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        subprocess.run(
            ["git", "-C", "docs", *identity, *arguments], check=True, capture_output=True
        )

    def list_titles():
        return [record["title"] for record in parse_json_lines(run_cli("list", "--json"))]

    Path("docs").mkdir()
    run_git("init")
    for name in ("old", "new"):
        run_git("rm", "--ignore-unmatch", "old.txt")
        Path("docs").joinpath(f"{name}.txt").write_text(f"The {name} text.")
        run_git("add", ".")
        run_git("commit", "-m", name)
    with subprocess.Popen(
        build_command("ingest", "docs", "--watch"), stderr=subprocess.PIPE
    ) as watcher:
        try:
            assert any(b"Watching" in line for line in watcher.stderr)
            assert list_titles() == ["new.txt"]
            run_git("checkout", "HEAD~")
            wait_until(lambda: list_titles() == ["old.txt"])
        finally:
            watcher.terminate()
    assert watcher.returncode == 0
