"""A full or read-only disk, on a real tmpfs if this user may mount one."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from qdrant_lir import Document
from qdrant_lir.errors import StoreError
from tests.conftest import NOTES, make_filler, parse_json_lines, run_cli, write_jsonl


def run_mount(*arguments):
    return subprocess.run(["mount", *arguments], capture_output=True).returncode == 0


@pytest.fixture
def disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if not (shutil.which("mount") and run_mount("-t", "tmpfs", "-o", "size=300m", "tmpfs", disk)):
        pytest.skip("this user may not mount a file system")
    run_cli("ingest", NOTES, "--index", disk / "index")
    yield disk
    subprocess.run(["umount", disk], check=True)


def run_failing_command(*arguments):
    (line,) = run_cli(*arguments, status=1).stderr.splitlines()
    return line


@pytest.mark.parametrize("free", [0, 24 * 2**20])
def test_a_full_disk_gives_one_message_and_loses_nothing(disk, free):
    with (disk / "filler").open("wb") as stream:
        os.posix_fallocate(stream.fileno(), 0, shutil.disk_usage(disk).free - free)
    more = write_jsonl("more.jsonl", [{"id": n, "text": make_filler(n)} for n in range(50)])
    for arguments in (["ingest", more], ["compact"], *[["delete", "onions"]] * (not free)):
        assert "is full" in run_failing_command(*arguments, "--index", disk / "index")
    assert "is full" in run_failing_command("ingest", more, "--index", disk / "new")
    (disk / "filler").unlink()
    run_cli("ingest", more, "--index", disk / "index")
    assert (
        parse_json_lines(run_cli("check", "--json", "--index", disk / "index"))[0]["documents"]
        == 74
    )
    assert "50 added" in run_cli("ingest", more, "--index", disk / "new").stderr


def test_a_read_only_file_system_can_be_searched_and_not_written(disk):
    assert run_mount("-o", "remount,ro", disk)
    assert "Why onions sting" in run_cli("search", "onions", "--index", disk / "index").stdout
    for arguments in (["ingest", NOTES], ["check"]):
        assert "read-only" in run_failing_command(*arguments, "--index", disk / "index")
    assert "read-only" in run_failing_command("ingest", NOTES, "--index", disk / "new")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_an_index_fails_in_a_forked_child_and_still_works_in_the_parent(index, notes):
    index.add(notes)
    if (child := os.fork()) == 0:
        try:
            index.search("onions")
        except StoreError as error:
            Path("message").write_text(str(error))
            index.close()
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert "forked" in Path("message").read_text()
    assert index.add([Document("later", "onions")]).added == 1
