import json
import math
import random
import shutil
import socket
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from types import SimpleNamespace

import pytest
import pytrec_eval
from beir.retrieval.evaluation import EvaluateRetrieval

from qdrant_lir import Files
from qdrant_lir.errors import InputError
from qdrant_lir.evaluation import datasets
from qdrant_lir.evaluation.datasets import Dataset, read_qrels, read_run, write_run
from qdrant_lir.evaluation.metrics import compute_metrics, covers_evidence, remove_self_matches
from tests.conftest import NOTES, parse_json_lines, run_cli, write_jsonl

QUERIES = {
    "q1": "why does cutting onions make my eyes water",
    "tides": next(note.text for note in Files(NOTES) if note.id == "tides"),  # also a document
    "q3": "the of",
    "q4": "flat bicycle tyre",
    "unjudged": "of another split",
}


@pytest.fixture
def dataset_directory():
    write_jsonl("set/queries.jsonl", [{"_id": id, "text": text} for id, text in QUERIES.items()])
    shutil.copy(NOTES, "set/corpus.jsonl")
    Path("set/qrels").mkdir()
    rows = [
        "query-id\tcorpus-id\tscore",
        "q1\tonions\t2",
        "q1\tdry-eyes\t1",
        "tides\tseasons\t1",
        "q3\tbees\t1",
        "q4\tabsent\t1",
    ]
    Path("set/qrels/test.tsv").write_text("\r\n".join(rows))
    return "set"


def test_figures_agree_with_pytrec_eval_on_the_run_file(dataset_directory):
    arguments = ("evaluate", dataset_directory, "--index", "index", "--json", "--mode", "hybrid")
    hybrid, bm25 = parse_json_lines(
        run_cli(*arguments, "--mode", "bm25", "--run-file", "run.trec", "--diagnose")
    )
    qrels = read_qrels(Path("set/qrels/test.tsv"))
    for row in (hybrid, bm25):
        with Path(f"run-{row['mode']}.trec").open() as stream:
            run = pytrec_eval.parse_run(stream)
        scores = pytrec_eval.RelevanceEvaluator(qrels, {"ndcg_cut.10", "recall.100"}).evaluate(run)
        assert row["queries"] == 4
        assert "tides" not in run["tides"]
        for key, reference_key in (("ndcg@10", "ndcg_cut_10"), ("recall@100", "recall_100")):
            assert row[key] == pytest.approx(
                sum(s[reference_key] for s in scores.values()) / 4, abs=1e-4
            )
        assert row["ndcg@10_interval"][0] <= row["ndcg@10"] <= row["ndcg@10_interval"][1]
    assert (hybrid["baseline"], hybrid["candidate_recall"]) == ("dense", 0.75)
    (again,) = parse_json_lines(run_cli(*arguments, "--baseline", "run-bm25.trec"))
    assert again["difference"] == pytest.approx(hybrid["ndcg@10"] - bm25["ndcg@10"], abs=1e-4)
    assert (
        "of dense"
        in run_cli("evaluate", dataset_directory, "--index", "index", "--diagnose").stdout
    )


def test_a_self_match_is_removed_before_the_rank_cutoff():
    corpus = write_jsonl("corpus.jsonl", [{"_id": "q", "text": "Same  words."}])
    data = Dataset(corpus, {"q": "Same words."}, {"q": {"j": 1}})
    run = remove_self_matches({"q": ["q", *"abcdefghij"]}, data)
    metrics = compute_metrics({"q": {"j": 1}, "unanswered": {"a": 1}}, run)
    assert metrics.ndcg.tolist() == pytest.approx([1 / math.log2(11), 0], abs=1e-5)
    assert metrics.reciprocal_rank.tolist() == [0.1, 0]


@pytest.fixture
def numbered_dataset():
    """Queries and documents that are both numbered from 1. No query shares a word with its own."""
    for name, texts in (
        ("corpus", ["A lunar eclipse.", "A dripping tap."]),
        ("queries", ["moon", "faucet"]),
    ):
        write_jsonl(f"set/{name}.jsonl", [{"_id": n, "text": t} for n, t in enumerate(texts, 1)])
    Path("set/qrels").mkdir()
    Path("set/qrels/test.tsv").write_text("1\t1\t1\n2\t2\t1\n")
    return "evaluate", "set", "--index", "index", "--json"


def test_a_hit_that_only_shares_the_querys_id_counts(numbered_dataset):
    write_run({"1": ["1"], "2": ["2"]}, Path("perfect.trec"), "perfect")
    (row,) = parse_json_lines(run_cli(*numbered_dataset, "--baseline", "perfect.trec"))
    assert (row["ndcg@10"], row["difference"]) == (1, 0)


def test_a_mode_is_measured_as_named_unless_a_flag_beside_it_changes_it(numbered_dataset):
    Path("qdrant-lir.toml").write_text('stages = "bm25"')
    (named,) = parse_json_lines(run_cli(*numbered_dataset, "--mode", "dense"))
    (flagged,) = parse_json_lines(run_cli(*numbered_dataset, "--mode", "dense", "--stages", "bm25"))
    (from_file,) = parse_json_lines(run_cli(*numbered_dataset, "--baseline", "dense"))
    assert (named["ndcg@10"], flagged["ndcg@10"], from_file["difference"]) == (1, 0, -1)


def test_in_arguana_every_document_with_a_querys_id_is_that_query(shared_data):
    data = Dataset.load(shared_data / "arguana")
    with data.corpus.open() as lines:
        stored = {json.loads(line)["_id"] for line in lines}
    assert data.queries_in_corpus == stored & data.queries.keys()
    assert len(data.queries_in_corpus) == 1298


def test_an_index_of_another_corpus_is_not_written_to(dataset_directory):
    run_cli(
        "ingest", write_jsonl("mine.jsonl", [{"id": "onions", "text": "mine"}]), "--index", "mine"
    )
    assert (
        "another corpus"
        in run_cli("evaluate", dataset_directory, "--index", "mine", status=1).stderr
    )
    assert parse_json_lines(run_cli("info", "--index", "mine", "--json"))[0]["documents"] == 1


def test_a_zip_and_a_download_load_like_the_directory(dataset_directory, monkeypatch, tmp_path):
    monkeypatch.setenv("QDRANT_LIR_CACHE", "cache")
    shutil.make_archive("scifact", "zip", base_dir=dataset_directory)
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(datasets, "BEIR_URL", f"http://127.0.0.1:{server.server_port}/{{}}.zip")
        loaded = [Dataset.load(name) for name in (dataset_directory, "scifact.zip", "scifact")]
        with pytest.raises(InputError, match=r"cannot download .*fiqa.zip"):
            Dataset.load("fiqa")
        server.shutdown()
    assert all(
        (data.queries, data.digest) == (loaded[0].queries, loaded[0].digest) for data in loaded
    )


@pytest.mark.parametrize(
    "content",
    [
        "q\td\t1",
        "Title\n\nquery;doc;score\r\nq;d;1,0\r\n;;\r\n",
        "q 0 d 1",
        "Score,note,doc_id,qid\n1,,d,q",
        '"q","d","1"',
    ],
)
def test_common_qrels_layouts_are_read(content):
    Path("a.tsv").write_text(content, encoding="utf-16")
    assert read_qrels(Path("a.tsv")) == {"q": {"d": 1}}


def test_a_bad_first_judgement_is_not_parsed_as_a_header():
    Path("a.tsv").write_text("query-id\tcorpus-id\tscore\nq\td\tn/a\nq\te\t1")
    with pytest.raises(InputError, match="line 2"):
        read_qrels(Path("a.tsv"))


def test_a_pair_judged_twice_names_both_lines():
    Path("a.tsv").write_text("q\td\t1\nq\td\t2")
    with pytest.raises(InputError, match="line 2: Line 1"):
        read_qrels(Path("a.tsv"))


def test_a_run_file_keeps_ids_with_spaces():
    write_run(run := {"q 1": ["a/b c", "100%"]}, Path("run"), "name")
    assert read_run(Path("run")) == run


@pytest.mark.parametrize(
    ("name", "queries"), [("scifact", 300), ("nfcorpus", 323), ("arguana", 1406)]
)
def test_only_the_splits_queries_are_run(shared_data, name, queries):
    assert len(Dataset.load(shared_data / name).queries) == queries


def test_ndcg_and_recall_equal_beirs_on_random_runs():
    rng, ids = random.Random(0), list(map(str, range(150)))
    for _ in range(50):
        relevance = {id: rng.randint(-1, 3) for id in rng.sample(ids, rng.randint(1, 40))}
        ranking = rng.sample(ids, rng.randint(1, 150))
        scores = {"q": {id: float(-rank) for rank, id in enumerate(ranking)}}
        ndcg, _, recall, _ = EvaluateRetrieval.evaluate({"q": relevance}, scores, [10, 100])
        metrics = compute_metrics({"q": relevance}, {"q": ranking})
        assert metrics.ndcg[0] == pytest.approx(ndcg["NDCG@10"], abs=1e-5)
        assert metrics.recall[0] == pytest.approx(recall["Recall@100"], abs=1e-5)


def test_a_download_times_out(monkeypatch):
    monkeypatch.setenv("QDRANT_LIR_CACHE", "cache")
    monkeypatch.setattr(datasets, "DOWNLOAD_TIMEOUT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent_server:
        url = f"http://127.0.0.1:{silent_server.getsockname()[1]}/{{}}.zip"
        monkeypatch.setattr(datasets, "BEIR_URL", url)
        with pytest.raises(InputError, match=r"Network error.*timed out"):
            Dataset.load("scifact")


@pytest.mark.parametrize(
    ("hits", "spans", "expected"),
    [
        ([("a", 0, 5000)], [(1900, 2100)], True),
        ([("a", 0, 5000)], [(1901, 2101)], False),
        ([("other", 0, 1950), ("a", 100, 200)], [(100, 201)], False),
        ([("other", 0, 1950), ("a", 100, 200)], [(100, 200), (120, 180)], True),
        ([("a", 0, 40), ("a", 0, 40)], [(0, 100)], False),
        ([("a", 0, 30), ("a", 500, 30)], [(0, 50), (500, 550)], True),
    ],
)
def test_half_of_the_evidence_must_be_in_the_first_2000_characters(hits, spans, expected):
    hits = [SimpleNamespace(id=id, start=start, text="x" * length) for id, start, length in hits]
    assert covers_evidence(hits, {"a": 1, "other": 0}, spans) is expected


def test_queries_with_spans_add_the_answered_share(numbered_dataset):
    queries = [
        {"_id": 1, "text": "moon", "spans": [[2, 15]]},
        {"_id": 2, "text": "faucet", "spans": [[2, 100]]},
    ]
    write_jsonl("set/queries.jsonl", queries)
    (row,) = parse_json_lines(run_cli(*numbered_dataset))
    assert (row["ndcg@10"], row["answered@2000"]) == (1, 0.5)
    assert "50%" in run_cli(*numbered_dataset[:-1]).stdout
    write_jsonl("set/queries.jsonl", [queries[0], queries[1] | {"spans": [2, 100]}])
    with pytest.raises(InputError, match="line 2: spans must be"):
        Dataset.load("set")
