"""The protocol that every source of documents implements."""

from collections.abc import Callable, Iterator
from typing import Protocol, runtime_checkable

from qdrant_lir.records import Document


@runtime_checkable
class DocumentSource(Protocol):
    """A stream of documents that also reports what it skipped or failed to read."""

    @property
    def problems(self) -> list[str]: ...

    @property
    def skipped(self) -> dict[str, str]:
        """The reason for each skipped item, by path."""

    def read(self) -> Iterator[Document]:
        """Yield the valid documents. Failures are not raised, but added to `problems`."""

    def estimate_count(self) -> int | None:
        """Estimate the number of documents, for a progress bar."""

    @property
    def covers(self) -> Callable[[str], bool]:
        """Tests whether a stored document of a source is gone if `read` did not yield it."""


@runtime_checkable
class PartialSource(DocumentSource, Protocol):
    """A source that can be restricted to the parts that changed."""

    def read_other_records(self) -> Iterator[Document]:
        """Yield the records of the parts that `read` leaves out."""
