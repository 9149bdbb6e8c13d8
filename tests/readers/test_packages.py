"""EPUB, e-mail, notebooks, and the error handling of all container formats."""

import json
import zipfile
from email.message import EmailMessage
from pathlib import Path

import pytest

from qdrant_lir import limits
from tests.readers.inputs import read_document, read_file, read_properties, read_skipped


def test_epub_chapters_follow_the_spine():
    with zipfile.ZipFile("book.epub", "w") as book:
        book.writestr("META-INF/container.xml", '<c><rootfile full-path="in/book.opf"/></c>')
        book.writestr(
            "in/book.opf",
            "<package><metadata><title>Tides</title><creator>Ida Roe</creator>"
            "<date>2019-05-01</date></metadata><manifest>"
            '<item id="a" href="a.xhtml"/><item id="b" href="b%20c.xhtml"/></manifest>'
            '<spine><itemref idref="b"/><itemref idref="a"/></spine></package>',
        )
        book.writestr("in/a.xhtml", "<h1>Ebb</h1><p>It falls.</p>")
        book.writestr("in/b c.xhtml", "<h1>Flood</h1><p>It rises.</p>")
    parsed = read_document("book.epub")
    assert (parsed.title, parsed.text) == ("Tides", "Flood\n\nIt rises.\n\nEbb\n\nIt falls.")
    assert read_properties("book.epub") == {"author": ["Ida Roe"], "created": "2019-05-01"}


def test_email_subject_is_the_title_and_attachments_are_reported():
    message = EmailMessage()
    message["Subject"], message["From"] = "Café lease", "office@example.org"
    message.set_content("Signed à midi.", charset="iso-8859-1", cte="quoted-printable")
    message.add_attachment(b"\0\1", maintype="application", subtype="pdf", filename="lease.pdf")
    parsed = read_document("lease.eml", bytes(message))
    assert (parsed.title, parsed.text) == ("Café lease", "Signed à midi.")
    assert parsed.metadata["from"] == "office@example.org"
    assert list(read_skipped("lease.eml")) == ['lease.eml attachment "lease.pdf"']


def test_text_attachment_is_reported_and_not_indexed():
    message = EmailMessage()
    message.set_content("See the list.")
    message.add_attachment("Leeks", filename="list.txt")
    assert read_document("a.eml", bytes(message)).text == "See the list."
    assert list(read_skipped("a.eml")) == ['a.eml attachment "list.txt"']


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be"])
def test_plain_alternative_is_used_if_the_html_has_no_text(encoding):
    message = EmailMessage()
    message.set_content("Doors open at six.")
    message.add_alternative('<img src="poster.png">', subtype="html")
    assert read_document("a.eml", str(message).encode(encoding)).text == "Doors open at six."


def test_progress_bar_keeps_its_last_state_across_outputs():
    outputs = [{"name": "stderr", "text": text} for text in ("\r1/3", "\r2/3", "\r3/3\r\nDone")]
    cells = [{"cell_type": "code", "source": "", "outputs": outputs}]
    assert read_document("a.ipynb", json.dumps({"cells": cells})).text == "```\n3/3\nDone\n```"


def test_notebook_keeps_prose_code_and_text_output():
    image_output = {"data": {"image/png": "AAAA" * 99, "text/plain": ["<Figure size 640x480>"]}}
    cells = [
        {"cell_type": "markdown", "source": ["# Rainfall\n", "By month."]},
        {"cell_type": "code", "source": "print(total)", "outputs": [{"text": "812"}, image_output]},
    ]
    parsed = read_document("rain.ipynb", json.dumps({"cells": cells}))
    assert parsed.title == "Rainfall"
    assert parsed.text == "# Rainfall\nBy month.\n\n```\nprint(total)\n```\n\n```\n812\n```"


@pytest.mark.parametrize(
    "format", ["docx", "pptx", "epub", "pdf", "ipynb", "doc", "ppt", "odt", "msg"]
)
def test_corrupt_file_gets_one_error_and_other_files_are_read(format):
    Path("in").mkdir()
    Path("in/good.txt").write_text("Fine.")
    Path(f"in/bad.{format}").write_bytes(b"PK\3\4 cut off")
    parsed, (problem,) = read_file("in")
    assert [text for _, _, text, _ in parsed] == ["Fine."]
    assert problem.startswith(f"in/bad.{format}: ")


@pytest.mark.parametrize("format", ["docx", "pptx", "epub"])
def test_archive_above_the_size_limit_is_rejected(format, monkeypatch):
    monkeypatch.setattr(limits, "MARKUP", 2**20)
    with zipfile.ZipFile(f"huge.{format}", "w", zipfile.ZIP_DEFLATED) as package:
        for part in range(3):
            package.writestr(f"{part}.xml", " " * 2**19)
    assert read_file(f"huge.{format}") == (
        [],
        [f"huge.{format}: It unpacks past the limit of 1 MiB. Split it."],
    )
