"""Word-processor files and presentations."""

import struct
import zipfile
from datetime import datetime
from io import BytesIO

import docx
import pptx
import pytest
import xlwt
from docx.oxml import parse_xml
from pptx.util import Inches

from qdrant_lir import Files
from tests.readers.inputs import read_document, read_file, read_properties, read_skipped

WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
TABLE = [["Plan", "Phone", "Seats"], ["Basic", "", "10"]]
PIPE_TABLE = "| Plan | Phone | Seats |\n| --- | --- | --- |\n| Basic |  | 10 |"


def write_archive(name, members):
    with zipfile.ZipFile(name, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, content)
    return name


def write_docx(body, **parts):
    """Write a.docx. Each keyword is a relationship type, with the part's (name, content)."""
    relationships = "".join(
        f'<Relationship Id="{kind}" Type="{RELATIONSHIPS}/{kind}" Target="{name}"/>'
        for kind, (name, _) in parts.items()
    )
    members = {
        "word/document.xml": f'<w:document xmlns:w="{WORD}" xmlns:r="{RELATIONSHIPS}">'
        f"<w:body>{body}</w:body></w:document>",
        "word/_rels/document.xml.rels": '<Relationships xmlns="http://schemas.openxmlformats.org/'
        f'package/2006/relationships">{relationships}</Relationships>',
    }
    return write_archive("a.docx", members | {f"word/{n}": part for n, part in parts.values()})


def write_opendocument(name, kind, body, styles="", manifest="<manifest/>"):
    namespaces = " ".join(
        f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{suffix}:1.0"'
        for prefix, suffix in {"o": "office", "t": "text", "s": "style", "d": "drawing"}.items()
    )
    content = (
        f"<o:document-content {namespaces}><o:automatic-styles>{styles}</o:automatic-styles>"
        f"<o:body><o:{kind}>{body}</o:{kind}></o:body></o:document-content>"
    )
    mimetype = f"application/vnd.oasis.opendocument.{kind}"
    members = {"mimetype": mimetype, "content.xml": content, "META-INF/manifest.xml": manifest}
    return write_archive(name, members)


def make_run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def fill_table(table):
    for row, texts in zip(table.rows, TABLE, strict=True):
        for cell, text in zip(row.cells, texts, strict=True):
            cell.text = text


def test_docx_keeps_line_breaks_tables_headers_and_comments():
    word = docx.Document()
    word.add_heading("Stores", 1)
    word.add_comment(word.add_paragraph().add_run("rope\ntar"), "Order more")
    word.sections[0].header.paragraphs[0].text = "Harbour office"
    fill_table(table := word.add_table(2, 3))
    table._tbl.append(wrapper := parse_xml(f'<w:customXml xmlns:w="{WORD}"/>'))
    wrapper.append(table.rows[1]._tr)
    word.save("stores.docx")
    parsed = read_document("stores.docx")
    assert parsed.title == "Stores"
    expected = {"Stores", "rope\ntar", PIPE_TABLE, "Harbour office", "Order more"}
    assert set(parsed.text.split("\n\n")) == expected


def test_docx_list_numbers_continue_after_a_paragraph():
    word = docx.Document()
    for text, style in (("Rent", "List Number"), ("Monthly.", None), ("Keys", "List Number")):
        word.add_paragraph(text, style)
    word.save("a.docx")
    assert read_document("a.docx").text == "1. Rent\n\nMonthly.\n\n2. Keys"


def test_docx_keeps_footnotes():
    note = f'<w:footnote w:id="2"><w:p>{make_run("Its proof")}</w:p></w:footnote>'
    name = write_docx(
        f'<w:p>{make_run("Claim")}<w:r><w:footnoteReference w:id="2"/></w:r></w:p>',
        footnotes=("footnotes.xml", f'<w:footnotes xmlns:w="{WORD}">{note}</w:footnotes>'),
    )
    assert read_document(name).text == "Claim[1]\n\n1. Its proof"


SUPERSCRIPT = '<w:vertAlign w:val="superscript"/>'


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        (make_run("2") + make_run("1", SUPERSCRIPT) + make_run("6", SUPERSCRIPT), "2^16"),
        (make_run("5 ") + make_run("W", '<w:rFonts w:ascii="Symbol"/>'), "5 Ω"),
        (make_run("5 ") + '<w:r><w:sym w:font="Symbol" w:char="F0B3"/></w:r>', "5 ≥"),
        (make_run("QZ") + "<w:r><w:noBreakHyphen/></w:r>" + make_run("7"), "QZ-7"),
        (make_run("50", "<w:strike/>") + make_run("70"), "~~50~~ 70"),
        (make_run("&lt;b&gt; *a* &amp;amp;"), "<b> *a* &amp;"),
        (
            f"<w:r><w:ruby><w:rt>{make_run('うみ')}</w:rt>"
            f"<w:rubyBase>{make_run('海')}</w:rubyBase></w:ruby></w:r>",
            "海",
        ),
    ],
    ids=["superscript", "symbol font", "symbol", "hyphen", "strike", "markup", "ruby"],
)
def test_docx_runs_keep_their_meaning(runs, expected):
    assert read_document(write_docx(f"<w:p>{runs}</w:p>")).text == expected


@pytest.mark.parametrize(
    "part",
    [
        ("a.html", "<html><title>Other</title><p>Inner</p></html>"),
        ("a.txt", "Inner"),
        ("a.rtf", r"{\rtf1 Inner\par}"),
        ("a.mht", "MIME-Version: 1.0\nContent-Type: text/html\n\n<p>Inner"),
    ],
    ids=lambda part: part[0],
)
def test_docx_includes_embedded_parts(part):
    paragraph = f"<w:p>{make_run('Outer')}</w:p>"
    name = write_docx(f'{paragraph}<w:altChunk r:id="aFChunk"/>{paragraph}', aFChunk=part)
    assert read_document(name).text == "Outer\n\nInner\n\nOuter"
    assert read_document(name).title == name


def test_unreadable_embedded_part_is_reported():
    body = f'<w:p>{make_run("Outer")}</w:p><w:altChunk r:id="aFChunk"/>'
    name = write_docx(body, aFChunk=("a.bin", "\1\2"))
    assert list(read_skipped(name)) == ['a.docx part "word/a.bin"']


def test_properties_become_metadata_unless_they_are_template_defaults():
    word = docx.Document()
    word.add_paragraph("Text")
    word.save("default.docx")
    word.core_properties.author, word.core_properties.created = "Ida Roe", datetime(2021, 3, 4, 5)
    word.save("a.docx")
    assert read_properties("default.docx") == {}
    assert read_properties("a.docx") == {
        "author": "Ida Roe",
        "created": "2021-03-04T05:00:00+00:00",
    }


@pytest.mark.parametrize("name", ["a.rtf", "a.doc"])
def test_rtf_is_detected_by_content(name):
    assert (
        read_document(name, r"{\rtf1\ansi Caf\'e9: 10{\super\fs20 6} cups\par}").text
        == "Café: 10^6 cups"
    )


def test_rtf_with_unescaped_utf8_is_decoded():
    assert read_document("a.rtf", r"{\rtf1\ansi Café 図書 𝄞\par}").text == "Café 図書 𝄞"


def test_odt_keeps_superscripts():
    style = '<s:style s:name="T1"><s:text-properties s:text-position="super 58%"/></s:style>'
    body = '<t:p>10<t:span t:style-name="T1">6</t:span> cups</t:p>'
    assert read_document(write_opendocument("a.odt", "text", body, style)).text == "10^6 cups"


def test_encrypted_odt_is_reported_as_password_protected():
    name = write_opendocument("a.odt", "text", "<<", manifest="<m><encryption-data/></m>")
    assert "password-protected" in read_file(name)[1][0]


def test_odp_slides_are_pages():
    slide = "<d:page><d:frame><d:text-box><t:p>{}</t:p></d:text-box></d:frame></d:page>"
    name = write_opendocument("a.odp", "presentation", "".join(map(slide.format, ["A", "", "C"])))
    assert read_document(name).text == "A\f\fC"
    assert read_skipped(name) == {"a.odp slide 2": "no text"}


def test_slide_is_a_page_and_a_section_with_its_notes(index):
    deck = pptx.Presentation()
    for title, body in (("Plan", "Three aims"), ("Budget", "Rent doubles")):
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.shapes.title.text, slide.placeholders[1].text = title, body
    slide.notes_slide.notes_text_frame.text = "Mention the landlord"
    deck.save("plan.pptx")
    index.add(Files("plan.pptx"))
    (hit,) = index.search("landlord", mode="bm25")
    assert (hit.title, hit.page, hit.section) == ("Plan", 2, ["Budget"])
    assert "Rent doubles" in hit.text


def test_shapes_are_read_top_to_bottom_and_empty_slides_keep_their_page():
    deck = pptx.Presentation()
    slides = [deck.slides.add_slide(deck.slide_layouts[6]) for _ in range(4)]
    fill_table(slides[2].shapes.add_table(2, 3, 0, Inches(3), Inches(6), Inches(1)).table)
    slides[2].shapes.add_textbox(0, Inches(1), Inches(6), Inches(1)).text = "Prices"
    deck.save("a.pptx")
    assert read_document("a.pptx").text == f"\f\fPrices\n\n{PIPE_TABLE}\f"
    assert read_skipped("a.pptx") == {"a.pptx slides 1, 2, 4": "no text"}


@pytest.mark.parametrize("name", ["a.docx", "a.pptx"])
def test_encrypted_ooxml_is_reported_as_password_protected(name):
    # An encrypted package is an OLE file with one known stream, so rename a workbook's stream.
    book = xlwt.Workbook()
    book.add_sheet("Sheet")
    book.save(stream := BytesIO())
    old_entry, new_entry = (
        struct.pack("<64sH", entry.encode("utf-16-le"), 2 * len(entry) + 2)
        for entry in ("Workbook", "EncryptedPackage")
    )
    assert (
        "password-protected"
        in read_file(name, stream.getvalue().replace(old_entry, new_entry))[1][0]
    )


def test_docx_title_style_is_the_title_after_other_text():
    word = docx.Document()
    word.add_paragraph("Draft for review")
    word.add_heading("Lease", 0)
    word.save("a.docx")
    assert read_document("a.docx").title == "Lease"
