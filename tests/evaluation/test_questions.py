import math
from pathlib import Path

import pytest

from qdrant_lir import Document, Files
from tests.conftest import parse_json_lines, run_cli

TABLE = """id,question,answer
1,why do onions make me cry,"An ENZYME turns their sulphur-compounds"
tides,why does the sea rise and fall,
3,how do I descale a kettle,vinega
"""


def test_a_users_questions_compare_the_modes_and_list_the_misses(index, notes):
    index.add([*notes, Document("vinegars", "Vinegars differ.")])
    Path("questions.csv").write_text(TABLE)
    rows = parse_json_lines(run_cli("evaluate", "questions.csv", "--index", "index", "--json"))
    assert [row["mode"] for row in rows] == ["hybrid", "rerank", "dense", "bm25"]
    assert (rows[0]["queries"], rows[0]["first_hit"]) == (3, pytest.approx(2 / 3, abs=1e-4))
    assert [(miss["expected"], miss["rank"]) for miss in rows[0]["misses"]] == [(["vinega"], None)]
    assert rows[0]["answered@2000"] == 0.5  # Only rows 1 and 3 have an answer's text.
    shown = run_cli("evaluate", "questions.csv", "--index", "index", "--mode", "dense").stdout
    assert "how do I descale a kettle" in shown
    assert len(index) == len(notes) + 1


def test_a_file_may_be_named_by_its_path_and_a_later_hit_counts_for_less(index):
    Path("a.txt").write_text("Quince jam, and more quince jam.")
    Path("b.txt").write_text("A quince tree in a garden.")
    index.add(Files("a.txt", "b.txt"))
    Path("questions.tsv").write_text("Query\tFile\nquince jam\tb.txt\n")
    (row,) = parse_json_lines(
        run_cli("evaluate", "questions.tsv", "--index", "index", "--mode=bm25", "--json")
    )
    assert (row["mrr@10"], row["ndcg@10"]) == (0.5, pytest.approx(1 / math.log2(3), abs=1e-4))


def test_a_question_without_an_answer_or_id_is_rejected_with_its_line(index):
    Path("questions.csv").write_text("question,answer\nwhy,because\nhow,\n")
    assert "line 3" in run_cli("evaluate", "questions.csv", "--index", "index", status=1).stderr
