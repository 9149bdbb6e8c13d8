from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from io import BytesIO
from pathlib import Path

import pypdfium2
import pytest
from fpdf import FPDF

from qdrant_lir import Files
from qdrant_lir.readers.prose import pdf
from qdrant_lir.readers.source import Source
from tests.readers.inputs import read_document, read_file, read_properties, read_skipped

BODY = "The winch on the foredeck needs fresh oil before the voyage."


def make_pdf(*pages):
    """Return a PDF whose pages are lists of (x, y, text) or (x, y, text, size), in millimetres."""
    writer = FPDF()
    for texts in pages:
        writer.add_page()
        for x, y, text, *size in texts:
            writer.set_font("Helvetica", size=size[0] if size else 11)
            writer.text(x, y, text)
    return writer


def make_lines(lines, x=20):
    return [(x, 60 + 5 * index, line) for index, line in enumerate(lines)]


def read_text(*pages):
    return read_document("a.pdf", bytes(make_pdf(*pages).output())).text


def make_raw_pdf(operators="", page_entries="", catalog_entries="", extra_object="null"):
    return f"""%PDF-1.4
1 0 obj <</Type/Catalog/Pages 2 0 R{catalog_entries}>> endobj
2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj
3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents 4 0 R{page_entries}
/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>> endobj
4 0 obj <<>> stream
BT /F 10 Tf 300 400 Td {operators} ET
endstream endobj
5 0 obj {extra_object} endobj
trailer <</Root 1 0 R>>""".encode()


def test_hard_hyphens_are_kept_and_hyphenation_is_removed():
    lines = ["Order part QZ-", "7710, a water-", "resistant cover for the gene-", "rator house."]
    expected = "Order part QZ-7710, a water-resistant cover for the generator house."
    assert read_text(make_lines(lines)) == expected


@pytest.mark.parametrize(
    ("operators", "expected"),
    [
        ("(Lo) Tj 3 Tc [(w)] TJ 0 Tc (tide) Tj", "Low tide"),
        ("1.5 Tc (NOTICE) Tj", "NOTICE"),
        (r"[(G) -110 (\310) 445 (oteborg and x^2)] TJ", "Göteborg and x^2"),
        ("(10) Tj /F 7 Tf 4 Ts (6) Tj /F 10 Tf 0 Ts ( cells) Tj", "10^6 cells"),
        ("[(Fresh) -130 (en-)] TJ 0 -12 Td (gine oil) Tj", "Fresh engine oil"),
    ],
    ids=["word gap", "letter spacing", "accent", "exponent", "word gap before a hyphen"],
)
def test_character_positions_are_interpreted(operators, expected):
    assert read_document("a.pdf", make_raw_pdf(operators)).text == expected


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
@pytest.mark.parametrize("matrix", ["1 0 0 1", "0 1 -1 0", "-1 0 0 -1", "0 -1 1 0"])
def test_rotation_does_not_change_the_reading_order(rotation, matrix):
    operators = f"{matrix} 300 400 Tm 12 TL (First step.) Tj (Second step.) ' (Third step.) '"
    text = read_document("a.pdf", make_raw_pdf(operators, f"/Rotate {rotation}")).text
    assert text == "First step.\nSecond step.\nThird step."


@pytest.mark.parametrize("is_drawn_by_row", [True, False])
def test_text_columns_are_read_one_after_the_other(is_drawn_by_row):
    left = make_lines([f"left line {n} goes on for several words" for n in range(4)])
    right = make_lines([f"right line {n} goes on for several words" for n in range(4)], x=110)
    texts = sorted(left + right, key=lambda text: text[1]) if is_drawn_by_row else left + right
    assert read_text(texts).split() == " ".join(text for *_, text in left + right).split()


@pytest.mark.parametrize("sort_axis", [0, 1], ids=["by column", "by row"])
def test_table_keeps_its_rows_and_empty_cells(sort_axis):
    rows = [
        ["Plan", "Phone", "Seats"],
        ["Basic", "", "10"],
        ["Team", "yes", ""],
        ["Pro", "no", "9"],
        ["Max", "yes", "99"],
    ]
    cells = [
        (20 + 40 * x, 60 + 6 * y, text)
        for y, row in enumerate(rows)
        for x, text in enumerate(row)
        if text
    ]
    lines = read_text(sorted(cells, key=lambda cell: cell[sort_axis])).split("\n")
    assert lines == [f"| {' | '.join(row)} |" for row in (rows[0], ["---"] * 3, *rows[1:])]


@pytest.mark.parametrize(
    "header", ["Ship's manual, page {}", "{}", "- {} -", "Page {} of 3", "Manual"]
)
def test_running_headers_are_removed(header):
    pages = [[(20, 10, header.format(number)), (20, 60, BODY)] for number in (1, 2, 3)]
    assert read_text(*pages).split("\f") == [BODY] * 3


def test_headers_that_repeat_the_chapter_heading_are_removed():
    titles = ["Anchors", "Ballast", "Cordage"]
    pages = [
        page
        for number, title in enumerate(titles, 1)
        for page in (
            [(20, 50, title, 18), (20, 60, BODY)],
            [(20, 10, f"CHAPTER {number}. {title.upper()}"), (20, 60, BODY)],
        )
    ]
    assert read_text(*pages).split("\f") == [
        t for title in titles for t in (f"{title}\n\n{BODY}", BODY)
    ]


@pytest.mark.parametrize(
    "labels",
    [
        ["Order 101", "Order 102", "Order 103"],
        ["Ticket 1", "Ticket 2", "Ticket 3"],
        ["Purchase order number 731", "Purchase order number 732", "Purchase order number 733"],
        ["2021", "2022", "2023"],
        ["Invoice 8812"] * 3,
    ],
    ids=lambda labels: labels[0],
)
def test_content_in_the_margin_is_kept(labels):
    pages = [
        [(20, 10, label), (170, 10, f"Page {n}"), (20, 60, BODY)]
        for n, label in enumerate(labels, 1)
    ]
    text = read_text(*pages)
    assert all(label in text for label in labels)
    assert "Page" not in text


def test_slanted_watermark_is_not_the_title():
    writer = make_pdf([(20, 40, "Deck Work", 18), (20, 60, BODY)])
    writer.set_title("(anonymous)")
    with writer.rotation(45, 60, 200):
        writer.set_font(size=60)
        writer.text(60, 200, "DRAFT")
    assert read_document("a.pdf", bytes(writer.output())).title == "Deck Work"


def test_form_values_are_text():
    field = "<</Type/Annot/Subtype/Widget/FT/Tx/T(cause)/V(Frost split the pipe)/Rect[9 9 300 30]>>"
    form = make_raw_pdf("", "/Annots[5 0 R]", "/AcroForm<</Fields[5 0 R]>>", field)
    assert read_document("claim.pdf", form).text == "Frost split the pipe"


def test_author_and_creation_date_are_metadata():
    writer = make_pdf(make_lines([BODY]))
    writer.set_author("Ida Roe")
    writer.set_creation_date(datetime(2021, 3, 4, 5, 6, 7, tzinfo=UTC))
    expected = {"author": "Ida Roe", "created": "2021-03-04T05:06:07+00:00"}
    assert read_properties("a.pdf", bytes(writer.output())) == expected


def test_encrypted_pdf_is_reported_as_password_protected():
    writer = make_pdf(make_lines([BODY]))
    writer.set_encryption(owner_password="owner", user_password="user")
    assert "password-protected" in read_file("a.pdf", bytes(writer.output()))[1][0]


def test_pages_without_text_are_reported():
    read_text(make_lines([BODY]), [], [])
    assert list(read_skipped("a.pdf")) == ["a.pdf pages 2, 3"]


def make_scan():
    """Return a PDF with a text page and a page that is an image of text."""
    page = pypdfium2.PdfDocument(bytes(make_pdf(make_lines([BODY])).output()))[0]
    writer = make_pdf(make_lines(["Cover letter"]), [])
    writer.image(page.render(scale=2).to_pil(), 0, 0, 210)
    return bytes(writer.output())


def test_scanned_page_is_read_with_the_ocr_extra():
    pytest.importorskip("rapidocr")
    assert read_document("a.pdf", make_scan()).text == f"Cover letter\f{BODY}"
    assert read_skipped("a.pdf") == {}


def test_scanned_page_names_the_ocr_extra_if_it_is_missing(monkeypatch):
    monkeypatch.setattr(pdf, "has_extra", lambda extra: False)
    content = pdf.read_content(Source(BytesIO(make_scan()), None, None), "pdf")
    assert "[ocr]" in content.skipped["page 2"]


def test_pdfs_can_be_read_from_several_threads():
    expected = [f"Copy {number} of the report." for number in range(4)]
    for text in expected:
        Path(f"{text}.pdf").write_bytes(make_pdf(make_lines([text])).output())
    with ThreadPoolExecutor(4) as executor:
        texts = executor.map(lambda text: next(iter(Files(f"{text}.pdf"))).text, expected * 50)
    assert list(texts) == expected * 50
