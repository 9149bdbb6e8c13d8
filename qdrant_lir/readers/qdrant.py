"""Read a user's own Qdrant collection as documents, without changing it."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from qdrant_client import QdrantClient

from qdrant_lir.errors import InputError
from qdrant_lir.readers.fields import Fields, join_text_fields
from qdrant_lir.readers.problems import RecordErrors, raise_problems
from qdrant_lir.records import Document, iter_leaves
from qdrant_lir.stores.remote.connection import call_with_retries, get_client_location
from qdrant_lir.stores.types import Payload

PAGE_SIZE = 256  # points


class QdrantPoints:
    """Each point's id becomes a document's id, and the rest of its payload the metadata."""

    def __init__(
        self,
        client: QdrantClient,
        name: str,
        text_field: str | Sequence[str] | None = None,
        title_field: str | None = None,
    ) -> None:
        self._client, self._name, self._server = client, name, get_client_location(client)
        self._fields = Fields(text=text_field, title=title_field)
        if not call_with_retries(lambda: client.collection_exists(name), self._server):
            raise InputError(f'There is no collection "{name}" at {self._server}. Check the name.')
        info = call_with_retries(lambda: client.get_collection(name), self._server)
        self._count = info.points_count or 0  # Strict mode can forbid an exact count.
        strict = info.config.strict_mode_config
        max_limit = strict.max_query_limit if strict and strict.enabled else None
        self._page_size = min(PAGE_SIZE, max_limit or PAGE_SIZE)
        self._source = f"collection {name}"
        self.problems: list[str] = []
        self.skipped: dict[str, str] = {}

    def __iter__(self) -> Iterator[Document]:
        """Yield the valid documents, and then raise InputError if any point failed."""
        yield from self.read()
        raise_problems(self.problems)

    def read(self) -> Iterator[Document]:
        """Yield the valid documents. Failures are not raised, but added to `problems`."""
        self.problems.clear()
        errors, offset = RecordErrors(self._source), None
        while True:
            scroll_page = partial(
                self._client.scroll, self._name, limit=self._page_size, offset=offset
            )
            points, offset = call_with_retries(scroll_page, self._server)
            for point in points:
                location = f"{self._source} point {point.id}"
                try:
                    yield self._convert_point(str(point.id), dict(point.payload or {}), location)
                except InputError as error:
                    errors.add_error(f"point {point.id}", error)
            self.problems[:] = errors.format_messages()
            if offset is None:
                return

    def estimate_count(self) -> int:
        return self._count

    def covers(self, source: str) -> bool:
        return source == self._source and not self.problems

    def _convert_point(self, id: str, payload: Payload, location: str) -> Document:
        fields = {
            name: value for name, value in iter_leaves(payload) if isinstance(value, str)
        } | payload
        if (text := self._fields.find_field("text", fields)) is None:
            raise self._fields.build_missing_error("text", fields)
        title = self._fields.find_field("title", fields)
        text_fields = self._fields.find_text_fields(fields)
        full_text: Any = (
            join_text_fields(fields, text_fields) if len(text_fields) > 1 else fields[text]
        )
        payload.pop(text, None)
        return Document(
            id,
            full_text,
            fields.get(title or "", ""),
            payload,
            source=self._source,
            location=location,
        )
