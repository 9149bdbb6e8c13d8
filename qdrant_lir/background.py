"""Keep an index in step with some files on a thread, while a server answers from it."""

import logging
from threading import Event, Thread
from typing import Self

from pydantic import BaseModel

from qdrant_lir.concurrency.cancellation import CANCELLED
from qdrant_lir.errors import get_first_line
from qdrant_lir.index import Index
from qdrant_lir.ingest.report import Report
from qdrant_lir.readers.files import Files

log = logging.getLogger(__name__)

RETRY_SECONDS = 10


class IndexingStatus(BaseModel):
    """The work that remains. Results may be incomplete until it is done."""

    indexed: int = 0  # documents
    remaining: int | None = None  # an estimate, or None before the first file is read
    error: str | None = None


class BackgroundIndexer:
    def __init__(self, index: Index, files: Files) -> None:
        self.status: IndexingStatus | None = IndexingStatus()  # None while the index is in step
        self._index, self._files, self._stop = index, files, Event()
        self._thread = Thread(target=self._run_indexer, name="qdrant-lir indexer", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    def _run_indexer(self) -> None:
        CANCELLED.set(self._stop)
        while not self._stop.is_set():
            try:
                steps = self._index.watch(
                    self._files, stop=self._stop, progress=self._update_status
                )
                for _, report in steps:
                    self.status = None
                    for problem in report.problems:
                        log.warning("Error: %s", problem)
            except Exception as error:  # The server goes on answering from what is indexed.
                if not self._stop.is_set():
                    self.status = IndexingStatus(error=get_first_line(error))
                    log.warning("Indexing failed, and will be retried: %s.", self.status.error)
                    self._stop.wait(RETRY_SECONDS)

    def _update_status(self, files: Files, report: Report) -> None:
        remaining = max(report.pending, (files.estimate_count() or 0) - report.done)
        self.status = IndexingStatus(indexed=report.done, remaining=remaining)
