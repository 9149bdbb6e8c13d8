"""EPUB books: the chapters in reading order."""

import posixpath
from urllib.parse import unquote
from xml.etree import ElementTree
from zipfile import ZipFile

from qdrant_lir.errors import InputError
from qdrant_lir.readers.prose import html
from qdrant_lir.readers.prose.content import Content, ContentBuilder
from qdrant_lir.readers.prose.properties import clean_title, make_metadata
from qdrant_lir.readers.source import Source


def read_content(source: Source, format: str) -> Content:
    book, builder = ZipFile(source.stream), ContentBuilder()
    container = ElementTree.fromstring(book.read("META-INF/container.xml"))
    path = container.findall(".//{*}rootfile")[0].attrib["full-path"]
    package = ElementTree.fromstring(book.read(path))
    items = {item.get("id"): item for item in package.iterfind("{*}manifest/{*}item")}
    names, encrypted_names, skipped = set(book.namelist()), _list_encrypted_files(book), {}
    for id in dict.fromkeys(
        entry.get("idref") for entry in package.iterfind("{*}spine/{*}itemref")
    ):
        if (item := items.get(id)) is None or "nav" in item.get("properties", "").split():
            continue
        name = posixpath.join(posixpath.dirname(path), unquote(item.attrib["href"]))
        if (name := posixpath.normpath(name)) in encrypted_names:
            raise InputError("Its chapters are encrypted. Use a copy without DRM.")
        if name not in names:
            skipped[f'chapter "{name}"'] = "missing from the book"
            continue
        builder.write_content(html.parse_html(html.decode_html(book.read(name))))
    dates = (
        date
        for date in package.iterfind(".//{*}date")
        if "modification" not in date.attrib.values()
    )
    metadata = make_metadata(None, next((date.text for date in dates), None))
    creators = (make_metadata(node.text, None) for node in package.iterfind(".//{*}creator"))
    if authors := [creator["author"] for creator in creators if creator]:
        metadata["author"] = authors
    title = clean_title(package.findtext(".//{*}title"))
    return builder.build_content(title=title, metadata=metadata, skipped=skipped)


def _list_encrypted_files(book: ZipFile) -> set[str]:
    if "META-INF/encryption.xml" not in book.namelist():
        return set()
    encryption = ElementTree.fromstring(book.read("META-INF/encryption.xml"))
    return {unquote(file.get("URI", "")) for file in encryption.iterfind(".//{*}CipherReference")}
