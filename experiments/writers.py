"""Two writers replace the same documents again and again, while a reader looks for a fault.

python -m experiments.writers URL [ROUNDS]
"""

import multiprocessing
import sys
import uuid
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from typing import Any

from qdrant_lir import Document, Index

IDS = ("a", "b")
# Short passages make a document of several passages cheap to encode.
SETTINGS: dict[str, Any] = {"preset": "fast", "passage_length": 16, "threads": 1}


def build_document(id: str, number: int) -> Document:
    """Build a document of one to four passages, each of which contains `number`."""
    text = f"The harbour log has {number} in it, as was written down. " * (1 + number % 4)
    return Document(id, text, "", {"number": number, "kind": "log"})


def write_versions(
    index: Index, writer: int, rounds: int, synchronize: Callable[[], object]
) -> None:
    for round in range(1, rounds + 1):
        synchronize()
        index.add(build_document(id, 2 * round + writer) for id in IDS)


def read_versions(index: Index, writers: list[Future[None]]) -> int:
    """Assert that no read has a missing, duplicate or mixed version. Return the read count."""
    readings, modes = 0, ("hybrid", "rerank", "bm25", "dense")
    while not all(writer.done() for writer in writers):
        mode, where = modes[readings % 4], "kind=log" if readings % 3 == 0 else None
        hits = index.search("harbour log", mode=mode, where=where, passages=3)
        assert sorted(hit.id for hit in hits) == list(IDS), hits
        for hit in hits:
            text = build_document(hit.id, hit.metadata["number"]).text
            assert all(text[p.start : p.end] == p.text for p in (hit, *hit.passages)), hit
        _assert_complete(index)
        readings += 1
    for writer in writers:
        writer.result()
    documents = _assert_complete(index)
    stored = sum(len(point.payload["text"]) for point in index.store.scroll_points())
    assert stored == sum(len(document.text) for document in documents), "passages were left over"
    return readings


def _assert_complete(index: Index) -> list[Document]:
    documents = sorted(index.documents(), key=lambda document: document.id)
    assert documents == [
        build_document(i, d.metadata["number"]) for i, d in zip(IDS, documents, strict=True)
    ]
    assert len(index) == len(IDS)
    return documents


def _write_in_a_process(location: dict[str, Any], writer: int, rounds: int, barrier: Any) -> None:
    with Index.open(**location, **SETTINGS) as index:
        write_versions(index, writer, rounds, lambda: barrier.wait(120))


def run_race(url: str, collection: str, rounds: int, **settings: Any) -> int:
    location, context = {"url": url, "collection": collection}, multiprocessing.get_context("spawn")
    with (
        Index.open(**location, **SETTINGS, **settings) as index,
        context.Manager() as manager,
        ProcessPoolExecutor(2, context) as pool,
    ):
        index.add(build_document(id, 0) for id in IDS)
        barrier = manager.Barrier(2)
        writers = [pool.submit(_write_in_a_process, location, n, rounds, barrier) for n in (0, 1)]
        return read_versions(index, writers)


if __name__ == "__main__":
    count = int(sys.argv[2]) if sys.argv[2:] else 1000
    read_count = run_race(sys.argv[1], f"writers-{uuid.uuid4().hex[:8]}", count)
    print(
        f"{count:,} rounds and {read_count:,} readings, with no miss, duplicate or mixed version."
    )
