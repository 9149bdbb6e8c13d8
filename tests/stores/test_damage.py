"""A damaged index is refused and not modified, and a repair accounts for every document."""

import hashlib
import os
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from qdrant_lir import Document, Files, Index
from qdrant_lir.errors import DamagedError
from qdrant_lir.stores.embedded.inventory import Inventory, iter_nonzero_blocks
from tests.conftest import NOTES, get_ids, make_filler, run_cli


def copy_directory(source, target):
    subprocess.run(["cp", "-a", source, target], check=True)  # It keeps the files sparse.
    return Path(target)


@pytest.fixture(scope="module")
def intact_index(tmp_path_factory, encoder):
    directory = tmp_path_factory.mktemp("sound") / "index"
    with Index.open(directory, encoder=encoder) as index:
        index.add([*Files(NOTES), Document("long", make_filler(1, 60))])
        return directory, {document.id: document for document in index.documents()}


def hash_files(directory):
    files = (
        file for file in directory.rglob("*") if file.is_file() and not file.name.endswith("lock")
    )
    return {
        file: [
            (offset, hashlib.sha1(block).digest()) for offset, block in iter_nonzero_blocks(file)
        ]
        for file in files
    }


def truncate_file(file):
    os.truncate(file, file.stat().st_size // 2)


def corrupt_file(file):
    with file.open("r+b") as stream:
        start = stream.read(min(64, file.stat().st_size))
        stream.seek(0)
        stream.write(bytes(byte ^ 0x55 for byte in start))


DAMAGE_FUNCTIONS = {"missing": Path.unlink, "cut short": truncate_file, "altered": corrupt_file}


@pytest.mark.parametrize("harm", DAMAGE_FUNCTIONS)
def test_damage_to_any_file_is_refused(intact_index, harm):
    directory = copy_directory(intact_index[0], "index")
    files = [file for file in (directory / "shard").rglob("*") if file.is_file()]
    assert len(files) > 30
    for file in [directory / "qdrant-lir.json", *(file for file in files if file.stat().st_size)]:
        copy_directory(file, "kept")
        DAMAGE_FUNCTIONS[harm](file)
        with pytest.raises(DamagedError, match="check --repair"):
            Index.open(directory)
        Path("kept").replace(file)
    with Index.open(directory) as index:
        assert len(index) == len(intact_index[1])


@pytest.mark.parametrize(
    ("pattern", "harm", "keeps_all"),
    [
        ("qdrant-lir.json", "altered", True),
        ("shard/wal/open-*", "missing", True),
        ("shard/edge_config.json", "missing", True),
        ("shard/segments/*/version.info", "missing", True),
        ("shard/segments/*/payload_index/*/page_0.dat", "cut short", True),
        ("shard/segments/*/vector_storage-dense-vector/vectors/chunk_0.mmap", "missing", True),
        ("shard/segments/*/vector_storage-output*/vectors/chunk_0.mmap", "altered", True),
        ("shard/segments/*/payload_storage/page_0.dat", "altered", False),
        ("shard/segments/*/payload_storage/page_0.dat", "missing", False),
    ],
)
def test_a_repair_recovers_each_document_or_reports_it_as_lost(
    intact_index, pattern, harm, keeps_all
):
    directory, documents = copy_directory(intact_index[0], "index"), intact_index[1]
    DAMAGE_FUNCTIONS[harm](next(directory.glob(pattern)))
    before = hash_files(directory)
    with pytest.raises(DamagedError):
        Index.open(directory)
    report = Index.check_at(directory)
    assert hash_files(directory) == before

    repaired = Index.check_at(directory, repair=True)
    lost = {entry.id for entry in repaired.lost}
    assert (report.is_sound, report.lost) == (False, repaired.lost)
    assert not (keeps_all and lost)
    assert len(hash_files(repaired.set_aside)) >= len(before)
    with Index.open(directory) as index:
        kept = {document.id: document for document in index.documents()}
        assert kept == {id: document for id, document in documents.items() if id not in lost}
        assert index.add(documents.values()).added == len(lost)
        assert get_ids(index.search("why do onions make me cry", 1, mode="rerank")) == ["onions"]
        assert index.check().is_sound


def test_check_reports_the_documents_of_a_lost_segment():
    run_cli("ingest", NOTES)
    assert "sound, with 24 documents" in run_cli("check").stdout
    shutil.rmtree(next(Path("qdrant-lir-index/shard/segments").iterdir()))
    assert "A repair keeps 24 documents" in run_cli("check", status=1).stdout  # The log has them.
    shutil.rmtree("qdrant-lir-index/shard/wal")
    assert "is damaged" in run_cli("search", "onions", status=1).stderr
    assert "24 documents lost" in run_cli("check", status=1).stdout
    assert f"Ingest again: {NOTES}" in run_cli("check", "--repair").stdout
    assert "24 added" in run_cli("ingest", NOTES).stderr


def test_a_file_deleted_after_a_kill_is_detected(encoder):
    program = """if True:
        import os, sys
        from qdrant_lir import Files, Index
        index = Index.open("killed")
        index.add(Files(sys.argv[1]))
        os._exit(0)
    """
    subprocess.run([sys.executable, "-c", program, NOTES], check=True)
    segment = next(Path("killed/shard/segments").iterdir())
    one_of_each_kind = {(f.parent.name[-4:], f.name): f for f in segment.rglob("*") if f.is_file()}
    for file in one_of_each_kind.values():
        copy = copy_directory("killed", "copy")
        (copy / file.relative_to("killed")).unlink()
        try:
            with Index.open(copy, encoder=encoder) as index:  # The engine remakes some files.
                assert len(list(index.documents())) == len(index) == 24, file
                assert len(index.search("onions", 24, mode="rerank")) == 24, file
                assert index.search("onion", mode="bm25", where="year>2000"), file
        except DamagedError:
            pass
        shutil.rmtree(copy)


def test_a_segment_of_an_interrupted_optimization_is_not_reported_as_damage(intact_index):
    directory, documents = copy_directory(intact_index[0], "index"), intact_index[1]
    Inventory(directory).mark_open(may_remove_segments=True)
    segments = directory / "shard" / "segments"
    unfinished = copy_directory(next(segments.iterdir()), segments / str(uuid.uuid4()))
    (unfinished / "version.info").unlink()
    with Index.open(directory) as index:
        assert {document.id: document for document in index.documents()} == documents
