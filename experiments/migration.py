"""Migrate indexes that version 0.1.0 wrote, kill the migration at random, and compare answers.

python -m experiments.migration [KILLS] [URL]
"""

import inspect
import json
import random
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path
from typing import Any

from experiments.kills import WORDS
from experiments.released import run_released
from qdrant_lir import Index

Location = dict[str, str]  # keywords of `Index.open`

# The trailing arguments are the ids that get an incomplete version.
WRITE = """
import json, sys
from qdrant_lir import Document, Index
with Index.open(precision="float32", **json.loads(sys.argv[1])) as index:
    index.add(Document(**record) for record in json.load(open(sys.argv[2])))
    index.add_stage("centroid")
    for id in sys.argv[3:]:
        try:
            index.ingest([Document(id, "zebra " * 20_000)], progress=lambda _: 1 / 0)
        except ZeroDivisionError:
            pass
"""


def collect_results(index):
    """Return search results and documents. Both releases run this, so it is self-contained."""

    def search_hits(query, mode, where):
        # Every passage is a candidate, since the engine breaks a tie at the depth by storage order.
        return [
            [h.id, h.text, h.metadata, h.score]
            for h in index.search(query, 5, mode=mode, where=where, depth=500)
        ]

    queries = ("a violin in the harbour", "fog over the senate orchard")
    return {
        "hits": {
            mode: [
                search_hits(query, mode, where)
                for query in queries
                for where in (None, "year>=2010")
            ]
            for mode in ("hybrid", "rerank", "dense", "bm25", "centroid")
        },
        "documents": sorted([d.id, d.title, d.text, d.metadata] for d in index.documents()),
    }


MIGRATE = """
import json, sys
from qdrant_lir import Index
with Index.open(**json.loads(sys.argv[1])) as index:
    print("ready", flush=True)
    index.upgrade()
"""


def write_format_1(location: Location, documents: int, unfinished: tuple[str, ...] = ()) -> None:
    rng = random.Random(0)
    records = [
        {
            "id": str(number),
            "text": " ".join(rng.choices(WORDS, k=700 if number % 8 == 0 else 30)),
            "metadata": {"year": 2000 + number % 20, "html": "<p>" * 1000 * (number % 16 == 0)},
        }
        for number in range(documents)
    ]
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump(records, file)
        file.flush()
        run_released("-c", WRITE, json.dumps(location), file.name, *unfinished)


def read_released_results(location: Location) -> dict[str, Any]:
    opened = f"import json, qdrant_lir\nindex = qdrant_lir.Index.open(**{location!r})"
    program = (
        f"{opened}\n{inspect.getsource(collect_results)}\nprint(json.dumps(collect_results(index)))"
    )
    return json.loads(run_released("-c", program))


def read_results(location: Location) -> dict[str, Any]:
    with Index.open(create=False, **location) as index:
        return collect_results(index)


def assert_same_results(
    found: dict[str, Any], expected: dict[str, Any], fused: bool = True
) -> None:
    """Assert equal results, optionally except for `hybrid`, whose fusion differs by release."""
    assert found["documents"] == expected["documents"]
    for mode in found["hits"].keys() - (set() if fused else {"hybrid"}):
        for ours, theirs in zip(found["hits"][mode], expected["hits"][mode], strict=True):
            assert [hit[:-1] for hit in ours] == [hit[:-1] for hit in theirs]
            assert all(abs(a[-1] - b[-1]) < 1e-3 for a, b in zip(ours, theirs, strict=True))


def run_kill_test(location: Location, documents: int, rng: random.Random, max_delay: float) -> int:
    """Kill the migration repeatedly until it completes, and return the kill count."""
    write_format_1(location, documents)
    expected, kills = read_results(location), 0
    assert_same_results(expected, read_released_results(location), fused=False)
    while True:
        arguments = [sys.executable, "-c", MIGRATE, json.dumps(location)]
        with subprocess.Popen(arguments, stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            time.sleep(rng.uniform(0, max_delay) * 1.3**kills)
            process.kill()
        found = read_results(location)
        assert found["documents"] == expected["documents"]
        with Index.open(**location) as index:
            if index.manifest.format == 2 and not index.manifest.migrating:
                assert index.check().is_sound
                break
        kills += 1
    assert_same_results(read_results(location), expected)
    return kills


def main(kill_count: str = "20", url: str = "") -> None:
    kills, indexes, rng = 0, 0, random.Random(0)
    while kills < int(kill_count):
        with tempfile.TemporaryDirectory() as temporary_directory:
            location = {"path": str(Path(temporary_directory, "index"))}
            if url:
                location = {"url": url, "collection": f"migration-{uuid.uuid4().hex[:8]}"}
            kills += run_kill_test(location, 400, rng, max_delay=2.0 if url else 0.15)
        indexes += 1
    print(f"{kills} kills in {indexes} migrations. Nothing was lost, and the answers are the same.")


if __name__ == "__main__":
    main(*sys.argv[1:])
