"""`qdrant-lir search`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from qdrant_lir.cli.options import (
    CONNECTION,
    MODE,
    RANKING,
    REQUEST,
    RUNTIME,
    TENANT,
    Json,
    add_settings_flags,
)
from qdrant_lir.cli.terminal import print_json, print_message
from qdrant_lir.concurrency.streams import iter_batches
from qdrant_lir.errors import UsageError
from qdrant_lir.settings import Settings

if TYPE_CHECKING:
    from qdrant_lir.records import Hit


@add_settings_flags(MODE, RANKING, CONNECTION, TENANT, RUNTIME, request=REQUEST)
def search(
    settings: Settings,
    query: Annotated[str | None, Argument(help="What to look for.")] = None,
    queries: Annotated[
        Path | None, Option(help="A BEIR queries.jsonl, or one query a line.")
    ] = None,
    json: Json = False,
    **options: Any,
) -> None:
    """Find the best documents for a query.

    \b
      qdrant-lir search "why do onions make you cry" --explain
      qdrant-lir search "rotate a key" --path docs/ --by passage --context 1
      qdrant-lir search "annual leave" --recency file.modified --diversity 0.5
      qdrant-lir search --queries queries.jsonl --where "year>=2020" --json
    """
    from qdrant_lir.index import Index
    from qdrant_lir.search.relevance import describe_empty_result

    if [query, queries, options["like"]].count(None) != 2:
        raise UsageError("Give either a query, a file of them with --queries, or --like.")
    if query is not None and not query.strip():
        raise UsageError("The query is empty. Give some words to search for.")
    has_context = bool(options["context"])
    if queries is None:
        with Index.from_settings(settings, create=False) as index:
            hits = index.search(query, **options)
        _print_results(hits, json=json, whole=has_context)
        if not hits:
            print_message(describe_empty_result(settings.min_relevance))
        return
    from qdrant_lir.readers.queries import read_queries

    texts = read_queries(queries)
    with Index.from_settings(settings, create=False) as index:
        for ids in iter_batches(texts, 128):
            found = index.search_many([texts[id] for id in ids], **options)
            for id, hits in zip(ids, found, strict=True):
                _print_results(hits, (id, texts[id]), json=json, whole=has_context)


def _print_results(
    hits: list[Hit], query: tuple[str, str] | None = None, *, json: bool, whole: bool
) -> None:
    """Print `hits`. `query` is the id and the text of a query from --queries."""
    if json:
        for hit in hits:
            print_json(({"query_id": query[0]} if query else {}) | hit.as_dict())
    else:
        from qdrant_lir.cli.hits import print_hits

        print_hits(hits, query and ": ".join(query), whole=whole)
