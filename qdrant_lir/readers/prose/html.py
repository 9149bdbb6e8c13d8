"""The visible text of an HTML page. The office, EPUB and mail readers also use this parser."""

import re
from contextlib import suppress
from dataclasses import replace
from io import BytesIO

from selectolax.lexbor import LexborHTMLParser

from qdrant_lir.filesystem.decoding import open_text_stream
from qdrant_lir.readers.prose.boilerplate import BoilerplateFilter
from qdrant_lir.readers.prose.content import Content, collapse_whitespace
from qdrant_lir.readers.prose.elements import render_elements
from qdrant_lir.readers.prose.properties import make_metadata
from qdrant_lir.readers.source import Source

_CHARSET_DECLARATION = re.compile(
    rb"""<(?:meta\s[^<>]{0,200}charset|\?xml\s[^<>]{0,200}encoding)\s*=\s*["']?([\w-]+)""",
    re.IGNORECASE,
)
# Browsers decode these charset labels with a superset encoding.
_ENCODING_SUPERSETS = {
    **dict.fromkeys(("iso-8859-1", "latin1", "us-ascii"), "cp1252"),
    **dict.fromkeys(("gb2312", "gbk"), "gb18030"),
    **dict.fromkeys(("euc-kr", "ks_c_5601-1987"), "cp949"),
    **dict.fromkeys(("shift_jis", "x-sjis"), "cp932"),
    "iso-8859-9": "cp1254",
    "windows-874": "cp874",
    "utf-16": "utf-8",
}
# XHTML can self-close these tags, which an HTML parser treats as unclosed.
_SELF_CLOSED = re.compile(r"<(title|script|style|textarea|iframe|a|span)(\s[^<>]*)?/>")
_AUTHOR_NAMES = "author", "dc.creator", "dcterms.creator", "citation_author"
_CREATED_NAMES = (
    *("dcterms.created", "dc.date.created", "created", "article:published_time", "datepublished"),
    *("dcterms.date", "dc.date", "date"),
)
_INVISIBLE = (
    "script, style, template, svg, iframe, noembed, noframes, datalist, title, "
    "rp, rt, rtc, annotation, annotation-xml"
)


def read_content(source: Source, format: str) -> Content:
    content = source.stream.read()
    if source.encoding:
        return parse_html(
            open_text_stream(BytesIO(content), source.encoding).read(), drop_boilerplate=True
        )
    return parse_html(decode_html(content), drop_boilerplate=True)


def decode_html(content: bytes, charset: str | None = None) -> str:
    """Decode with `charset` or the declared charset. If decoding fails, detect the encoding."""
    if not charset and (declared := _CHARSET_DECLARATION.search(content, 0, 2**16)):
        charset = declared[1].decode()
    if charset:
        # Text that was saved again as UTF-8 often keeps its old declaration.
        for encoding in ("utf-8",) * (not content.isascii()) + (charset.lower(),):
            with suppress(UnicodeError, LookupError):
                return open_text_stream(
                    BytesIO(content), _ENCODING_SUPERSETS.get(encoding, encoding)
                ).read()
    return open_text_stream(BytesIO(content)).read()


def parse_html(markup: str, *, drop_boilerplate: bool = False) -> Content:
    page = LexborHTMLParser(_SELF_CLOSED.sub(r"<\1\2></\1>", markup))
    title_node = page.css_first("title:not(svg title)")
    title = collapse_whitespace(title_node.text()) if title_node else ""
    if not (body := page.body):
        return Content("", title)
    for node in reversed(body.css(_INVISIBLE)):
        node.decompose()
    content = render_elements(body, BoilerplateFilter(body) if drop_boilerplate else None)
    if drop_boilerplate and not content.text:  # The page has only boilerplate.
        content = render_elements(body, None)
    first_heading = next(
        (section.heading for section in content.sections if section.level == 1), ""
    )
    metadata = make_metadata(_find_meta(page, _AUTHOR_NAMES), _find_meta(page, _CREATED_NAMES))
    return replace(content, title=title or first_heading or content.title, metadata=metadata)


def _find_meta(page: LexborHTMLParser, names: tuple[str, ...]) -> str | None:
    """Return the content of the <meta> element that has the earliest of `names`."""
    values = {
        (tag.get("name") or tag.get("property") or tag.get("itemprop") or "").lower(): tag[
            "content"
        ]
        for tag in (node.attributes for node in reversed(page.css("meta[content]")))
    }
    return next(filter(None, map(values.get, names)), None)
