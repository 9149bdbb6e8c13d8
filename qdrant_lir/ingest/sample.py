"""Validate the first documents of a new index, before any is encoded."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from qdrant_lir.encoding.scripts import compute_readable_share
from qdrant_lir.errors import InputError, NoDocumentsError
from qdrant_lir.readers.protocol import DocumentSource
from qdrant_lir.records import Document

SAMPLE_DOCUMENTS, SAMPLE_CHARACTERS = 1000, 2_000_000


class Sample:
    """The first documents of a stream, which can still be iterated once from its start."""

    def __init__(self, documents: Iterable[Document]) -> None:
        self._rest = iter(documents)
        self.documents: list[Document] = []
        character_count = 0
        for document in self._rest:
            self.documents.append(document)
            character_count += len(document.text) if isinstance(document, Document) else 0
            if len(self.documents) == SAMPLE_DOCUMENTS or character_count >= SAMPLE_CHARACTERS:
                break

    def __iter__(self) -> Iterator[Document]:
        return chain(self.documents, self._rest)

    def check_script(self) -> None:
        """Raise InputError if the default model would read most of the text as unknown tokens."""
        texts = [document.text for document in self.documents if isinstance(document, Document)]
        if (
            compute_readable_share(
                " ".join(text[: 100_000 // len(texts)] for text in texts), ["LATIN"]
            )
            < 0.5
        ):
            raise InputError(
                "This text is mostly in a script that the default model cannot read. "
                "Make the index with --preset multilingual, or name a model with --model."
            )


class SampledSource:
    """A source whose first documents have been read already. Standard input cannot be reread."""

    def __init__(self, source: DocumentSource) -> None:
        self.sample, self._source = Sample(source.read()), source

    @property
    def problems(self) -> list[str]:
        return self._source.problems

    @property
    def skipped(self) -> dict[str, str]:
        return self._source.skipped

    @property
    def covers(self) -> Callable[[str], bool]:
        return self._source.covers

    def read(self) -> Iterator[Document]:
        return iter(self.sample)

    def estimate_count(self) -> int | None:
        return self._source.estimate_count()


def validate_new_source(source: DocumentSource, *, check_script: bool) -> DocumentSource:
    """Return an equivalent source. Raise if it has no documents, or the wrong script."""
    sampled = SampledSource(source)
    if not sampled.sample.documents:
        raise NoDocumentsError(
            "These paths hold no documents, so no index was made. Check them and --exclude."
        )
    if check_script:
        sampled.sample.check_script()
    return sampled
