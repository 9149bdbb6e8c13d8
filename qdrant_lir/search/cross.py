"""An optional last stage: a cross-encoder scores the query with each of the top passages."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from threading import Lock
from typing import Any

from qdrant_lir.encoding.reference import load_cross_encoder
from qdrant_lir.search.candidates import Candidate
from qdrant_lir.search.paginate import join_rounds
from qdrant_lir.search.query import Query

_model_lock = Lock()  # Its tokenizer is not thread-safe, and torch uses every core anyway.


def rescore_top(query: Query, ranking: Iterator[Candidate]) -> Iterator[Candidate]:
    request, settings = query.request, query.vectorizer.settings
    top = list(islice(ranking, request.cross_depth))
    stored = query.collection.read_passages([candidate.point for candidate in top])
    texts = {p.point: f"{p.title} {p.passage.text}".strip() for p in stored}
    pairs = [(query.text.text, texts.get(candidate.point, "")) for candidate in top]
    with _model_lock:
        model = _load_model(request.cross_encoder, settings.device, settings.trust_remote_code)
        scores = model.predict(pairs, batch_size=4, show_progress_bar=False) if pairs else ()
    rescored = [
        replace(candidate, score=score, components=candidate.components | {"cross": score})
        for candidate, score in zip(top, map(float, scores), strict=True)
    ]
    return join_rounds([sorted(rescored, key=lambda c: (-c.score, c.point)), ranking])


@lru_cache(maxsize=1)
def _load_model(name: str, device: str, trust: bool) -> Any:
    return load_cross_encoder(name, None if device == "auto" else device, trust=trust)
