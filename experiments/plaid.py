"""The product beside fast-plaid, in one run, on the same ColBERT embeddings and cores.

python -m experiments.plaid DATA_DIRECTORY PEERS_PYTHON [build] [query]

PEERS_PYTHON is the interpreter of an environment with experiments/peers.txt installed.
"""

import sys
from itertools import islice
from pathlib import Path
from statistics import median

from experiments.peers import (
    measure_quality,
    prepare_colbert_input,
    run_fast_plaid,
    run_job,
    select_fastest,
)
from experiments.report import describe_machine, format_figure, publish_table
from experiments.timing import Result
from qdrant_lir.evaluation.datasets import Dataset

QUERIES, ROUNDS = 100, 3
Row = list[str]
MIB = (2**-20, "MiB")
UNITS = {"query": (1e3, "ms"), "disk": MIB, "memory": MIB}


def build_comparison_row(
    label: str, peer: str, key: str, ours: list[Result], theirs: list[Result]
) -> Row:
    """Return a row of medians and the ratio's range. A single peer round is reused for each."""
    pairs = zip(ours, theirs * len(ours), strict=False)
    ratios = [their[key] / our[key] for our, their in pairs]
    scale, unit = UNITS.get(key, (1, "s"))
    values = (f"{median(r[key] for r in side) * scale:,.1f} {unit}" for side in (ours, theirs))
    spread = f" ({min(ratios):.1f} to {max(ratios):.1f})" if len(ours) > 1 and unit != "MiB" else ""
    return [label, peer, *values, f"**{median(ratios):.1f}x**{spread}"]


def format_ndcg_note(data: Dataset, ours: Result, theirs: Result) -> str:
    scores = (format_figure(measure_quality(data, result)) for result in (ours, theirs))
    return "NDCG@10 is {}, and the peer's {}.".format(*scores)


def measure_build(data: Dataset, peers: str) -> tuple[list[Row], str]:
    work = prepare_colbert_input(data)
    ours = [run_job(sys.executable, "ours_colbert", work) for _ in range(ROUNDS)]
    small = run_job(sys.executable, "ours_colbert", work | {"datatype": "turbo4"})
    plaid = [run_fast_plaid(data, peers, work, rebuild=True)]
    return [
        build_comparison_row("Index build, encoding excluded", "fast-plaid", "build", ours, plaid),
        build_comparison_row("Peak memory", "fast-plaid", "memory", ours, plaid),
        build_comparison_row("Disk, `turbo4`", "fast-plaid", "disk", [small], plaid),
    ], ""


def measure_query(data: Dataset, peers: str) -> tuple[list[Row], str]:
    work = prepare_colbert_input(data)
    plaid = select_fastest(run_fast_plaid(data, peers, work, rebuild=False))
    ours = [run_job(sys.executable, "ours_colbert", work) for _ in range(ROUNDS)]
    peer = f"fast-plaid, {plaid['setting']}"
    row = build_comparison_row("Query p50, encoding excluded", peer, "query", ours, [plaid])
    return [row], format_ndcg_note(data, ours[0], plaid)


def main(directory: str, peers: str, *chosen: str) -> None:
    full_dataset = Dataset.load(Path(directory, "scifact"))
    queries = dict(islice(full_dataset.queries.items(), QUERIES))
    data = Dataset(full_dataset.corpus, queries, {id: full_dataset.qrels[id] for id in queries})
    parts = {"build": measure_build, "query": measure_query}
    header = ["Measure", "Peer", "qdrant-lir", "The peer", "Ratio"]
    for name in chosen or parts:
        rows, note = parts[name](data, peers)
        publish_table("performance", name, header, rows, f"{note} {describe_machine()}".strip())


if __name__ == "__main__":
    main(*sys.argv[1:])
