"""One tenant's query time among many tenants, against an index of its documents alone.

python -m experiments.tenants DATA_DIRECTORY [URL]
"""

import sys
import tempfile
import uuid
from itertools import islice
from pathlib import Path
from statistics import median
from unittest.mock import patch

from experiments.replay import ReplayEncoder
from experiments.timing import time_queries
from qdrant_lir import Document, Files, Index
from qdrant_lir.evaluation.datasets import Dataset
from qdrant_lir.settings import Settings

TENANTS, DOCUMENTS = 1000, 10


def main(directory: str, url: str = "") -> None:
    data = Dataset.load(str(Path(directory, "scifact")), "test")
    documents = [Document(d.id, d.title) for d in islice(Files(data.corpus), 200)]
    queries = list(data.queries.values())[:100]
    encoder = ReplayEncoder(Settings.load(preset="fast"))
    with tempfile.TemporaryDirectory() as temporary_directory:
        locations = [
            {"url": url, "collection": uuid.uuid4().hex}
            if url
            else {"path": Path(temporary_directory, name)}
            for name in ("alone", "shared")
        ]
        with Index.open(**locations[0], preset="fast") as alone:
            alone.add(documents[:DOCUMENTS])
        with Index.open(**locations[1], preset="fast", encoder=encoder) as shared:
            with patch.object(
                shared.store, "optimize_segments"
            ):  # Once, at the end, gives the same index.
                for number in range(TENANTS):
                    start = number * DOCUMENTS % len(documents)
                    shared.tenant(f"t{number}").add(documents[start : start + DOCUMENTS])
            shared.store.optimize_segments()
        with Index.open(**locations[0]) as alone, Index.open(**locations[1]) as shared:
            sides = {"alone": alone, f"among {TENANTS:,}": shared.tenant(f"t{TENANTS // 2}")}
            rounds = [
                {
                    name: time_queries(index.search, queries)["query"]
                    for name, index in sides.items()
                }
                for _ in range(3)
            ]
    for name in sides:
        print(f"{name}: {median(times[name] for times in rounds) * 1e3:.2f} ms at p50")


if __name__ == "__main__":
    main(*sys.argv[1:])
