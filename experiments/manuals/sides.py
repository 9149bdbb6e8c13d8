"""Run one side of the comparison, in its own process so that it can be another version.

python sides.py INDEX MODEL INPUT... < questions.json > hits.json

An input is the directory of a manual, or one JSON file of LangChain's chunks.
"""

import json
import sys
from pathlib import Path

from qdrant_lir import Document, Files, Index

HIT_COUNT = 20  # enough short passages to fill 2,000 characters


def main(index_directory: str, model: str, *inputs: str) -> None:
    questions, is_chunked = json.load(sys.stdin), inputs[0].endswith(".json")
    # LangChain's chunks are indexed as they are, and the model truncates the long ones.
    with Index.open(index_directory, model=model, split=not is_chunked) as index:
        if is_chunked:
            chunks = enumerate(json.loads(Path(inputs[0]).read_text()))
            report = index.add(Document(f"{file}#{n}", text) for n, (file, text) in chunks)
        else:
            report = index.add(Files(*inputs))
        hits = [
            [(Path(hit.id).parent.name, hit.text) for hit in hits]
            for hits in index.search_many(questions, HIT_COUNT, by="passage")
        ]
        character_count = sum(len(document.text) for document in index.documents())
    json.dump({"hits": hits, "passage_length": character_count / report.passages}, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
