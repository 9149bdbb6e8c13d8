"""What share of an ingest is spent reading and chunking each format, and how that time scales.

python -m experiments.reading

Every format is given the same text, from Django's manual, once and ten times over.
"""

import html
import json
import tempfile
from collections.abc import Callable
from email.message import EmailMessage
from pathlib import Path
from zipfile import ZipFile

import docx
import fpdf
import pptx

from experiments.manuals.corpus import fetch_corpus
from experiments.report import describe_machine, publish_table
from experiments.timing import measure_seconds
from qdrant_lir import Document, Files, Index
from qdrant_lir.chunking.budget import TokenBudget
from qdrant_lir.chunking.chunker import chunk_document
from qdrant_lir.encoding.encoder import Encoder
from qdrant_lir.settings import Settings

CHARACTERS = 60_000  # about twenty pages

Sections = list[tuple[str, list[str]]]  # (heading, paragraphs)


def load_sample() -> Sections:
    pages = Files(fetch_corpus() / "django")
    text = "\n\n".join(page.text for page in pages).encode("ascii", "ignore").decode()
    paragraphs = [
        " ".join(part.split()) for part in text[:CHARACTERS].replace("`", "").split("\n\n")
    ]
    return [(f"Part {n}", paragraphs[n : n + 8]) for n in range(0, len(paragraphs), 8)]


def format_markdown(sections: Sections) -> str:
    return "".join(
        f"## {heading}\n\n" + "\n\n".join(paragraphs) + "\n\n" for heading, paragraphs in sections
    )


def format_html(sections: Sections) -> str:
    return "".join(
        f"<h2>{heading}</h2>" + "".join(f"<p>{html.escape(text)}</p>" for text in paragraphs)
        for heading, paragraphs in sections
    )


def write_code(sections: Sections, file: Path) -> None:
    functions = (
        "def part():\n" + "".join(f"    say({p!r})\n" for p in paragraphs)
        for _, paragraphs in sections
    )
    file.write_text("\n\n".join(functions))


def write_pdf(sections: Sections, file: Path) -> None:
    pdf = fpdf.FPDF()
    pdf.add_page()
    for heading, paragraphs in sections:
        for size, text in [(16, heading), *((10, paragraph) for paragraph in paragraphs)]:
            pdf.set_font("Helvetica", size=size)
            pdf.multi_cell(0, 5, text)
            pdf.ln()
    pdf.output(str(file))


def write_word(sections: Sections, file: Path) -> None:
    document = docx.Document()
    for heading, paragraphs in sections:
        document.add_heading(heading)
        for paragraph in paragraphs:
            document.add_paragraph(paragraph)
    document.save(str(file))


def write_slides(sections: Sections, file: Path) -> None:
    deck = pptx.Presentation()
    for heading, paragraphs in sections:
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.shapes.title.text, slide.placeholders[1].text = heading, "\n".join(paragraphs)
    deck.save(str(file))


def write_epub(sections: Sections, file: Path) -> None:
    container = '<container><rootfile full-path="book.opf"/></container>'
    item = '<item id="a" href="a.xhtml" media-type="application/xhtml+xml"/>'
    package = f'<package><manifest>{item}</manifest><spine><itemref idref="a"/></spine></package>'
    with ZipFile(file, "w") as book:
        book.writestr("META-INF/container.xml", container)
        book.writestr("book.opf", package)
        book.writestr("a.xhtml", format_html(sections))


def write_mail(sections: Sections, file: Path) -> None:
    message = EmailMessage()
    message["Subject"], message["From"] = "The manual", "manual@example.org"
    message.set_content(format_markdown(sections))
    file.write_bytes(bytes(message))


def write_notebook(sections: Sections, file: Path) -> None:
    cells = [
        {"cell_type": "markdown", "source": format_markdown([section])} for section in sections
    ]
    file.write_text(json.dumps({"cells": cells, "nbformat": 4, "metadata": {}}))


WRITERS: dict[str, Callable[[Sections, Path], object]] = {
    "txt": lambda sections, file: file.write_text(format_markdown(sections)),
    "md": lambda sections, file: file.write_text(format_markdown(sections)),
    "html": lambda sections, file: file.write_text(format_html(sections)),
    "py": write_code,
    "pdf": write_pdf,
    "docx": write_word,
    "pptx": write_slides,
    "epub": write_epub,
    "eml": write_mail,
    "ipynb": write_notebook,
}


def measure_format(sections: Sections, file: Path, encoder: Encoder) -> list[str]:
    budget = TokenBudget(encoder.tokenizer, encoder.token_budget, is_enforced=True)

    def read_and_chunk() -> None:
        for document in Files(file):
            assert len(list(chunk_document(document, budget))) > 10

    def time_reading(copy_count: int) -> float:
        """Return the faster of two runs: the first also imports the parser."""
        WRITERS[file.suffix[1:]](sections * copy_count, file)
        return min(measure_seconds(read_and_chunk) for _ in range(2))

    large_seconds, small_seconds = time_reading(10), time_reading(1)
    with Index.open(f"{file}.index", encoder=encoder) as index:
        index.add([Document("first", "This loads the model.")])
        ingest_seconds = measure_seconds(lambda: index.add(Files(file)))
    return [f"{small_seconds / ingest_seconds:.0%}", f"{large_seconds / small_seconds:.0f}x"]


if __name__ == "__main__":
    sample, encoder = load_sample(), Encoder(Settings())
    with tempfile.TemporaryDirectory() as directory:
        columns = [
            measure_format(sample, Path(directory, f"manual.{format}"), encoder)
            for format in WRITERS
        ]
    labels = ["Share of an ingest", "Time at ten times the size"]
    publish_table(
        "documents",
        "reading",
        ["", *WRITERS],
        zip(labels, *columns, strict=True),
        describe_machine(),
    )
