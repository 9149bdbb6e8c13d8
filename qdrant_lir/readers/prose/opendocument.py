"""OpenDocument text and presentations, with the details that anydoc omits added to the XML."""

import re
from io import BytesIO
from uuid import uuid4
from zipfile import ZipFile

import anydoc
from lxml import etree

from qdrant_lir.readers.prose.archives import rewrite_archive
from qdrant_lir.readers.prose.notation import decode_symbol_font, get_script_marker
from qdrant_lir.readers.prose.office import Element, convert_to_html, get_attribute, parse_xml

_NAMESPACE = "urn:oasis:names:tc:opendocument:xmlns:{}:1.0"
_DRAW, _TEXT, _PRESENTATION = map(_NAMESPACE.format, ("drawing", "text", "presentation"))


def convert_opendocument(data: bytes, format: anydoc.Format) -> list[str]:
    """Return the HTML of each slide, or of the whole text as one item."""
    archive = ZipFile(BytesIO(data))
    root, slide_marker = parse_xml(archive, "content.xml"), uuid4().hex
    _normalize_spans(root)
    for page in root.iterfind("{*}body/{*}presentation/{*}page"):
        page[:] = sorted(page, key=lambda shape: (_get_offset(shape, "y"), _get_offset(shape, "x")))
        # anydoc has no slide boundaries, but it starts each slide with its titles.
        frame = etree.Element(f"{{{_DRAW}}}frame", {f"{{{_PRESENTATION}}}class": "title"})
        text_box = etree.SubElement(frame, f"{{{_DRAW}}}text-box")
        etree.SubElement(text_box, f"{{{_TEXT}}}p").text = slide_marker
        page.insert(0, frame)
    markup = convert_to_html(
        rewrite_archive(archive, {"content.xml": etree.tostring(root)}), format
    )
    return re.split(rf"<h\d>{slide_marker}</h\d>", markup)[1:] or [markup]


def _normalize_spans(root: Element) -> None:
    """Mark superscripts, decode symbol fonts, and remove phonetic guides."""
    etree.strip_elements(root, "{*}ruby-text", with_tail=False)
    styles = {get_attribute(s, "name"): s.find("{*}text-properties") for s in root.iter("{*}style")}
    for span in root.iter("{*}span"):
        style = styles.get(get_attribute(span, "style-name"))
        text = decode_symbol_font(span.text or "", get_attribute(style, "font-name"))
        is_raised = re.match("super|[1-9]", get_attribute(style, "text-position"))
        span.text = get_script_marker("sup" if is_raised else "", "", text) + text


def _get_offset(shape: Element, axis: str) -> float:
    """Return the coordinate on `axis`. The shapes of one file use the same unit."""
    number = re.match(r"-?\d*\.?\d+", get_attribute(shape, axis))
    return float(number[0]) if number else float("inf")
