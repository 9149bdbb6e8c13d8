from hashlib import blake2b
from pathlib import Path
from unittest.mock import ANY

import pytest
from qdrant_client import QdrantClient, models

from qdrant_lir import Files
from qdrant_lir.readers.qdrant import QdrantPoints
from qdrant_lir.readers.queries import read_queries
from tests.conftest import write_jsonl
from tests.readers.inputs import read_file, read_texts

HELP = """question,answer,owner,link,background
Is it open?,Yes.,Ada King and Mary Jane Shelley,https://example.org/a/b,The hours changed in the spring.
Is it far?,,Sir Isaac Newton Junior,https://example.org/c/d,We moved across the river last year.
"""  # noqa: E501
SHOP = "code,short,long\nK,Boils,Steel body\nT,Browns,\n"


def compute_released_id(name, text):
    """The id that version 0.1.0 gave a row that had none."""
    key = ascii((str(Path(name).resolve()), "", text))
    return blake2b(key.encode(), digest_size=10).hexdigest()


def test_every_prose_column_is_text_and_ids_and_metadata_stay():
    Path("a.csv").write_text(HELP)
    first, second = files = Files("a.csv")
    assert first.text == "Is it open?\n\nYes.\n\nThe hours changed in the spring."
    assert second.text == "Is it far?\n\nWe moved across the river last year."
    assert list(first.metadata) == ["answer", "owner", "link", "background", "file"]
    assert first.id == compute_released_id("a.csv", "Is it open?")
    assert files.text_columns == {"a.csv": ["question", "answer", "background"]}


def test_several_columns_can_be_named():
    Path("a.csv").write_text(SHOP)
    kettle, toaster = files = Files("a.csv", text_field=["short", "long"])
    assert (kettle.text, toaster.text) == ("Boils\n\nSteel body", "Browns")
    assert kettle.metadata == {"code": "K", "short": "Boils", "file": ANY}
    assert kettle.id == compute_released_id("a.csv", "Steel body")
    assert files.text_columns == {}


def test_one_named_column_is_the_only_text():
    assert read_texts("a.csv", HELP, text_field="question") == ["Is it open?", "Is it far?"]


@pytest.mark.parametrize(("name", "content"), [("a.csv", SHOP), ("a.jsonl", '{"short": "a"}')])
def test_a_misspelled_name_among_several_is_reported(name, content):
    _, (problem,) = read_file(name, content, text_field=["short", "lnog"])
    assert 'no field "lnog"' in problem


def test_json_is_searched_like_a_table_unless_it_has_a_whole_text():
    more = "This is said at some length."
    assert read_texts(write_jsonl("a.jsonl", [{"question": "q", "more": more}])) == [f"q\n\n{more}"]
    assert read_texts(write_jsonl("corpus.jsonl", [{"_id": 1, "text": "t", "more": more}])) == ["t"]


def test_a_file_of_queries_keeps_one_text_column():
    Path("q.csv").write_text(HELP)
    assert list(read_queries(Path("q.csv")).values()) == ["Is it open?", "Is it far?"]


def test_a_collection_takes_several_text_fields():
    client = QdrantClient(":memory:")
    client.create_collection("c", vectors_config={})
    client.upsert("c", [models.PointStruct(id=1, vector={}, payload={"a": "one", "b": "two"})])
    (document,) = QdrantPoints(client, "c", text_field=["a", "b"])
    assert (document.text, document.metadata) == ("one\n\ntwo", {"a": "one"})
