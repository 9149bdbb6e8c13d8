"""Word-processor files: the body and its notes, then the headers, footers and comments."""

import posixpath
import re
import struct
from contextlib import suppress
from dataclasses import dataclass, field, replace
from email import message_from_bytes, policy
from html import escape
from io import BytesIO
from typing import cast
from urllib.parse import unquote
from uuid import uuid4
from zipfile import ZipFile

import anydoc
import office_oxide
from lxml import etree

from qdrant_lir.errors import InputError
from qdrant_lir.readers.prose import word_xml
from qdrant_lir.readers.prose.archives import ZIP_SIGNATURE, check_archive_size, rewrite_archive
from qdrant_lir.readers.prose.content import Content, ContentBuilder
from qdrant_lir.readers.prose.html import decode_html, parse_html
from qdrant_lir.readers.prose.office import (
    convert_to_html,
    get_attribute,
    parse_xml,
    read_properties,
)
from qdrant_lir.readers.prose.opendocument import convert_opendocument
from qdrant_lir.readers.source import Source
from qdrant_lir.records import Section

_BODY_PART = re.compile(r"word/(document|footnotes|endnotes)\d*\.xml")
_MARGIN_PART = re.compile(r"word/(header|footer|comments)\d*\.xml")  # anydoc does not read these.
_RTF_EXPONENT = re.compile(rb"\\super(?:\s*+\\[a-z]++-?\d*+){0,30}+\s++(?=[-+]?\d)")
_MIME_HEADER = re.compile(rb"^MIME-Version:", re.IGNORECASE | re.MULTILINE)


def read_content(source: Source, format: str) -> Content:
    data, converter, builder = source.stream.read(), _Converter(), ContentBuilder()
    title, metadata = read_properties(data)
    if (markup := converter.convert_document(data)) is None:
        raise InputError(f"It is not a valid .{format} file. Repair or exclude it.")
    body = parse_html(markup)
    builder.write_content(body)
    margin_text = "\n\n".join(dict.fromkeys(converter.margin_paragraphs))
    builder.append_text(margin_text, [Section(0, 1, "")] if body.sections else [])
    content = builder.build_content(metadata=metadata, skipped=converter.skipped)
    return replace(content, title=converter.title or content.title or title)


@dataclass
class _Converter:
    """Converts a file, and the files that it embeds as `altChunk` parts, to HTML."""

    title: str = ""  # the first paragraph in the style "Title"
    margin_paragraphs: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)

    def convert_document(self, data: bytes) -> str | None:
        """Detect the format by content: a .doc file is often RTF, HTML or MHTML."""
        match anydoc.format_from_bytes(data):
            case "odt":
                return "".join(convert_opendocument(data, "odt"))
            case "rtf":
                return convert_to_html(_normalize_rtf(data), "rtf")
            case "doc":
                return self._convert_doc(data)
        if data.startswith(ZIP_SIGNATURE):
            check_archive_size(data)
            return self._convert_docx(ZipFile(BytesIO(data)))
        if _MIME_HEADER.search(data, 0, 1024):
            body = message_from_bytes(data, policy=policy.default).get_body(("html",))
            payload = cast(bytes, body.get_payload(decode=True)) if body else b""
            return decode_html(payload, body.get_content_charset()) if body else None
        is_html = re.match(rb"[\s\0\xef\xbb\xbf\xfe\xff]*<", data)
        return decode_html(data) if is_html else None

    def _convert_doc(self, data: bytes) -> str:
        """Convert the body with anydoc. Only office-oxide reads the text boxes and headers."""
        markup = convert_to_html(data, "doc")
        body_words = set(re.findall(r"\w+", parse_html(markup).text))
        with suppress(office_oxide.OfficeOxideError):
            lines = office_oxide.Document.from_bytes(data, "doc").plain_text().splitlines()
            self.margin_paragraphs += (
                line.strip() for line in lines if set(re.findall(r"\w+", line)) - body_words
            )
        return markup

    def _convert_docx(self, archive: ZipFile) -> str:
        styles, marker = parse_xml(archive, "word/styles.xml"), uuid4().hex
        replacements, chunks = {}, list[str]()
        for name in filter(_MARGIN_PART.fullmatch, archive.namelist()):
            word_xml.normalize_part(root := parse_xml(archive, name), styles)
            self.margin_paragraphs += word_xml.iter_paragraph_texts(root)
        for name in filter(_BODY_PART.fullmatch, archive.namelist()):
            word_xml.normalize_part(root := parse_xml(archive, name), styles)
            self.title = self.title or word_xml.find_title(root, styles)
            relationships = parse_xml(archive, f"word/_rels/{posixpath.basename(name)}.rels")
            targets = {item.get("Id"): item.get("Target", "") for item in relationships}
            for chunk in list(root.iter("{*}altChunk")):
                target = unquote(targets.get(get_attribute(chunk, "id"), ""))
                word_xml.replace_with_paragraph(chunk, f"{marker}:{len(chunks)}")
                chunks.append(self._convert_chunk(archive, posixpath.join("/word", target)))
            for embedded in root.iter("{*}OLEObject"):
                self.skipped[f'object "{embedded.get("ProgID", "")}"'] = "an embedded object"
            replacements[name] = etree.tostring(root)
        markup = convert_to_html(rewrite_archive(archive, replacements), "docx")
        return re.sub(rf"<p>{marker}:(\d+)</p>", lambda match: chunks[int(match[1])], markup)

    def _convert_chunk(self, archive: ZipFile, path: str) -> str:
        name = posixpath.normpath(path).lstrip("/")
        if name in archive.NameToInfo:
            data = archive.read(name)
            if name.lower().endswith(".txt"):
                return "<p>{}</p>".format(escape(decode_html(data)).replace("\n", "<br>"))
            if name.lower().endswith((".htm", ".html", ".xhtml")):
                return f"<div>{decode_html(data)}</div>"
            if (markup := self.convert_document(data)) is not None:
                return f"<div>{markup}</div>"
        self.skipped[f'part "{name}"'] = "an embedded part that is missing or of an unknown format"
        return ""


def _normalize_rtf(data: bytes) -> bytes:
    """Mark exponents, and escape raw UTF-8, which anydoc would decode with the code page."""
    if not data.isascii() and b"\\bin" not in data:
        with suppress(UnicodeDecodeError):
            data = re.sub(r"[^\0-\x7f]+", _escape_rtf, data.decode("utf-8-sig")).encode()
    return _RTF_EXPONENT.sub(rb"\g<0>^", data)


def _escape_rtf(match: re.Match[str]) -> str:
    code_units = struct.iter_unpack("<h", match[0].encode("utf-16-le"))
    return r"{\uc0" + "".join(rf"\u{unit}" for (unit,) in code_units) + "}"
