import pytest

from tests.readers.inputs import read_document


@pytest.mark.parametrize(
    ("name", "text", "syntax"),
    [
        ("a.cts", "function run(): void {}", "typescript"),
        ("a.cjs", "function run() {}", "javascript"),
        ("a.cxx", "void run() {}", "cpp"),
        ("a.pyw", "def run(): pass", "python"),
    ],
)
def test_alternative_extensions_are_parsed(name, text, syntax):
    parsed = read_document(name, text)
    assert (parsed.syntax, [section.heading for section in parsed.sections]) == (syntax, ["run"])


def test_long_comment_runs_keep_the_text_and_the_section_offsets():
    # Parsing these line by line is quadratic, and exceeds the worker's timeout.
    first = "def first():\n    x = 1\n" + "    # é comment\n" * 60_000 + "    return x\n\n\n"
    text = f"{first}# Leading comment\ndef second():\n    pass\n"
    parsed = read_document("a.py", text)
    assert parsed.text == text
    assert [(s.start, s.heading) for s in parsed.sections] == [(0, "first"), (len(first), "second")]
