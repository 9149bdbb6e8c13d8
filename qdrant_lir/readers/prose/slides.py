"""Presentations. Each slide is a page and a section, and ends with its speaker notes."""

import re
from dataclasses import replace
from io import BytesIO
from uuid import uuid4
from zipfile import ZipFile

import anydoc
import office_oxide
from lxml import etree

from qdrant_lir.readers.prose.archives import ZIP_SIGNATURE, rewrite_archive
from qdrant_lir.readers.prose.content import Content, ContentBuilder, format_ranges
from qdrant_lir.readers.prose.html import parse_html
from qdrant_lir.readers.prose.notation import decode_symbol_font
from qdrant_lir.readers.prose.office import Element, get_attribute, parse_xml, read_properties
from qdrant_lir.readers.prose.opendocument import convert_opendocument
from qdrant_lir.readers.source import Source
from qdrant_lir.records import Section

_SLIDE_PART = re.compile(r"ppt/(slides|notesSlides)/[^/]+\.xml")
# office-oxide omits an empty slide, which would shift the page numbers, so each gets this text.
_FILLER = uuid4().hex
_FILLER_SHAPE = (
    '<sp xmlns="{}"><txBody><p xmlns="http://schemas.openxmlformats.org/drawingml/2006/main">'
    f"<r><t>{_FILLER}</t></r></p></txBody></sp>"
)
# office-oxide adds the alternative text of pictures, and a title for an untitled PPT slide.
_GENERATED_MARKUP = re.compile(rf"<figcaption>[^<]*</figcaption>|<h2>Slide \d+</h2>|{_FILLER}")
_MATH_OPERATORS = {"num": "", "den": "/", "sup": "^", "sub": "_", "rad": "√", "d": ""}


def read_content(source: Source, format: str) -> Content:
    data, builder, empty_slides = source.stream.read(), ContentBuilder(), []
    title, metadata = read_properties(data)
    for number, markup in enumerate(_convert_slides(data), 1):
        if number > 1:
            builder.end_page()
        slide = parse_html(markup)
        heading = slide.sections[0].heading if slide.sections else ""
        builder.append_text(slide.text, [Section(0, 1, heading)])
        if not slide.text:
            empty_slides.append(number)
    skipped = {format_ranges("slide", empty_slides): "no text"} if empty_slides else {}
    content = builder.build_content(paged=True, metadata=metadata, skipped=skipped)
    return replace(content, title=content.title or title)


def _convert_slides(data: bytes) -> list[str]:
    """Return the HTML of each slide."""
    if anydoc.format_from_bytes(data) == "odp":
        return convert_opendocument(data, "odp")
    if data.startswith(ZIP_SIGNATURE):
        archive = ZipFile(BytesIO(data))
        names = filter(_SLIDE_PART.fullmatch, archive.namelist())
        slides = {name: _normalize_slide(parse_xml(archive, name)) for name in names}
        deck = office_oxide.Document.from_bytes(rewrite_archive(archive, slides), "pptx")
    else:
        deck = office_oxide.Document.from_bytes(data, "ppt")
    return _GENERATED_MARKUP.sub("", deck.to_html()).split("<hr />")


def _normalize_slide(root: Element) -> bytes:
    """Decode symbol fonts, and add the operators of equations, which office-oxide omits."""
    for symbol_font in root.iterfind(".//{*}r/{*}rPr/{*}sym"):
        for node in symbol_font.iterfind("../../{*}t"):
            font = get_attribute(symbol_font, "typeface")
            node.text = decode_symbol_font(node.text or "", font, only_private_use=True)
    for operand in reversed(list(root.iter(*(f"{{*}}{tag}" for tag in _MATH_OPERATORS)))):
        if nodes := list(operand.iter("{*}t")):
            tag, text = etree.QName(operand).localname, "".join(node.text or "" for node in nodes)
            for node in nodes:
                node.text = ""
            is_atom = text.isalnum() and tag != "d"  # <m:d> is a pair of delimiters.
            nodes[0].text = _MATH_OPERATORS[tag] + (text if is_atom else f"({text})")
    if (shapes := root.find("{*}cSld/{*}spTree")) is not None:
        shapes.append(etree.fromstring(_FILLER_SHAPE.format(etree.QName(root).namespace)))
    return etree.tostring(root)
