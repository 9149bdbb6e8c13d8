"""Regression files that are kept outside the repository. These tests skip without them."""

import re
from pathlib import Path

import pytest

from tests.readers.inputs import read_document, read_skipped

CASES = Path(__file__).parents[3] / "shared" / "cases" / "documents"
pytestmark = pytest.mark.skipif(not CASES.is_dir(), reason=f"{CASES} does not exist")

# File name -> phrases that occur exactly once, in this order
EXPECTED_PHRASES = {
    "pdf-page-top-lost.pdf": ["Invoice 4471", "Invoice 4472", "Invoice 4473"],
    "pdf-words-glued.pdf": ["The ferry leaves the north pier every morning"],
    "pdf-tex-accents.pdf": ["café", "Zürich", "crêpes"],
    "pdf-arabic.pdf": ["السلام على الطلاب في الامتحان"],
    "pdf-columns-by-row.pdf": ["the stairs at dusk", "every night of the year", "Supplies reached"],
    "pdf-table-by-column.pdf": ["Skerry | 14 | 35"],
    "pdf-labels-then-values.pdf": ["Vessel: Grey Heron", "Berth: North quay"],
    "pdf-rotated.pdf": ["First", "Second", "Third"],
    "word-numbering.docx": [
        "1. Rent",
        "1.1 Rent is due",
        "2. Ending the lease",
        "2.1 Either side",
        "2.2 Sheds",
    ],
    "word-equation.docx": ["power", "flow", " head", "efficiency"],
    "word-ruby.docx": ["明日は図書館が休みです。"],
    "word-altchunk.docx": ["Findings follow", "The north gutter is cracked", "End of document"],
    "word-smartart.docx": ["Soak the barley", "Dry it over peat", "Mill the grist"],
    "word-textbox.docx": ["Never stand on the top rung"],
    "word-header-textbox.docx": ["Harbour Cooperative"],
    "word-symbol-font.docx": ["50 μg daily, ± 5 per cent"],
    "superscript.docx": ["10^6 cells"],
    "slides-equation.pptx": ["Wet roads double the stopping distance", "Use d=kv on level tarmac"],
    "slides-smartart.pptx": ["Mash the grain", "Boil with hops", "Pitch the yeast"],
    "slides-chart.pptx": ["Damsons", "Quinces", "Crates picked", "412", "97"],
    "slides-order.pptx": ["Allowed", "Blankets", "Forbidden", "Glass bottles"],
    "mail-text-after-attachment.eml": ["The plan is attached", "Scaffolding goes up on Thursday."],
    "mail-empty-html.eml": ["Stalls open at ten on the village green."],
    "epub-ruby.epub": ["登山道"],
    "notebook-progress.ipynb": ["%|", "All scans resized"],
    "format.odt": ["Prune the pear trees in winter."],
    "format.rtf": ["Prune the pear trees in winter."],
}


@pytest.mark.parametrize(("name", "phrases"), EXPECTED_PHRASES.items(), ids=EXPECTED_PHRASES)
def test_text_has_each_phrase_once_and_in_order(name, phrases):
    assert (
        re.findall("|".join(map(re.escape, phrases)), read_document(CASES / name).text) == phrases
    )


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("pdf-stamp-title.pdf", "Counting Moths with Cheap Cameras"),
        ("pdf-anonymous-title.pdf", "Beehive Inspection Record"),
    ],
)
def test_title_is_the_heading(name, expected):
    assert read_document(CASES / name).title == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("retry.mts", ["retryUpload"]),
        ("guide.asciidoc", ["Loom guide", "Warping"]),
        ("heading-in-code.adoc", ["Style guide", "Headings"]),
    ],
)
def test_sections_are_detected(name, expected):
    assert [section.heading for section in read_document(CASES / name).sections] == expected


@pytest.mark.parametrize(
    ("name", "attachment"),
    [("mail-text-after-attachment.eml", "plan.pdf"), ("mail-text-attachment.eml", "seeds.txt")],
)
def test_attachment_is_reported_and_not_indexed(name, attachment):
    (location,) = read_skipped(CASES / name)
    assert attachment in location
    assert "seed inventory" not in read_document(CASES / name).text
