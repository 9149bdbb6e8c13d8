"""A read-only MCP server over an `Index`. Every result is bounded, and locates its text."""

import inspect
import json
from collections.abc import Iterable
from itertools import islice
from typing import Annotated, Any, NotRequired, TypedDict

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, TextContent, ToolAnnotations
from pydantic import Field

from qdrant_lir.background import BackgroundIndexer, IndexingStatus
from qdrant_lir.errors import LirError, UsageError, format_suggestion
from qdrant_lir.index import Index
from qdrant_lir.records import Hit
from qdrant_lir.search.relevance import describe_empty_result
from qdrant_lir.settings.search import OPERATOR_OPTIONS, select_options
from qdrant_lir.version import VERSION

# Characters that are sent. A result goes out twice: as structured content, and as escaped text.
MAX_RESULT_SIZE, ENVELOPE_SIZE = 40_000, 1_500
MAX_TEXT_SIZE, MAX_METADATA_SIZE, MAX_TITLE_LENGTH = 24_000, 2_000, 300
MAX_CONTEXT, DEFAULT_LINE_COUNT = 5, 100
ANSWER_RELEVANCE = 0.5
SEARCH_OPTIONS = select_options(exclude=[*OPERATOR_OPTIONS, "like", "passages", "explain"])
SEARCH_DEFAULTS = {"limit": 5, "by": "passage"}
READ_ONLY = ToolAnnotations(read_only_hint=True, idempotent_hint=True, open_world_hint=False)

Item = dict[str, Any]
Context = Annotated[int, Field(ge=0, le=MAX_CONTEXT, description="Passages to add on each side.")]


class DocumentResult(TypedDict):
    id: str
    title: NotRequired[str]
    source: NotRequired[str]
    passages: NotRequired[int]
    metadata: NotRequired[dict[str, Any]]


class PassageResult(DocumentResult, total=False):
    url: str
    section: list[str]
    page: int
    line: int
    start: int
    end: int
    text: str
    score: float
    relevance: float
    note: str


class CountResult(TypedDict):
    value: str
    count: int


class SearchResult(TypedDict):
    hits: list[PassageResult]
    note: NotRequired[str]
    indexing: NotRequired[IndexingStatus]


class ListResult(TypedDict):
    documents: NotRequired[list[DocumentResult]]
    counts: NotRequired[list[CountResult]]
    total: int
    note: NotRequired[str]
    indexing: NotRequired[IndexingStatus]


class StrictServer(MCPServer[Any]):
    """Rejects an unknown argument, which the library would drop, and reports a `LirError`."""

    async def call_tool(self, name: str, arguments: dict[str, Any], context: Any = None) -> Any:
        for tool in await self.list_tools():
            known = tool.input_schema["properties"]
            if tool.name == name and (unknown := arguments.keys() - known.keys()):
                hint = format_suggestion(min(unknown), known) or f" It takes: {', '.join(known)}."
                raise ToolError(f'"{name}" has no argument "{min(unknown)[:80]}".{hint}')
        try:
            return await super().call_tool(name, arguments, context)
        except ToolError as error:
            if isinstance(error.__cause__, LirError):
                raise ToolError(str(error.__cause__)[:1000]) from None
            raise


def create_server(
    index: Index, indexer: BackgroundIndexer | None = None, min_relevance: float | None = None
) -> MCPServer[Any]:
    """Create the MCP server. `min_relevance` is the default of `index`, for empty-result notes."""
    server = StrictServer("qdrant-lir", version=VERSION, log_level="WARNING")
    server.middleware[:] = [m for m in server.middleware if "Telemetry" not in type(m).__name__]

    def describe_indexing() -> Item:
        status = indexer and indexer.status
        return {"indexing": status.model_dump()} if status else {}

    def search(
        query: Annotated[str, Field(description="A question, keywords or an exact code.")],
        **options: Any,
    ) -> Annotated[CallToolResult, SearchResult]:
        """Find the passages that best answer a query. `read` gives more of the text around one."""
        if (context := options["context"] or 0) > MAX_CONTEXT:
            raise UsageError(f"context = {context} is past the limit of {MAX_CONTEXT}.")
        result, hits = describe_indexing(), index.search(query, **options)
        if not hits:
            threshold = options["min_relevance"]
            result["note"] = describe_empty_result(
                min_relevance if threshold is None else threshold
            )
        elif all(hit.relevance < ANSWER_RELEVANCE for hit in hits):
            result["note"] = (
                f"No hit has a relevance of {ANSWER_RELEVANCE}, so none may be an answer."
            )
        items = (_format_passage(h) | {"score": h.score, "relevance": h.relevance} for h in hits)
        return _build_result(result | _fill_page("hits", items, options["offset"]))

    search.__signature__ = _add_search_options(inspect.signature(search))  # type: ignore[attr-defined]
    server.add_tool(search, title="Search documents", annotations=READ_ONLY)

    @server.tool(title="Read a document", annotations=READ_ONLY)
    def read(
        id: Annotated[str, Field(description="A document's id, from `search` or `list`.")],
        start: Annotated[
            int | None, Field(ge=0, description="A hit's start, or its end to go on.")
        ] = None,
        context: Context | None = None,
        line: Annotated[
            int | None, Field(ge=1, description="Instead of start: the first line.")
        ] = None,
        end_line: Annotated[
            int | None, Field(ge=1, description="The last line, inclusive.")
        ] = None,
    ) -> Annotated[CallToolResult, PassageResult]:
        """Read a range of lines, or the passage at a character offset with those around it."""
        if line is None and end_line is None:
            hit = index.passage(id, start or 0, context=1 if context is None else context)
        elif start is None and context is None:
            line = line or 1
            hit = index.read_lines(id, line, end_line or line + DEFAULT_LINE_COUNT - 1)
        else:
            raise UsageError("Give either line and end_line, or start and context.")
        return _build_result(_format_passage(hit))

    @server.tool("list", title="List documents", annotations=READ_ONLY)
    def list_documents(
        limit: Annotated[int, Field(ge=1, le=2**53)] = 50,
        offset: Annotated[int, Field(ge=0, le=2**53, description="How many to skip first.")] = 0,
        where: Annotated[Any, SEARCH_OPTIONS["where"]] = None,
        path: Annotated[list[str] | None, SEARCH_OPTIONS["path"]] = None,
        count_by: Annotated[str | None, Field(description="Count this field's values.")] = None,
    ) -> Annotated[CallToolResult, ListResult]:
        """List the documents in the index, or count them by a field. `total` counts all rows."""
        result = describe_indexing()
        rows: Iterable[Item]
        if count_by is None:
            name, total = "documents", index.count(where=where, path=path)
            rows = (_limit_fields(vars(listing)) for listing in index.list(where=where, path=path))
        else:
            counts = index.count_by(count_by, where=where, path=path)
            name, total = "counts", len(counts)
            rows = ({"value": _shorten_text(str(value)), "count": count} for value, count in counts)
        if offset + limit < total:
            result["note"] = _describe_truncation(offset + limit)
        page = _fill_page(name, islice(rows, offset, offset + limit), offset)
        return _build_result(result | {"total": total} | page)

    return server


def _add_search_options(signature: inspect.Signature) -> inspect.Signature:
    """Add the search options to `signature`. None selects the index's setting."""
    options = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=SEARCH_DEFAULTS.get(name),
            annotation=Annotated[
                Annotated[field.annotation, *field.metadata, None] | None,
                Field(description=field.description),
            ],
        )
        for name, field in SEARCH_OPTIONS.items()
    ]
    return signature.replace(parameters=[signature.parameters["query"], *options])


def _format_passage(hit: Hit) -> Item:
    names = ("id", "title", "source", "url", "section", "page", "line", "start", "metadata")
    item = {name: getattr(hit, name) for name in names} | {"end": hit.end, "text": hit.text}
    if (size := _measure_sent_size(hit.text)) > MAX_TEXT_SIZE:
        length = len(hit.text) * MAX_TEXT_SIZE // size
        while _measure_sent_size(hit.text[:length]) > MAX_TEXT_SIZE:
            length = length * 9 // 10
        end = hit.end - (len(hit.text) - length)
        item |= {"end": end, "text": hit.text[:length]}
        item["note"] = f"The text is truncated. Read on from start = {end}."
    return _limit_fields(item)


def _limit_fields(item: Item) -> Item:
    """Keep the metadata that fits, shorten the title, and omit empty fields."""
    metadata, budget = {}, MAX_METADATA_SIZE
    for name, value in item["metadata"].items():
        if (size := _measure_sent_size({name: value})) <= budget:
            metadata[name], budget = value, budget - size
    item = item | {"title": _shorten_text(item["title"]), "metadata": metadata}
    return {name: value for name, value in item.items() if value or value == 0}


def _shorten_text(text: str) -> str:
    return text if len(text) <= MAX_TITLE_LENGTH else f"{text[:MAX_TITLE_LENGTH]}…"


def _fill_page(name: str, items: Iterable[Item], offset: int | None) -> Item:
    page, budget = list[Item](), MAX_RESULT_SIZE - ENVELOPE_SIZE
    for item in items:
        if (budget := budget - _measure_sent_size(item)) < 0 and page:
            return {name: page, "note": _describe_truncation((offset or 0) + len(page))}
        page.append(item)
    return {name: page}


def _describe_truncation(next_offset: int) -> str:
    return f"This result is full, and there is more. Go on with offset = {next_offset}."


def _build_result(result: Item) -> CallToolResult:
    content = TextContent(type="text", text=_serialize_result(result))
    return CallToolResult(content=[content], structured_content=result)


def _measure_sent_size(value: object) -> int:
    text = _serialize_result(value)
    return len(text) + len(_serialize_result(text))


def _serialize_result(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
