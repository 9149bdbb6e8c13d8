from dataclasses import replace

import pytest

from qdrant_lir import Document, Index
from qdrant_lir.ingest import writer
from tests.conftest import NOTES, get_ranking, make_filler, parse_json_lines, run_cli


def read_contents(index):
    return list(index.documents()), index.info()["passages"]


def test_a_copy_encodes_nothing_and_resumes(index, location, notes, encoder, monkeypatch):
    index.add([*notes, Document("long", make_filler(1, 80)), Document("blank", "")])
    target = location.open("copy", encoder=encoder)
    monkeypatch.setattr(encoder, "encode_passages", None)
    monkeypatch.setattr(writer, "WRITE_BATCH", 10)
    with pytest.raises(ZeroDivisionError):
        index.copy_to(target, progress=lambda _: 1 / 0)
    assert 0 < len(target) < len(index)
    assert index.copy_to(target).passages < index.info()["passages"]
    assert read_contents(target) == read_contents(index)
    expected = get_ranking(index.search("onions", mode="rerank"))
    assert [(h.id, h.rank, h.score) for h in target.search("onions", mode="rerank")] == expected


def test_copying_again_brings_changes_and_removes_only_with_sync(index, location, notes, encoder):
    index.add(notes)
    target = location.open("copy", encoder=encoder)
    index.copy_to(target)
    index.add([replace(notes[0], text="new"), replace(notes[1], metadata={"new": 1})])
    index.delete([notes[2].id])
    assert index.copy_to(target).passages == 1
    assert target.info()["passages"] == 24
    assert index.copy_to(target, sync=True).removed == 1
    assert read_contents(target) == read_contents(index)


def test_a_copy_with_another_model_encodes_the_stored_text(notes):
    long = Document("long", make_filler(1, 80), "Title", {"a": 1})
    with Index.open(datatype="float16") as index:
        index.add([*notes[:3], long])
    run_cli("copy", "--to-index", "new", "--model", "intfloat/e5-small-v2")
    with Index.open("new") as index:
        info = index.info()
        assert (info["model"], info["datatype"], info["passage_length"]) == (
            "intfloat/e5-small-v2",
            "float16",
            512,
        )
        assert list(index.documents(["long"])) == [long]


@pytest.mark.usefixtures("no_preset")
def test_a_backup_answers_as_its_original_does():
    run_cli("ingest", NOTES, "--preset", "article")
    run_cli("copy", "--to-index", "backup")
    original, backup = (
        parse_json_lines(run_cli("search", "tides", "--json", *w))
        for w in ((), ("--index", "backup"))
    )
    assert backup == original
