import pytest

from tests.readers.inputs import read_document


@pytest.mark.parametrize(
    "text",
    [
        "[![ci](badge.svg)](builds)\n\n# Bread oven\n\nIt bakes.",
        "## Bread oven\n\nIt bakes.",
        "Bread oven\n==========\n\nIt bakes.",
        "---\ntitle: Bread oven\n---\nIt bakes.\n\n---\n\n# Spare parts\n\nNone.",
        '+++\ntitle = "Bread oven"\n+++\nIt bakes.',
        "```sh\n# not a heading\n```\n\n# Bread *oven*\n\nIt bakes.",
    ],
)
def test_title_is_detected(text):
    assert read_document("note-3.md", text).title == "Bread oven"


def test_front_matter_is_filterable_metadata(index):
    parsed = read_document(
        "post.md", "---\ntags: [bees]\ndate: 2024-05-01\nlang: no\n---\nSmoke them."
    )
    assert parsed.metadata.items() >= {"date": "2024-05-01", "lang": "no"}.items()
    index.add([parsed])
    (hit,) = index.search("smoke", where=["tags=bees", "date>2024-01-01"])
    assert (hit.text, hit.line) == ("Smoke them.", 6)


def test_inline_image_data_is_not_indexed(index):
    image = "![roof](data:image/png;base64," + "iVBORw0KGgo" * 9000 + ")"
    report = index.add([read_document("roof.md", f"# Roof\n\nIt leaks.\n\n{image}\n\nMend it.")])
    assert report.passages == 1


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.asciidoc", "= Guide\n\n----\n== Sample\n----\n\n== Usage\n"),
        ("a.org", "* Guide\n#+BEGIN_SRC text\n* Sample\n#+END_SRC\n** Usage\n"),
        (
            "a.ltx",
            "\\section{Guide}\n\\begin{comment}\n\\section{Sample}\n\\end{comment}\n\\section{Usage}",
        ),
    ],
)
def test_lines_of_verbatim_blocks_are_not_headings(name, text):
    assert [section.heading for section in read_document(name, text).sections] == ["Guide", "Usage"]
