from dataclasses import replace
from unittest.mock import Mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qdrant_lir import Document
from qdrant_lir.chunking.chunker import chunk_document
from tests.conftest import make_filler
from tests.readers.inputs import read_document

CODE = "```python\ndef boil():\n    heat()\n\n    wait()\n```"
BLOCKS = [
    "# One",
    "## Two",
    "### Three",
    CODE,
    "- a\n- b",
    "| a | b |",
    make_filler(1, 25),
    "é" * 900,
]


def chunk_text(budget, name, text):
    return list(chunk_document(read_document(name, text), budget))


@settings(max_examples=40)
@given(st.lists(st.sampled_from(BLOCKS), min_size=1, max_size=12))
def test_passages_tile_the_text_and_fit_the_model(budget, blocks):
    text = "\n\n".join(blocks)
    found = chunk_text(budget, "any.md", text)
    assert "".join(passage.text for passage, _ in found) == text
    for passage, read in found:
        assert text[passage.start : passage.end] == passage.text
        assert passage.line == text.count("\n", 0, passage.start) + 1
        assert budget.count_tokens(read) <= budget.max_tokens
    assert sum(passage.text.count(CODE) for passage, _ in found) == blocks.count(CODE)


def test_the_model_reads_the_headings_above_and_no_passage_is_one_alone(budget):
    text = "# Pump\n\n## Care\n\n### Winter\n\nDrain it.\n\n## Faults\n\nIt hums.\n"
    assert [(p.section, read) for p, read in chunk_text(budget, "pump.md", text)] == [
        (("Pump", "Care", "Winter"), "Pump > Care > Winter\n" + text[: text.index("## Faults")]),
        (("Pump", "Faults"), "Pump > Faults\n## Faults\n\nIt hums.\n"),
    ]


def test_a_document_that_fits_is_one_passage_and_a_long_one_gets_short_passages(budget):
    budget = replace(budget, max_tokens=510)
    assert len(list(chunk_document(Document("post", make_filler(1, 34)), budget))) == 1
    report = Document("report", " ".join(make_filler(n, 3) for n in range(100)), "Report")
    sizes = [budget.count_tokens(passage.text) for passage, _ in chunk_document(report, budget)]
    assert 40 <= min(sizes) <= max(sizes) <= 160
    assert 80 < sum(sizes) / len(sizes) < 130


def test_a_code_block_in_a_long_document_stays_whole(budget):
    code = "```\n" + "".join(f"step({n})\n\n" for n in range(55)) + "```"
    text = f"# Log\n\n{make_filler(1, 60)}\n\n{code}\n\n{make_filler(2, 60)}"
    assert budget.count_tokens(code) > 192
    assert any(code in passage.text for passage, _ in chunk_text(budget, "log.md", text))


@pytest.mark.parametrize(
    "html",
    [
        "<p>Chapter 10. The kernel</p><h1>Chapter 10. The kernel</h1><h2>Builds</h2><p>{body}</p>",
        "<h1>The kernel</h1><h2>" + "A very long question " * 15 + "</h2><p>{body}</p>",
        "<h1>The kernel</h1><p>{body}</p><h2>Notes</h2>",
    ],
)
def test_no_passage_is_a_heading_alone(budget, html):
    found = chunk_text(budget, "faq.html", html.format(body=make_filler(1, 90)))
    assert all("Entry" in passage.text for passage, _ in found)


def test_every_passage_of_a_long_table_has_its_header(budget):
    header = "| City | Hotel cap |\n| --- | --- |\n"
    rows = [f"| Town {n} | {n + 100} euros |\n" for n in range(200)]
    text = f"# Travel\n\n{header}{''.join(rows)}\n{make_filler(1, 30)}"
    found = chunk_text(budget, "travel.md", text)
    in_table = [(passage, read) for passage, read in found if passage.text.startswith("| Town")]
    assert len(in_table) > 5
    assert all(passage.table_header == header for passage, _ in in_table)
    assert all("| City | Hotel cap |\n" in read for _, read in found if "| Town" in read)
    assert all(sum(row in passage.text for passage, _ in found) == 1 for row in rows)
    assert found[0][0].table_header == found[-1][0].table_header == ""


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("min.js", "".join(f"function f{n}(a){{return a+{n}}};" for n in range(1500))),
        ("comments.py", "def f():\n" + "    # A comment.\n" * 1500 + "    return 1\n"),
        ("notes.md", "".join(f"## Part {n}\n\n{make_filler(n, 20)}\n\n" for n in range(30))),
    ],
    ids=["minified", "comments", "markdown"],
)
def test_a_text_is_tokenized_once(budget, name, text):
    tokenizer = Mock(wraps=budget.tokenizer)
    chunk_text(replace(budget, tokenizer=tokenizer), name, text)
    lengths = (len("".join(call.args[0])) for call in tokenizer.mock_calls)
    assert len(text) <= sum(lengths) < 1.1 * len(text)


def test_a_function_stays_whole_with_its_comment(budget):
    body = "".join(f"    step_{n} = measure({n})\n\n" for n in range(12))
    functions = [f"# About {name}.\ndef {name}():\n{body}" for name in ("mix", "knead", "bake")]
    found = chunk_text(budget, "bread.py", "".join(functions))
    assert [(p.section, p.text) for p, _ in found] == list(
        zip([("mix",), ("knead",), ("bake",)], functions, strict=True)
    )


def test_a_definition_stays_with_its_term(budget):
    entries = "".join(f"<dt>--flag-{n}<dd>{make_filler(n, 6)}" for n in range(5))
    found = chunk_text(budget, "tool.html", f"<h1>Tool</h1><dl>{entries}</dl>")
    for n, (passage, _) in enumerate(found):
        assert f"--flag-{n}\n{make_filler(n, 6)}" in passage.text
