"""Markdown, with the line numbers of the file preserved."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from markdown_it import MarkdownIt
from markdown_it.token import Token

from qdrant_lir import limits
from qdrant_lir.readers.prose import html
from qdrant_lir.readers.prose.content import Content, collapse_whitespace
from qdrant_lir.readers.prose.front_matter import parse_front_matter
from qdrant_lir.readers.source import Source
from qdrant_lir.records import Section

_BLOCKS = MarkdownIt().disable("inline")  # Only headings need the slower inline rules.
_INLINE = MarkdownIt()
_INLINE_DATA = re.compile(
    r"data:[\w.+-]+/[\w.+-]+(?:;[\w=.-]+){0,4};base64,[\w+/=%]{64,}(?:\n[\w+/=]{60,})*"
)
_EXPLICIT_ANCHOR = re.compile(r"\{ ?#([^\s{}]+) ?\}$")
_HTML_HEADING = re.compile(r"<h[1-6][\s>]", re.IGNORECASE)
_NOT_PROSE = re.compile(r"import |export |\[\[?_?TOC|\{[%{]")
MAX_HEADING_LENGTH = 1000  # characters; longer text is a paragraph above a horizontal rule


def read_content(source: Source, format: str) -> Content:
    text = source.open_text().read(limits.MARKUP + 1)
    if len(text) > limits.MARKUP:
        return Content(text)  # `Document` rejects this length.
    metadata, end = parse_front_matter(text)
    body = parse_markdown(_keep_newlines(text[:end]) + text[end:])
    name = next((name for name in metadata if name.lower() == "title"), "")
    title = metadata.pop(name) if isinstance(metadata.get(name), str | int | float) else ""
    return replace(
        body,
        text=body.text if body.text.strip() else text,
        title=collapse_whitespace(str(title)) or body.title,
        metadata=metadata,
        lined=True,
    )


def parse_markdown(text: str) -> Content:
    """Find the sections of `text`. The first heading is the title unless prose precedes it."""
    text = _INLINE_DATA.sub(lambda data: _keep_newlines(data[0]), text)
    if len(text) > limits.TEXT:
        return Content(text)
    line_offsets = [0, *(end.end() for end in re.finditer(r"\r\n?|\n", text))]
    sections: list[Section] = []
    slugs: Counter[str] = Counter()
    has_preamble = False
    for token, next_token in pairwise([*_BLOCKS.parse(text), Token("end", "", 0)]):
        if token.level or not token.map:
            continue
        if token.type == "paragraph_open" and not sections and not has_preamble:
            has_preamble = _is_prose(next_token.content)
        for section in _iter_headings(token, next_token):
            anchor = section.anchor or _make_slug(section.heading, slugs)
            sections.append(replace(section, start=line_offsets[token.map[0]], anchor=anchor))
    title = sections[0].heading if sections and not has_preamble else ""
    return Content(text, title, sections, "markdown")


def _iter_headings(token: Token, next_token: Token) -> Iterator[Section]:
    if token.type == "heading_open" and len(next_token.content) <= MAX_HEADING_LENGTH:
        explicit_anchor = _EXPLICIT_ANCHOR.search(next_token.content)
        heading = _extract_plain_text(
            next_token.content[: explicit_anchor.start() if explicit_anchor else None]
        )
        yield Section(0, int(token.tag[1]), heading, explicit_anchor[1] if explicit_anchor else "")
    elif token.type == "html_block" and _HTML_HEADING.search(token.content):
        yield from html.parse_html(token.content).sections[:1]


def _parse_inline(text: str) -> list[Token]:
    return _INLINE.parseInline(text)[0].children or []


def _extract_plain_text(text: str) -> str:
    text_parts = (
        token.content if token.type in ("text", "code_inline") else " " * ("break" in token.type)
        for token in _parse_inline(text)
    )
    return collapse_whitespace("".join(text_parts))


def _is_prose(paragraph: str) -> bool:
    """Return whether `paragraph` has at least three words outside links and images."""
    link_depth = word_count = 0
    unreferenced = re.sub(r"\[[^][]*\]\[[^][]*\]", "", paragraph[:MAX_HEADING_LENGTH])
    for token in _parse_inline(unreferenced):
        link_depth += token.nesting if token.tag == "a" else 0
        if token.type == "text" and not link_depth:
            word_count += len(re.findall(r"\w{1,8}", token.content))
    return word_count > 2 and not _NOT_PROSE.match(paragraph)


def _make_slug(heading: str, slug_counts: Counter[str]) -> str:
    """Return the GitHub-style anchor of `heading`, and count it in `slug_counts`."""
    slug = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
    slug_counts[slug] += 1
    return slug if slug_counts[slug] == 1 else f"{slug}-{slug_counts[slug] - 1}"


def _keep_newlines(text: str) -> str:
    return "\n" * text.count("\n")
