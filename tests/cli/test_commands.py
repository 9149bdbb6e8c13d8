import os
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from qdrant_lir import Files
from qdrant_lir.cli.app import app
from tests.conftest import NOTES, parse_json_lines, run_cli, write_jsonl


def test_ingest_search_delete_and_info():
    assert "24 added" in run_cli("ingest", NOTES).stderr
    hit, _ = parse_json_lines(
        run_cli("search", "flat bike tire", "--limit", 2, "--json", "--explain")
    )
    assert (hit["rank"], hit["id"], hit["title"]) == (1, "puncture", "Mending a puncture")
    assert hit["metadata"].pop("file")["extension"] == "jsonl"
    assert hit["metadata"] == {"topic": "workshop", "year": 2020}
    assert {m["query_term"]: hit["text"][m["start"] : m["end"]] for m in hit["matches"]}[
        "bike"
    ] == "bicycle"
    Path("queries.txt").write_text("tides\nhoneybee\n")
    found = parse_json_lines(run_cli("search", "--queries", "queries.txt", "--limit", 1, "--json"))
    assert [(hit["query_id"], hit["id"]) for hit in found] == [("1", "tides"), ("2", "bees")]
    assert "1 document.\nNot in the index: 1 id" in run_cli("delete", "tides", "absent").stderr
    run_cli("delete", "--where", "topic=garden")
    assert parse_json_lines(run_cli("info", "--json"))[0]["documents"] == 19
    assert run_cli("search", "the", "--mode", "bm25").stdout == ""


def test_a_file_is_shown_and_deleted_by_its_relative_path():
    Path("note.md").write_text("# Kettles\n\nDescale with vinegar.")
    run_cli("ingest", ".")
    assert "\n    note.md:1 · Kettles\n" in run_cli("search", "kettle").stdout
    assert "Deleted 1 document." in run_cli("delete", "note.md").stderr


def test_standard_input_is_read():
    run_cli("ingest", "-", input='{"id": "a", "text": "onions"}')
    run_cli("ingest", "-", "--format", "csv", input="id,text\nb,tides")
    assert (
        parse_json_lines(run_cli("search", "--queries", "-", "--json", input="tides"))[0]["id"]
        == "b"
    )


def test_a_bad_record_is_named_and_the_good_ones_are_indexed():
    Path("a.jsonl").write_text('{"id": 1, "text": "a"}\n{oops\n{"id": 2, "text": "b"}\n')
    assert "a.jsonl line 2" in run_cli("ingest", "a.jsonl", status=1).stderr
    assert parse_json_lines(run_cli("info", "--json"))[0]["documents"] == 2


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["ingest", "absent.jsonl"], 1, "no such file"),
        (["ingest", NOTES, "--model", "nobody/nothing"], 1, 'model "nobody/nothing"'),
        (["ingest", NOTES, "--model", "./absent"], 1, "does not exist"),
        (["ingest", NOTES, "--language", "klingon"], 2, "klingon"),
        (["ingest", NOTES, "--dry-run"], 0, "would be: 24 added"),
        (["ingest"], 2, "Specify what to ingest"),
        (["search", "onions"], 1, "There is no index"),
        (["search", " "], 2, "query is empty"),
        (["search", "a", "--mode", "best"], 2, "'hybrid'"),
        (
            ["info", "--index", "a", "--url", "http://127.0.0.1:1", "--collection", "c"],
            2,
            "Give one",
        ),
        (["evaluate", "absent"], 1, "Give a BEIR directory"),
        (["serve", "--host", "0.0.0.0"], 2, "QDRANT_LIR_API_KEY"),
    ],
)
def test_an_error_prints_one_message_and_creates_no_index(arguments, status, message):
    done = run_cli(*arguments, status=status, env=os.environ | {"HF_HUB_OFFLINE": "1"})
    assert [message in line for line in done.stderr.splitlines()] == [True]
    assert list(Path().iterdir()) == []


@pytest.mark.usefixtures("no_preset")
def test_the_default_model_rejects_korean_and_the_multilingual_preset_accepts_it():
    write_jsonl(
        "ko.jsonl",
        [{"id": "deal", "text": "두 회사는 계약을 맺었다"}, {"id": "cat", "text": "고양이가 잔다"}],
    )
    assert "--preset multilingual" in run_cli("ingest", "ko.jsonl", status=1).stderr
    run_cli("ingest", "ko.jsonl", "--preset", "multilingual")
    assert parse_json_lines(run_cli("search", "a sleeping kitten", "--json"))[0]["id"] == "cat"


def test_control_characters_in_documents_are_escaped():
    hostile = "onions \x1b[2J \x9b31m \x07 \u202e [bold]x[/bold] [/] :smile:"
    record = {"id": hostile, "title": hostile, "text": hostile, hostile: hostile}
    errors = run_cli(
        "ingest", write_jsonl("a.jsonl", [record, record | {"text": "b"}]), status=1
    ).stderr
    plain, as_json = run_cli("search", "onions", "--explain"), run_cli("search", "onions", "--json")
    assert not set(errors + plain.stdout + as_json.stdout) & set("\x1b\x9b\x07\u202e")
    assert "[bold]x[/bold] [/] :smile:" in plain.stdout
    assert parse_json_lines(as_json)[0]["text"] == hostile


def test_a_search_loads_no_heavy_library_and_opens_no_socket():
    run_cli("ingest", NOTES)
    program = """if True:
        import atexit, os, sys
        sys.addaudithook(lambda event, _: event.startswith("socket.") and os._exit(9))
        atexit.register(lambda: print(*sys.modules, file=sys.stderr))
        import qdrant_lir.__main__
    """
    done = subprocess.run(
        [sys.executable, "-c", program, "search", "onions"], capture_output=True, text=True
    )
    assert "Why onions sting" in done.stdout
    heavy = {"torch", "qdrant_client", "sentence_transformers", "huggingface_hub", "scipy"}
    assert "onnxruntime" in done.stderr.split()
    assert heavy.isdisjoint(done.stderr.split())


def test_a_repeated_option_that_takes_one_value_is_rejected():
    assert (
        "--index is given 2 times"
        in run_cli("search", "a", "--index", "x", "--index", "y", status=2).stderr
    )


def test_the_terminal_keeps_the_lines_of_code(index):
    Path("bread.py").write_text("def bake(loaf):\n    heat(loaf)\n    return loaf\n")
    index.add(Files("bread.py"))
    output = CliRunner().invoke(app, ["search", "bake", "--index", "index"]).stdout
    assert "    def bake(loaf):\n        heat(loaf)\n" in output
