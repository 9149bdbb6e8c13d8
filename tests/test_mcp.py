import asyncio
import json
import os
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters

from qdrant_lir import Document, Files
from qdrant_lir.mcp import MAX_RESULT_SIZE, create_server
from tests.conftest import get_ids, make_filler
from tests.search.test_locations import GUIDE


async def test_a_client_searches_reads_and_lists_over_stdio(index):
    Path("guide.md").write_text(GUIDE)
    index.add(Files("guide.md", root="."))
    arguments = ["-m", "qdrant_lir", "mcp", "--index", "index"]
    server = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
    async with Client(server) as client:

        async def call(tool, **arguments):
            return json.loads((await client.call_tool(tool, arguments)).content[0].text)

        tools = (await client.list_tools()).tools
        assert {tool.name: tool.annotations.read_only_hint for tool in tools} == dict.fromkeys(
            ["search", "read", "list"], True
        )
        hit = (await call("search", query="storing"))["hits"][0]
        assert (hit["url"], hit["line"], hit["section"][1]) == ("guide.md#storing", 11, "Storing")
        wider = await call("read", id=hit["id"], start=hit["start"])
        assert wider["text"] == GUIDE[GUIDE.index("## Sharpening") : GUIDE.index("## Mending")]
        listed = await call("list")
        assert (listed["total"], listed["documents"][0]["title"]) == (1, "Scythe")
        refusal = await client.call_tool("search", {"query": "a", "where": "colour=red"})
        assert refusal.is_error
        assert 'No document has the field "colour"' in refusal.content[0].text


async def test_result_sizes_are_bounded(index):
    large = {"html": "<p>" * 100_000, "year": 2020}
    index.add(Document(str(n), make_filler(n, 150), "T" * 900, large) for n in range(12))
    async with Client(create_server(index)) as client:
        for tool, arguments in [
            ("search", {"query": "ledger", "limit": 1000, "context": 5}),
            ("list", {"limit": 1000}),
            ("read", {"id": "1", "context": 5}),
        ]:
            text = (await client.call_tool(tool, arguments)).content[0].text
            assert '"year":2020' in text
            assert len(text) < MAX_RESULT_SIZE / 2


async def test_each_argument_is_applied_or_rejected_by_name(index, notes):
    index.add([*notes, Document("lines", "".join(f"line {n}\n" for n in range(1, 400)))])
    async with Client(create_server(index)) as client:

        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            return result.content[0].text if result.is_error else result.structured_content

        async def search(query="onions", **options):
            return [hit["id"] for hit in (await call("search", query=query, **options))["hits"]]

        assert all(
            tool.title and tool.output_schema["required"]
            for tool in (await client.list_tools()).tools
        )
        assert 'no argument "filter"' in await call("search", query="a", filter="topic=sky")
        assert "diversity" in await call("search", query="a", diversity=2)
        assert (await call("read", id="lines", line=301, end_line=302))[
            "text"
        ] == "line 301\nline 302\n"
        assert await search(contains="sharp knife") == ["onions"]
        assert "onions" not in await search(not_contains=["sharp knife"])
        for option in (
            {"boost": "topic=sky"},
            {"recency": "year", "half_life": 900},
            {"diversity": 0.9},
        ):
            assert await search(**option) == get_ids(
                index.search("onions", 5, by="passage", **option)
            )
        assert "no stored source" in await call("search", query="a", path="**/*.go")
        assert (
            "min_relevance"
            in (await call("search", query="tax law in Ohio", min_relevance=0.9))["note"]
        )
        counts = await call("list", count_by="id", limit=3)
        assert (counts["total"], "offset = 3" in counts["note"]) == (25, True)


async def test_paths_are_indexed_while_the_server_answers():
    Path("wiki").mkdir()
    Path("wiki/router.txt").write_text("Reset the router with a pin.")
    environment = os.environ | {"QDRANT_LIR_INDEX": "index"}
    arguments = ["-m", "qdrant_lir", "mcp", "wiki"]
    async with Client(
        StdioServerParameters(command=sys.executable, args=arguments, env=environment)
    ) as client:
        for _ in range(600):
            result = (await client.call_tool("search", {"query": "modem"})).structured_content
            if "indexing" not in result:
                break
            await asyncio.sleep(0.1)
        assert result["hits"][0]["id"].endswith("router.txt")
