"""SPLATE's training data: queries, and MaxSim's ranking of a sample of passages for each."""

import random
import re
from collections.abc import Sequence

import numpy as np

from qdrant_lir.arrays import Int64Array
from qdrant_lir.concurrency.streams import iter_batches, map_threaded
from qdrant_lir.errors import InputError
from qdrant_lir.readers.queries import read_queries
from qdrant_lir.settings import TrainingSettings
from qdrant_lir.stages.protocol import Text

QUERY_COUNT = 8000


def generate_queries(sample: Sequence[Text], settings: TrainingSettings) -> list[str]:
    """Return `settings.train_queries`, followed by spans of 1 to 16 words from `sample`.

    Training on a few given queries alone makes the adapter worse than an untrained one.
    """
    file, rng = settings.train_queries, random.Random(0)
    queries = list(read_queries(file).values())[:QUERY_COUNT] if file else []
    if file and not queries:
        raise InputError(f"{file} has no queries. Add some, or omit --train-queries.")
    for passage in rng.choices(sample, k=min(QUERY_COUNT - len(queries), 8 * len(sample))):
        words = rng.choice(re.split(r"(?<=[.!?])\s+", passage.text.strip())).split()
        length = rng.choice((1, 2, 3, 4, 6, 9, 12, 16))
        start = rng.randrange(max(1, len(words) - length + 1))
        queries.append(" ".join(words[start : start + length])[:200])
    return queries


def rank_passages(queries: Sequence[Text], passages: Sequence[Text], workers: int) -> Int64Array:
    """Return positions in `passages` by descending MaxSim, as (query count, passage count)."""
    tokens = [passage.tokens() for passage in passages]
    starts, passage_tokens = np.cumsum([0, *map(len, tokens[:-1])]), np.concatenate(tokens)

    def rank_batch(query_batch: Sequence[Text]) -> list[Int64Array]:
        query_tokens = [query.tokens() for query in query_batch]
        max_cosines = np.maximum.reduceat(
            np.concatenate(query_tokens) @ passage_tokens.T, starts, axis=1
        )
        scores = np.add.reduceat(max_cosines, np.cumsum([0, *map(len, query_tokens[:-1])]))
        return list(np.argsort(-scores))

    batches = map_threaded(rank_batch, iter_batches(queries, 4), workers, ahead=2 * workers)
    return np.array([ranking for batch in batches for ranking in batch])
