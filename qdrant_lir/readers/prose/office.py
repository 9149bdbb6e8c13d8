"""Convert office files to HTML with anydoc, and read their properties."""

from collections.abc import Iterable, Iterator
from html import escape
from io import BytesIO
from typing import Any
from zipfile import ZipFile

import anydoc
import olefile
from lxml import etree

from qdrant_lir.errors import InputError
from qdrant_lir.readers.prose.archives import ZIP_SIGNATURE
from qdrant_lir.readers.prose.elements import LIST_LABEL_ATTRIBUTE
from qdrant_lir.readers.prose.html import decode_html
from qdrant_lir.readers.prose.properties import PASSWORD_MESSAGE, clean_title, make_metadata

type Element = etree._Element

_LIST_TYPES = {"lower_alpha": "a", "upper_alpha": "A", "lower_roman": "i", "upper_roman": "I"}
_ENCRYPTED_PPT_TOKEN = b"\xdf\xc4\xd1\xf3"


def parse_xml(archive: ZipFile, name: str) -> Element:
    """Parse the member `name`. A missing member gives an empty element."""
    data = archive.read(name) if name in archive.NameToInfo else b"<missing/>"
    return etree.fromstring(data, etree.XMLParser(resolve_entities=False, huge_tree=True))


def get_attribute(element: Element | None, local_name: str) -> str:
    """Return an attribute in any namespace: strict and transitional OOXML use different ones."""
    attributes = () if element is None else element.items()
    return next((value for name, value in attributes if name.split("}")[-1] == local_name), "")


def read_properties(data: bytes) -> tuple[str, dict[str, Any]]:
    """Return the declared title and the metadata. Raise InputError if `data` is encrypted."""
    title = author = created = None
    if data.startswith(ZIP_SIGNATURE):
        archive = ZipFile(BytesIO(data))
        if parse_xml(archive, "META-INF/manifest.xml").find(".//{*}encryption-data") is not None:
            raise InputError(PASSWORD_MESSAGE)
        root = parse_xml(
            archive, "meta.xml" if "meta.xml" in archive.NameToInfo else "docProps/core.xml"
        )
        title = root.findtext(".//{*}title")
        author = root.findtext(".//{*}initial-creator") or root.findtext(".//{*}creator")
        created = root.findtext(".//{*}creation-date") or root.findtext(".//{*}created")
    elif data.startswith(olefile.MAGIC):
        storage = olefile.OleFileIO(BytesIO(data))
        user = (
            storage.openstream("Current User").read(16) if storage.exists("Current User") else b""
        )
        if storage.exists("EncryptedPackage") or user.endswith(_ENCRYPTED_PPT_TOKEN):
            raise InputError(PASSWORD_MESSAGE)
        summary = storage.get_metadata()
        encoding = f"cp{(summary.codepage or 1252) & 0xFFFF}"
        title, author = (
            decode_html(value, encoding) if isinstance(value, bytes) else value
            for value in (summary.title, summary.author)
        )
        created = f"{summary.create_time}Z"
    return clean_title(title), make_metadata(author, created)


def convert_to_html(data: bytes, format: anydoc.Format) -> str:
    """Return the body of the document, followed by its footnotes and endnotes."""
    try:
        document = anydoc.to_document(data, format)
    except anydoc.EncryptedError:
        raise InputError(PASSWORD_MESSAGE) from None
    notes = document.notes
    renderer = _HtmlRenderer({note.id: number for number, note in enumerate(notes, 1)})
    note_items = "".join(f"<li>{renderer.render_blocks(note.blocks)}</li>" for note in notes)
    return f"{renderer.render_blocks(document.blocks)}<ol>{note_items}</ol>"


class _HtmlRenderer:
    def __init__(self, note_numbers: dict[str, int]) -> None:
        self._note_numbers = note_numbers

    def render_blocks(self, blocks: Iterable[anydoc.Block]) -> str:
        return "".join(map(self._render_block, blocks))

    def _render_block(self, block: anydoc.Block) -> str:
        if table := block.table:
            rows = ("".join(map(self._render_cell, row)) for row in table.grid)
            return f"<table><tr>{'<tr>'.join(rows)}</table>"
        if item_list := block.list:
            tag = "ul" if item_list.marker == "bullet" else "ol"
            items = "".join(
                f'<li {LIST_LABEL_ATTRIBUTE}="{escape(item.marker_label or "")}">'
                f"{self.render_blocks(item.blocks)}</li>"
                for item in item_list.items
            )
            list_type = _LIST_TYPES.get(item_list.marker, "1")
            return f'<{tag} start="{item_list.start}" type="{list_type}">{items}</{tag}>'
        if block.kind == "block_quote":
            return self.render_blocks(block.blocks or ())
        tags = {"heading": f"h{min(block.level or 1, 6)}", "code_block": "pre"}
        tag = tags.get(block.kind, "p")
        text = escape(block.text or "") + "".join(self._render_inlines(block.content or ()))
        return f"<{tag}>{text}</{tag}>"

    def _render_cell(self, slot: anydoc.CellSlot) -> str:
        if not (cell := slot.cell):
            return ""
        spans = f'colspan="{cell.col_span}" rowspan="{cell.row_span}"'
        return f"<td {spans}>{self.render_blocks(cell.blocks)}</td>"

    def _render_inlines(self, inlines: Iterable[anydoc.Inline]) -> Iterator[str]:
        for inline in inlines:
            match inline.kind:
                case "text" if inline.style and inline.style.strike:
                    yield f"<del>{escape(inline.text or '')}</del>"
                case "text":
                    yield escape(inline.text or "")
                case "math":
                    yield f"${escape(inline.text or '')}$"
                case "link":
                    yield from self._render_inlines(inline.content or ())
                case "note_ref" if inline.note_id in self._note_numbers:
                    yield f"[{self._note_numbers[inline.note_id]}]"
                case "checkbox":
                    yield "☑ " if inline.checked else "☐ "
                case "line_break":
                    yield "<br>"
