"""Generated tasks in which one word or one code decides the answer."""

import json
import random
import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from spellchecker import SpellChecker

from qdrant_lir.evaluation.datasets import Dataset
from qdrant_lir.filesystem.cache import get_cache_directory

Task = tuple[dict[str, tuple[str, str]], dict[str, list[str]]]  # documents, and answers by query

PARTS = ["pump", "router", "invoice", "printer", "sensor", "boiler", "scanner", "backup", "licence"]
FAULTS = ["overheats", "will not start", "times out", "loses its settings", "reports a wrong total"]
REMEDIES = ["Restart it", "Replace the fuse", "Clear the cache", "Call the supplier", "Update it"]
QUESTIONS = ["{}", "what does {} mean", "how do I fix the problem with {}?", "tell me about {}"]
CODES: dict[str, Callable[[random.Random], str]] = {
    "error codes": lambda rng: f"E{rng.randrange(4000, 4400)}",
    "versions": lambda rng: ".".join(str(rng.randrange(1, 7)) for _ in range(3)),
    "part numbers": lambda rng: "{}-{}-{}".format(
        rng.choice(["AB", "BA", "AC"]), rng.randrange(1030, 1060), rng.choice("ABC")
    ),
    "identifiers": lambda rng: "_".join(
        rng.sample(["max", "min", "retry", "count", "pool", "size", "idle"], 3)
    ),
    "amounts": lambda rng: f"{rng.randrange(1, 20)},{rng.randrange(10, 20)}",
    "ids": lambda rng: f"DOC-{rng.randrange(1000, 1400)}",
}


def build_list_task(name: str, seed: int = 0) -> Dataset:
    """Generate 600 documents that each list 50 words or word pairs. A query names one item."""
    rng, counts = random.Random(f"{name}{seed}"), SpellChecker("en").word_frequency.dictionary
    plain = (word for word in counts if re.fullmatch("[a-z]{4,9}", word))
    words = sorted(plain, key=lambda word: (-counts[word], word))[1500:]
    stems = list({word[:5]: word for word in reversed(words[:16_000])}.values())
    items = stems
    if name == "pairs":
        items = [" ".join(rng.sample(stems[-3000:], 2)) for _ in range(12_000)]
    documents, answers = {}, defaultdict(list)
    for number in range(600):
        sample, person = rng.sample(items, 50), rng.choice(words).title()
        documents[f"d{number}"] = "", f"{person} likes {', '.join(sample[:-1])} and {sample[-1]}."
        for item in sample:
            answers[f"Who likes {item}?"].append(f"d{number}")
    return _save_dataset(
        f"{name}-{seed}", (documents, dict(rng.sample(sorted(answers.items()), 200)))
    )


def build_code_task(seed: int = 0) -> Dataset:
    """Generate near-identical pages that differ by a code, which other pages may mention."""
    rng, documents, answers = random.Random(seed), {}, {}
    for kind, make in CODES.items():
        sample = list(dict.fromkeys(make(rng) for _ in range(200)))[:100]
        for number, code in enumerate(sample):
            part, fault = rng.choice(PARTS), rng.choice(FAULTS)
            text = f"The {part} {fault}. {rng.choice(REMEDIES)}, and try the {part} again."
            if kind == "ids":
                id, title = code, f"Note on the {part}"
            elif kind == "error codes":
                id, title = f"page{len(documents)}", f"Error {code}"
                text += f" See also {rng.choice(sample)}." * (number % 3 == 0)
            else:
                id, title, text = f"page{len(documents)}", "", f"{text} This concerns {code}."
            documents[id] = title, text
            if number < 40:
                answers[QUESTIONS[number % 4].format(code)] = [id]
    return _save_dataset(f"codes-{seed}", (documents, answers))


def _save_dataset(name: str, task: Task) -> Dataset:
    documents, answers = task
    corpus: Path = get_cache_directory("lookups", name, "corpus.jsonl")
    corpus.parent.mkdir(parents=True, exist_ok=True)
    records = ({"_id": id, "title": title, "text": text} for id, (title, text) in documents.items())
    corpus.write_text("".join(json.dumps(record) + "\n" for record in records))
    queries = {f"q{number}": query for number, query in enumerate(answers)}
    qrels = {id: dict.fromkeys(answers[query], 1) for id, query in queries.items()}
    return Dataset(corpus, queries, qrels)
