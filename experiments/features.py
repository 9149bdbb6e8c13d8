"""Time each feature through each interface, on a small and a large input.

python -m experiments.features DATA_DIRECTORY

The inputs are the first tenth of NFCorpus and all of it, as CSV. No speed was tuned on them.
"""

import asyncio
import csv
import inspect
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterator
from http.client import HTTPConnection
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any

from mcp import Client, StdioServerParameters

from experiments.report import describe_machine, publish_table
from experiments.service import post_json
from experiments.timing import measure_seconds
from qdrant_lir import AsyncIndex, Document, Files, Index
from qdrant_lir.evaluation.datasets import Dataset

QUERY = "does coffee affect blood pressure"
PROGRAM = [sys.executable, "-m", "qdrant_lir"]
REPEATS = 7

Times = dict[str, float]  # seconds, by feature
Calls = dict[str, Callable[[], Any]]


def build_searches(documents: list[Document]) -> dict[str, dict[str, Any]]:
    """Return the keywords of each kind of search, which every interface accepts."""
    return {
        "search": {"query": QUERY},
        "filtered": {"query": QUERY, "where": "year>=2020"},
        "by passage, with context": {"query": QUERY, "by": "passage", "context": 1},
        "an abstract as the query": {"query": documents[-1].text},
        "like a document": {"like": documents[-1].id},
        "limit 1,000": {"query": QUERY, "limit": 1000},
        "three passages": {"query": QUERY, "passages": 3},
        "explained": {"query": QUERY, "explain": True},
    }


def time_commands(
    documents: list[Document], queries: list[str], temporary_directory: Path
) -> Times:
    """Time each CLI command. This also builds the index that the other interfaces use."""
    file, one = temporary_directory / "corpus.csv", temporary_directory / "one.jsonl"
    with file.open("w", newline="", encoding="utf-8") as stream:
        rows = ([d.id, d.title, d.text, 2000 + n % 25] for n, d in enumerate(documents))
        csv.writer(stream).writerows([["id", "title", "text", "year"], *rows])
    one.write_text('{"id": "one", "text": "A single new document."}')
    (temporary_directory / "queries.txt").write_text("\n".join(queries), encoding="utf-8")

    def format_flag(name: str, value: object) -> object:
        return value if name == "query" else f"--{name}" + f"={value}" * (value is not True)

    commands = {
        "ingest": ["ingest", file, "--preset", "fast"],
        "ingest, unchanged": ["ingest", file, "--sync"],
        "add one": ["ingest", one],
        "delete one": ["delete", "one"],
        **{
            feature: [
                "search",
                "--json",
                *map(format_flag, keywords, keywords.values(), strict=True),
            ]
            for feature, keywords in build_searches(documents).items()
        },
        "100 queries": ["search", "--queries", temporary_directory / "queries.txt", "--json"],
        "count by a field": ["list", "--count-by", "year"],
        **{name: [name] for name in ("list", "export", "info", "check", "compact")},
        "copy": ["copy", "--to-index", temporary_directory / "copy"],
    }

    def run_command(arguments: list[Any]) -> None:
        command = [*PROGRAM, *arguments, "--index", temporary_directory / "index"]
        subprocess.run(command, capture_output=True, check=True)

    return {
        name: measure_seconds(lambda a=arguments: run_command(a))
        for name, arguments in commands.items()
    }


def build_library_calls(
    index: Any, documents: list[Document], queries: list[str], file: Path
) -> Calls:
    added, deleted = count(), count()
    return {
        "ingest, unchanged": lambda: index.add(Files(file)),
        "add one": lambda: index.add([Document(f"new {next(added)}", "A single new document.")]),
        "delete one": lambda: index.delete([f"new {next(deleted)}"]),
        **{
            name: lambda k=keywords: index.search(**k)
            for name, keywords in build_searches(documents).items()
        },
        "100 queries": lambda: index.search_many(queries),
        "count by a field": lambda: index.count_by("year"),
        **{name: getattr(index, name) for name in ("list", "export", "info")},
        "rerank 100 ids": lambda: index.rerank(QUERY, [d.id for d in documents[:100]]),
    }


def build_http_calls(connection: HTTPConnection, documents: list[Document]) -> Calls:
    added, deleted = count(), count()

    def call(path: str, **body: Any) -> Any:
        return post_json(connection, path, **body)

    return {
        "add one": lambda: call("/documents", documents=[{"id": f"{next(added)}", "text": "New."}]),
        "delete one": lambda: call("/documents/delete", ids=[f"{next(deleted)}"]),
        **{
            name: lambda k=keywords: call("/search", **k)
            for name, keywords in build_searches(documents).items()
        },
        "count by a field": lambda: call("/list", count_by="year"),
        "rerank 100 ids": lambda: call(
            "/rerank", query=QUERY, candidates=[d.id for d in documents[:100]]
        ),
    }


def build_mcp_calls(client: Client, documents: list[Document]) -> Calls:
    async def call(tool: str, arguments: dict[str, Any]) -> None:
        assert not (await client.call_tool(tool, arguments)).is_error

    offered = {"query", "where", "by", "context"}
    return {
        name: lambda k=keywords: call("search", {"limit": 10, "by": "document"} | k)
        for name, keywords in build_searches(documents).items()
        if keywords.keys() <= offered
    } | {"count by a field": lambda: call("list", {"count_by": "year"})}


async def time_calls(calls: Calls) -> Times:
    async def time_call(call: Callable[[], Any]) -> float:
        started, result = time.perf_counter(), call()
        if inspect.isawaitable(result):
            await result
        elif isinstance(result, AsyncIterator):
            [item async for item in result]
        elif isinstance(result, Iterator):
            list(result)
        return time.perf_counter() - started

    return {
        name: median([await time_call(call) for _ in range(REPEATS)])
        for name, call in calls.items()
    }


async def time_interfaces(
    documents: list[Document], queries: list[str], temporary_directory: Path
) -> dict[str, Times]:
    times = {"Command": time_commands(documents, queries, temporary_directory)}
    directory, file = temporary_directory / "index", temporary_directory / "corpus.csv"
    with Index.open(directory) as index:
        times["Python"] = await time_calls(build_library_calls(index, documents, queries, file))
    async with await AsyncIndex.open(directory) as async_index:
        times["asyncio"] = await time_calls(
            build_library_calls(async_index, documents, queries, file)
        )
    serve = [*PROGRAM, "serve", "--port", "0", "--index", directory]
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as server:
        try:
            connection = HTTPConnection(server.stderr.readline().split("//")[-1].strip())
            times["HTTP"] = await time_calls(build_http_calls(connection, documents))
        finally:
            server.terminate()
    arguments = [*PROGRAM[1:], "mcp", "--index", str(directory)]
    async with Client(StdioServerParameters(command=PROGRAM[0], args=arguments)) as client:
        times["MCP"] = await time_calls(build_mcp_calls(client, documents))
    return times


def main(directory: str) -> None:
    data = Dataset.load(Path(directory, "nfcorpus"))
    documents, queries = list(Files(data.corpus)), list(data.queries.values())[:100]
    sizes = []
    for size in (len(documents) // 10, len(documents)):
        with tempfile.TemporaryDirectory() as temporary_directory:
            sizes.append(
                asyncio.run(time_interfaces(documents[:size], queries, Path(temporary_directory)))
            )

    def format_cell(interface: str, feature: str) -> str:
        found = (times[interface][feature] for times in sizes if feature in times[interface])
        return " / ".join(
            f"{t:.1f}" if interface == "Command" else f"{t * 1e3:,.0f}" for t in found
        )

    features = dict.fromkeys(feature for times in sizes[0].values() for feature in times)
    rows = [
        [feature, *(format_cell(interface, feature) for interface in sizes[0])]
        for feature in features
    ]
    header = [f"{name}, {'s' if name == 'Command' else 'ms'}" for name in sizes[0]]
    publish_table("performance", "features", ["", *header], rows, describe_machine())


if __name__ == "__main__":
    main(*sys.argv[1:])
