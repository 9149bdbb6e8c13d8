"""Kill an ingest at random moments, and check after each kill that nothing was lost.

python -m experiments.kills [KILLS]
"""

import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from qdrant_lir import Document, Index
from qdrant_lir.errors import NoIndexError

DOCUMENTS, BATCH = 160, 40
WORDS = ["harbour", "ledger", "violin", "glacier", "orchard", "turbine", "senate", "kiln", "fog."]


def build_document(number: int, generation: int) -> Document:
    """Build a document that differs in each `generation`. One in eight has several passages."""
    rng = random.Random(f"{number} {generation}")
    length = 600 if rng.random() < 1 / 8 else 12
    return Document(
        str(number), " ".join(rng.choices(WORDS, k=length)), "", {"generation": generation}
    )


def write_forever(directory: str, generation: int) -> None:
    """Add batches until killed, and print each one that `add` has acknowledged."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits SIG_IGN.
    print("ready", flush=True)
    with Index.open(directory) as index:
        while True:
            for start in range(0, DOCUMENTS, BATCH):
                index.add(
                    build_document(number, generation) for number in range(start, start + BATCH)
                )
                print(start, generation, flush=True)
            generation += 1


def run_kill_test(directory: Path, kills: int, rng: random.Random) -> int:
    """Kill a writer `kills` times and assert no loss. Return the acknowledged batch count."""
    acknowledged: dict[int, int] = {}
    generation = batches = 0
    for kill in range(kills):
        call = f"write_forever({str(directory / 'index')!r}, {generation})"
        program = f"from experiments.kills import write_forever; {call}"
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(
            [sys.executable, "-c", program], cwd=Path(__file__).parents[1], **pipes
        ) as writer:
            lines = [
                writer.stdout.readline() for _ in range(1 + kill % 2)
            ]  # Odd kills await a batch.
            time.sleep(rng.uniform(0, 1.5))
            assert writer.poll() is None, "the writer died by itself"
            writer.send_signal(signal.SIGINT if kill % 5 == 3 else signal.SIGKILL)
            for line in [*lines[1:], *writer.stdout]:
                start, generation = map(int, line.split())
                acknowledged |= dict.fromkeys(range(start, start + BATCH), generation)
                batches += 1
        generation += 2
        try:
            index = Index.open(directory / "index", create=False)
        except NoIndexError:
            assert not acknowledged
            continue
        with index:
            stored = {int(document.id): document for document in index.documents()}
            for number, written in acknowledged.items():
                found = stored[number].metadata["generation"]
                assert found >= written
                assert stored[number] == build_document(number, found)
            if kill % 4 == 3:
                _complete_ingest(index, generation - 2)
                acknowledged = dict.fromkeys(range(DOCUMENTS), generation - 2)
    return batches


def _complete_ingest(index: Index, generation: int) -> None:
    """Rerun the ingest, and assert that it leaves exactly its documents and their vectors."""
    expected = [build_document(number, generation) for number in range(DOCUMENTS)]
    index.add(expected)
    assert sorted(index.documents(), key=lambda document: int(document.id)) == expected
    assert sum(len(p.payload["text"]) for p in index.store.scroll_points()) == sum(
        len(d.text) for d in expected
    )
    short = [document for document in expected if len(document.text) < 200]
    for document, (hit,) in zip(
        short, index.search_many([d.text for d in short], 1, mode="rerank"), strict=True
    ):
        assert (hit.id, round(hit.score, 3)) == (document.id, 1)


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 100
    with tempfile.TemporaryDirectory() as temporary_directory:
        done = run_kill_test(Path(temporary_directory), count, random.Random(0))
    print(f"{count} kills, {done} acknowledged batches, nothing lost.")
