"""Read a file of queries: records such as BEIR's, or one query a line."""

import sys
from pathlib import Path

from qdrant_lir.errors import InputError
from qdrant_lir.filesystem.decoding import read_text
from qdrant_lir.readers import tables
from qdrant_lir.readers.files import STDIN, Files, detect_format
from qdrant_lir.records import Document


class QueryFile(Files):
    _reads_documents = False  # An answer beside a question is not part of the query.


def read_queries(path: Path) -> dict[str, str]:
    """Return query texts by id. The id of a plain line is its line number."""
    if detect_format(path) not in tables.READERS:
        text = sys.stdin.read() if path == STDIN else read_text(path)
        return {str(n): line.strip() for n, line in enumerate(text.split("\n"), 1) if line.strip()}
    queries: dict[str, Document] = {}
    for query in QueryFile(path):
        if not query.text.strip():
            raise InputError(f"{query.location}: The query is empty. Give it text, or drop it.")
        if (first := queries.setdefault(query.id, query)).text != query.text:
            raise InputError(
                f'{query.location}: The id "{query.id}" has other text at {first.location}. '
                "Give each its own id."
            )
    return {id: query.text for id, query in queries.items()}
