"""The line and the URL of a passage."""

import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from qdrant_lir.collection.payload import StoredPassage
from qdrant_lir.records import Passage, is_http_url

_BLANK_LINES = re.compile(r"\s*\n(?=[^\n]*\S)")


def add_location(stored: StoredPassage, document_url: str) -> Passage:
    """Return the passage as a hit shows it: with its `url`, and after its table's header.

    A passage that has a line number starts at its first line that is not blank.
    """
    passage = stored.passage
    if passage.line is not None and (blank := _BLANK_LINES.match(passage.text)):
        passage = replace(
            passage,
            text=passage.text[blank.end() :],
            start=passage.start + blank.end(),
            line=passage.line + blank[0].count("\n"),
        )
    if passage.table_header:
        passage = replace(passage, text=passage.table_header + passage.text)
    if not document_url:
        return passage
    fragment = f"page={passage.page}" if passage.page else quote(passage.anchor, safe="/:@,;=()")
    url = f"{document_url.partition('#')[0]}#{fragment}" if fragment else document_url
    return replace(passage, url=url)


def get_document_url(stored: StoredPassage) -> str:
    """Return the document's HTTP URL, or else its file's if the file is one document.

    Documents are not trusted, so an address of any other scheme, such as a script's, is not used.
    """
    version = stored.version
    for address in (version.url, stored.metadata.get("url")):
        if is_http_url(address):
            return str(address)
    if not version.source or version.id != version.source:
        return ""
    file = Path(version.source)
    return file.as_uri() if file.is_absolute() else quote(version.source)
