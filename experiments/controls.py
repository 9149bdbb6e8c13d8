"""Query p50 with each search control, at 50,000 passages.

python -m experiments.controls DATA_DIRECTORY

The corpus is synthetic: SciFact's abstracts repeated, with a few hundred real embeddings replayed
with noise. Queries are real, and are encoded. The index is kept in the cache.
"""

import sys
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any

from experiments import MINILM
from experiments.report import describe_machine, publish_table
from experiments.scale import NoisyEncoder
from experiments.timing import measure_seconds
from qdrant_lir import Document, Files, Index
from qdrant_lir.evaluation.datasets import Dataset
from qdrant_lir.filesystem.cache import get_cache_directory

PASSAGE_COUNT, EMBEDDING_COUNT, QUERY_COUNT, PASSAGE_CHARACTERS = 50_000, 250, 15, 600
SETTINGS = {"model": MINILM, "split": False, "pool_factor": 1, "token_layer": 6}
# By label, a suffix of the query and the search options.
CONTROLS: dict[str, tuple[str, dict[str, Any]]] = {
    "None": ("", {}),
    "`--contains cells`": ("", {"contains": "cells"}),
    '`--contains "stem cells"`': ("", {"contains": "stem cells"}),
    '`--contains "of the"`': ("", {"contains": "of the"}),
    '`--not-contains "stem cells"`': ("", {"not_contains": "stem cells"}),
    'The quoted phrase `"stem cells"`': (' "stem cells"', {}),
    "`--recency year`": ("", {"recency": "year"}),
    "`--boost shelf=7`": ("", {"boost": "shelf=7"}),
    "`--diversity 0.5`": ("", {"diversity": 0.5}),
    '`--path "**/*.md"`': ("", {"path": "**/*.md"}),
    '`--path "**/note-7*"`': ("", {"path": "**/note-7*"}),
}


def build_document(number: int, texts: list[str]) -> Document:
    return Document(
        str(number),
        f"{number} {texts[number % len(texts)]}",
        metadata={"shelf": number % 100, "year": 2000 + number % 27},
        source=f"notes/{number % 50}/note-{number // 10}.{('md', 'txt')[number % 2]}",
    )


def main(data_directory: str) -> None:
    data = Dataset.load(Path(data_directory, "scifact"))
    texts = [document.text[:PASSAGE_CHARACTERS] for document in Files(data.corpus)]
    queries = list(islice(data.queries.values(), QUERY_COUNT))
    encoder = NoisyEncoder(texts[:EMBEDDING_COUNT])
    times: dict[str, list[float]] = {label: [] for label in CONTROLS}
    with Index.open(get_cache_directory("controls"), encoder=encoder, **SETTINGS) as index:
        if len(index) != PASSAGE_COUNT:
            index.add(build_document(number, texts) for number in range(PASSAGE_COUNT))
        for query in queries:
            for label, (suffix, options) in CONTROLS.items():
                seconds = measure_seconds(lambda q=query + suffix, o=options: index.search(q, **o))
                times[label].append(seconds)
    baseline = median(times["None"])
    rows = [
        [label, f"{median(seconds) * 1e3:.1f} ({median(seconds) / baseline:.1f}x)"]
        for label, seconds in times.items()
    ]
    publish_table("refining", "controls", ["Control", "Query p50, ms"], rows, describe_machine())


if __name__ == "__main__":
    main(*sys.argv[1:])
