"""Each control gives the same result through Python, the command line, HTTP and MCP."""

import pytest
from fastapi.testclient import TestClient
from mcp import Client
from typer.testing import CliRunner

from qdrant_lir import Files
from qdrant_lir.cli.app import app
from qdrant_lir.mcp import create_server
from qdrant_lir.web.app import create_app
from tests.conftest import NOTES, SERVER, STORES, get_ids, parse_json_lines, write_jsonl

pytestmark = pytest.mark.parametrize("location", [STORES[0], STORES[2]], indirect=True)

QUERY = "onions"
CONTROLS = [
    {"contains": "sharp knife"},
    {"not_contains": "sharp knife"},
    {"query": 'onions "low heat"'},
    {"path": "**/extra*.jsonl"},
    {"boost": "topic=sky"},
    {"recency": "year", "half_life": 900},
    {"diversity": 0.8},
    {"min_relevance": 0.5},
]


def invoke_cli(location, *arguments):
    flags = ["--index", "index"]
    if location.kind != "embedded":
        flags = ["--url", SERVER, "--collection", location.prefix + "index"]
    result = CliRunner().invoke(app, [*arguments, *flags])
    assert result.exit_code == 0, result.output
    return result


def create_http_client(index):
    return TestClient(create_app(index), "http://127.0.0.1:8000")


async def test_each_control_applies_through_each_interface(location, any_index):
    any_index.add(Files(NOTES, write_jsonl("extra.jsonl", [{"id": "x", "text": "Shallots."}])))
    http_client, default_ids = create_http_client(any_index), get_ids(any_index.search(QUERY))
    async with Client(create_server(any_index)) as mcp_client:
        for control in CONTROLS:
            request = {"query": QUERY, "limit": 10, **control}
            expected = get_ids(any_index.search(**request))
            assert expected not in ([], default_ids), control
            options = (item for item in request.items() if item[0] != "query")
            flags = [f"--{name.replace('_', '-')}={value}" for name, value in options]
            results = [
                parse_json_lines(
                    invoke_cli(location, "search", request["query"], "--json", *flags)
                ),
                http_client.post("/search", json=request).json()["hits"],
                (await mcp_client.call_tool("search", request)).structured_content["hits"],
            ]
            assert [[hit["id"] for hit in hits] for hits in results] == [expected] * 3, control


def test_metadata_is_updated_through_each_interface(location, any_index, notes):
    any_index.add(notes[:3])
    ids = get_ids(notes[:3])
    any_index.update_metadata(ids[0], set={"status": "final"})
    invoke_cli(location, "update", ids[1], "--set", "status=final")
    body = {"ids": ids[2:], "set": {"status": "final"}}
    create_http_client(any_index).post("/documents/update", json=body)
    assert sorted(get_ids(any_index.search(QUERY, where="status=final"))) == sorted(ids)
