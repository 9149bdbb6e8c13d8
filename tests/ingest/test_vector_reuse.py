from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from qdrant_lir import Document, Files, Index
from qdrant_lir.chunking.budget import TokenBudget
from qdrant_lir.chunking.chunker import chunk_document
from tests.conftest import make_filler
from tests.readers.inputs import read_document

TEMPLATES = {
    "manual.md": "{text}\n\n",
    "manual.html": "<p>{text}</p>",
    "manual.txt": "{text}\n\n",
    "module.py": 'def step_{number}():\n    return "{text}"\n\n\n',
}


def render(name, paragraphs):
    return "".join(TEMPLATES[name].format(number=n, text=t) for n, t in enumerate(paragraphs))


@pytest.mark.parametrize("name", TEMPLATES)
def test_editing_a_paragraph_changes_at_most_three_model_inputs(encoder, name):
    budget = TokenBudget(encoder.tokenizer, encoder.token_budget, is_enforced=True)

    def list_inputs(paragraphs):
        chunks = chunk_document(read_document(name, render(name, paragraphs)), budget)
        return {model_input for _, model_input in chunks}

    paragraphs = [make_filler(n, 1 + n * n % 5) for n in range(500)]
    before = list_inputs(paragraphs)
    assert len(before) >= 150
    for number in (3, 301):
        edited = [*paragraphs]
        edited[number] += " This sentence is new, and it moves every later offset."
        assert 1 <= len(list_inputs(edited) - before) <= 3


def test_only_changed_passages_are_encoded_and_the_result_equals_a_fresh_ingest(
    any_index, encoder, monkeypatch
):
    def read_points(index):
        points = index.store.scroll_points(vectors=list(index.manifest.build_schema()))
        return sorted(points, key=lambda point: point.payload["passage"])

    paragraphs = [make_filler(n, 4) for n in range(20)]
    Path("manual.md").write_text(render("manual.md", paragraphs))
    any_index.add(Files("manual.md"))
    paragraphs[1] += " A new sentence."
    Path("manual.md").write_text(render("manual.md", paragraphs))
    assert any_index.ingest(Files("manual.md"), dry_run=True).passages == 1
    monkeypatch.setattr(encoder, "encode_passages", spy := Mock(wraps=encoder.encode_passages))
    assert any_index.add(Files("manual.md")).passages == 1
    assert sum(len(call.args[0]) for call in spy.mock_calls) == 1
    with Index.open("fresh", encoder=encoder) as fresh:
        fresh.add(Files("manual.md"))
        for actual, expected in zip(read_points(any_index), read_points(fresh), strict=True):
            assert actual.payload["text"] == expected.payload["text"]
            assert actual.vectors.keys() == expected.vectors.keys()
            for name, vector in expected.vectors.items():
                if isinstance(vector, np.ndarray):
                    # The client's local mode ignores the datatype, and so skips float16's rounding.
                    np.testing.assert_allclose(actual.vectors[name], vector, atol=2e-4)
                else:
                    assert actual.vectors[name].indices == vector.indices


def test_new_documents_are_not_read_back_and_a_sync_reads_each_once(index, monkeypatch):
    payloads, scroll = [], index.store.scroll_points

    def record_scroll(*arguments, **options):
        for point in scroll(*arguments, **options):
            payloads.extend(filter(None, [point.payload]))
            yield point

    monkeypatch.setattr(index.store, "scroll_points", record_scroll)
    documents = [Document(str(n), make_filler(n)) for n in range(5)]
    index.add(documents)
    assert payloads == []
    assert index.ingest(documents, sync=lambda _: True).unchanged == 5
    assert len(payloads) == 5
