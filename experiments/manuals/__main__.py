"""Compare this code with the last release and with LangChain, on questions about real manuals.

python -m experiments.manuals [--model NAME]... [--manual NAME]... [--langchain-python PATH]

The release runs in an environment that uv builds from this repository's history. Each side's hits
are cached for as long as its code is the same. Only a run over every manual updates the docs.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from experiments import MINILM
from experiments.manuals.corpus import MANUALS, fetch_corpus
from experiments.manuals.questions import Question, load_questions
from experiments.report import publish_table
from qdrant_lir.evaluation.metrics import CHARACTER_BUDGET
from qdrant_lir.filesystem.cache import compute_fingerprint, get_cache_directory
from qdrant_lir.settings.sections import DEFAULT_MODEL

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
RELEASE_COMMIT = "9f6ce72"
RELEASE_PYTHON = [
    *(str(Path(sys.executable).with_name("uv")), "run", "--system-certs", "--no-project"),
    *("--isolated", "--with", f"git+{ROOT.as_uri()}@{RELEASE_COMMIT}", "python"),
]
KINDS = list(dict.fromkeys(manual.kind for manual in MANUALS.values()))
HEADER = [
    *("", f"Within {CHARACTER_BUDGET:,} characters", "Held out", *KINDS),
    *("First hit", "Top five", "Characters in a passage"),
]

Hits = list[tuple[str, str]]  # each hit's manual and text


def run_side(
    python: Sequence[str], code_key: str, model: str, inputs: Sequence[Path], queries: list[str]
) -> dict[str, Any]:
    key = compute_fingerprint(code_key, model, list(map(str, inputs)), queries)
    cache_file = get_cache_directory("manuals", f"hits-{key}.json")
    if not cache_file.exists():
        is_this_code = python == [sys.executable]
        with tempfile.TemporaryDirectory() as directory:
            output = subprocess.check_output(
                [*python, HERE / "sides.py", f"{directory}/index", model, *inputs],
                input=json.dumps(queries).encode(),
                env=os.environ | {"PYTHONPATH": str(ROOT) if is_this_code else ""},
            )
        cache_file.write_bytes(output)
    return json.loads(cache_file.read_text())


def chunk_with_langchain(python: str, directories: Sequence[Path]) -> Path:
    key = compute_fingerprint(list(map(str, directories)))
    file = get_cache_directory("manuals", f"langchain-{key}.json")
    file.write_bytes(subprocess.check_output([python, HERE / "langchain_chunks.py", *directories]))
    return file


def truncate_to_budget(hits: Hits) -> Hits:
    truncated, remaining = [], CHARACTER_BUDGET
    for manual, text in hits:
        truncated.append((manual, text[:remaining]))
        remaining = max(0, remaining - len(text))
    return truncated


def count_answered(results: Sequence[tuple[Question, Hits]], select: Callable[[Hits], Hits]) -> str:
    count = sum(any(q.is_answered_by(*hit) for hit in select(hits)) for q, hits in results)
    return f"{count}/{len(results)}"


def format_row(name: str, questions: Sequence[Question], side: dict[str, Any]) -> list[object]:
    results = list(zip(questions, side["hits"], strict=True))
    held_out = [(q, hits) for q, hits in results if q.is_held_out]
    by_kind = [[(q, h) for q, h in results if MANUALS[q.manual].kind == kind] for kind in KINDS]
    return [
        name,
        *(count_answered(part, truncate_to_budget) for part in (results, held_out, *by_kind)),
        count_answered(results, lambda hits: hits[:1]),
        count_answered(results, lambda hits: hits[:5]),
        round(side["passage_length"]),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", action="append", help="default: the default model and MiniLM")
    parser.add_argument("--manual", action="append", choices=MANUALS, help="default: all")
    parser.add_argument("--release-python", help="an interpreter that imports the release")
    parser.add_argument("--langchain-python", help="an interpreter that has requirements.txt")
    options = parser.parse_args()
    corpus, manuals = fetch_corpus(), options.manual or list(MANUALS)
    directories = [corpus / name for name in manuals]
    questions = [question for question in load_questions() if question.manual in manuals]
    queries = [question.question for question in questions]
    code_key = compute_fingerprint(
        [f.read_bytes() for f in sorted(ROOT.glob("qdrant_lir/**/*.py"))]
    )
    release_python = [options.release_python] if options.release_python else RELEASE_PYTHON
    sides = [
        ("**qdrant-lir**", [sys.executable], code_key, directories),
        ("Previous release", release_python, RELEASE_COMMIT, directories),
    ]
    if options.langchain_python:
        chunks = chunk_with_langchain(options.langchain_python, directories)
        sides.append(("LangChain's chunks", [sys.executable], code_key, [chunks]))
    rows = []
    for model in options.model or [DEFAULT_MODEL, MINILM]:
        for name, python, key, inputs in sides:
            side = run_side(python, key, model, inputs, queries)
            rows.append(format_row(f"{name}, {model.rpartition('/')[2]}", questions, side))
    if options.manual:
        print(*(" | ".join(map(str, row)) for row in (HEADER, *rows)), sep="\n")
    else:
        publish_table("documents", "manuals", HEADER, rows)


if __name__ == "__main__":
    main()
