"""NDCG@10 of each mode on a fixed slice of NFCorpus dev, so that any change of ranking shows."""

import json

import pytest
import pytrec_eval

from qdrant_lir import Document, Index

QUERY_COUNT = 60
DOCUMENT_COUNTS = {"fast": 200, "default": 80}  # by preset
MODES = ("hybrid", "rerank", "dense", "bm25", "tokens", "centroid")
# By preset, for each of MODES. The model runs at float32, where CPUs agree with each other.
PINNED = {
    "fast": [0.3811, 0.3598, 0.3225, 0.2315, 0.3222, 0.3222],
    "default": [0.4860, 0.3260, 0.4360, 0.0993, 0.2914, 0.2914],
}


def read_records(file):
    return {record["_id"]: record for record in map(json.loads, file.read_text().splitlines())}


@pytest.mark.parametrize("preset", PINNED)
def test_each_mode_ranks_as_pinned(shared_data, preset):
    directory = shared_data / "nfcorpus"
    records = sorted(read_records(directory / "corpus.jsonl").items())
    corpus = dict(records[: DOCUMENT_COUNTS[preset]])
    judged = {}
    for line in (directory / "qrels" / "dev.tsv").read_text().splitlines()[1:]:
        query, document, score = line.split()
        if document in corpus:
            judged.setdefault(query, {})[document] = int(score)
    judged = dict(sorted(judged.items())[:QUERY_COUNT])
    queries = read_records(directory / "queries.jsonl")
    evaluator = pytrec_eval.RelevanceEvaluator(judged, {"ndcg_cut.10"})

    def measure_ndcg(index, mode):
        found = index.search_many([queries[id]["text"] for id in judged], mode=mode)
        run = {id: {h.id: -h.rank for h in hits} for id, hits in zip(judged, found, strict=True)}
        return sum(row["ndcg_cut_10"] for row in evaluator.evaluate(run).values()) / len(judged)

    with Index.open(preset=preset, precision="float32") as index:
        index.add(Document(id, record["text"], record["title"]) for id, record in corpus.items())
        index.add_stage("centroid")
        measured = [measure_ndcg(index, mode) for mode in MODES]
    assert measured == pytest.approx(PINNED[preset], abs=0.002)
