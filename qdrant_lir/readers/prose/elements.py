"""Render an HTML element tree as text blocks and sections."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

from selectolax.lexbor import LexborNode

from qdrant_lir.readers.prose.boilerplate import BoilerplateFilter
from qdrant_lir.readers.prose.content import (
    Content,
    ContentBuilder,
    collapse_whitespace,
    fence_code,
)
from qdrant_lir.readers.prose.notation import format_list_number, get_script_marker
from qdrant_lir.readers.prose.tables import Cell, expand_spans, format_table
from qdrant_lir.records import DEFINITION, Section

LIST_LABEL_ATTRIBUTE = "data-lir-label"  # on <li>: a literal marker, such as "2.1"
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_BLOCKS = {
    *("address", "article", "aside", "blockquote", "caption", "center", "dd", "details", "dialog"),
    *("div", "dl", "dt", "fieldset", "figcaption", "figure", "footer", "form", "header", "hgroup"),
    *("hr", "legend", "li", "main", "menu", "nav", "ol", "option", "p", "pre", "section"),
    *("summary", "table", "td", "th", "tr", "ul", *_HEADINGS),
}
_LAYOUT = ", ".join(("table", "pre", *_HEADINGS))  # These mark a layout table.
_DELIMITERS = {
    **dict.fromkeys(("button", "img", "input", "label", "mtr", "mtd"), (" ", " ")),
    **dict.fromkeys(("del", "s", "strike"), (" ~~", "~~ ")),
}
_MATH_OPERATORS = {"msup": "^", "msub": "_", "mfrac": "/", "msubsup": " ", "mroot": " "}
_PERMALINK = re.compile(r"\s*[¶#§↑↩⚓🔗\u200b\uf0c1]?\ufe0e?\s*")
_SPACE = re.compile(r"[ \t\r\n\f\xa0]+")

# Nesting can exceed the recursion limit, so a visitor yields its children to an explicit stack.
Visit = Iterator[LexborNode]


def render_elements(body: LexborNode, boilerplate: BoilerplateFilter | None) -> Content:
    renderer = _Renderer(boilerplate)
    visits = [renderer.visit_block(body)]
    while visits:
        if (node := next(visits[-1], None)) is None:
            visits.pop()
        elif node.is_text_node:
            renderer.add_text(node.text_content or "")
        elif node.is_element_node:
            visits.append(renderer.visit_element(node, len(visits)))
    return renderer.builder.build_content()


class _Renderer:
    def __init__(self, boilerplate: BoilerplateFilter | None) -> None:
        self.builder = ContentBuilder()
        self._boilerplate = boilerplate
        self._text_parts: list[str] = []  # of the current block
        self._separator = "\n\n"  # precedes the current block
        self._marker = ""  # list marker of the current block
        self._anchor = ""  # the most recent anchor with no text after it
        self._closing_sections: list[Section] = []  # ends a preceding <dl>
        self._open_lists: list[tuple[int, str]] = []  # next item number, and <ol type> or ""
        self._table_rows: list[list[Cell]] = []  # not yet written
        self._definition_depth = self._main_depth = 0
        self._is_single_line = self._is_code = False

    def add_text(self, text: str) -> None:
        self._text_parts.append(text if self._is_code else _SPACE.sub(" ", text))
        if not text.isspace():
            self._anchor = ""

    def visit_element(self, node: LexborNode, depth: int) -> Visit:
        tag, attributes = node.tag or "", node.attributes
        if tag == "br":
            self._text_parts.append(" " if self._is_single_line else "\n")
        elif tag == "a" and _is_permalink(node) and not self._is_code:
            self._anchor = _get_anchor(node) or self._anchor
        elif tag not in _BLOCKS:
            self._anchor = _get_anchor(node) or self._anchor
            yield from self._visit_inline(node, tag)
        elif self._is_single_line or self._is_code:
            yield from self._visit_nested_block(node)
        elif not self._is_boilerplate(node, depth):
            self._flush_block()
            self._anchor = _get_anchor(node) or self._anchor
            is_content = BoilerplateFilter.is_main_content(tag, attributes.get("role"))
            self._main_depth += is_content
            yield from self._visit_structure(node, tag)
            self._main_depth -= is_content

    def visit_block(self, node: LexborNode) -> Visit:
        yield from node.iter(include_text=True)
        self._flush_block()

    def _visit_inline(self, node: LexborNode, tag: str) -> Visit:
        prefix, suffix = ("", "") if self._is_code else _DELIMITERS.get(tag, ("", ""))
        if tag in ("sup", "sub"):
            preceding_text = next(filter(None, reversed(self._text_parts)), "")
            prefix = get_script_marker(tag, preceding_text, node.text())
        self._text_parts.append(prefix)
        operator = _MATH_OPERATORS.get(tag)
        for index, child in enumerate(node.iter(include_text=not operator)):
            if operator and index:
                self._text_parts.append(operator)
            yield child
        self._text_parts.append(suffix)

    def _is_boilerplate(self, node: LexborNode, depth: int) -> bool:
        at_top = not self.builder.length and not self._main_depth
        boilerplate = self._boilerplate
        return bool(
            boilerplate and boilerplate.is_boilerplate(node, depth, bool(self._main_depth), at_top)
        )

    def _visit_structure(self, node: LexborNode, tag: str) -> Visit:
        if tag in _HEADINGS and not node.css_first("p, pre, table, ul"):  # else it is unclosed
            return self._visit_heading(node, _HEADINGS[tag])
        if tag == "dt":
            return self._visit_heading(node, DEFINITION + max(self._definition_depth - 1, 0))
        if tag == "tr" and not node.css_first(_LAYOUT):
            return self._visit_row(node)
        visits = {
            "pre": self._visit_code,
            "table": self._visit_table,
            "ul": self._visit_list,
            "ol": self._visit_list,
            "li": self._visit_item,
            "dl": self._visit_definition_list,
        }
        return visits.get(tag, self.visit_block)(node)

    def _visit_nested_block(self, node: LexborNode) -> Visit:
        """Visit a block element inside a heading, a table cell or <pre>."""
        if not self._is_code:
            self._text_parts.append(" ")
        yield from node.iter(include_text=True)
        last = next(filter(None, reversed(self._text_parts)), "\n") if self._is_code else ""
        if not last.endswith("\n"):
            self._text_parts.append("\n" if self._is_code else " ")

    def _visit_line(self, node: LexborNode) -> Visit:
        self._is_single_line = True
        yield from node.iter(include_text=True)
        self._is_single_line = False

    def _visit_heading(self, node: LexborNode, level: int) -> Visit:
        anchor = _find_heading_anchor(node) or self._anchor
        yield from self._visit_line(node)
        if heading := collapse_whitespace(self._pop_text()):
            self._write_block(heading, Section(0, level, heading, anchor))
            self._separator = "\n" if level >= DEFINITION else "\n\n"

    def _visit_table(self, node: LexborNode) -> Visit:
        self._flush_table()
        yield from self.visit_block(node)
        self._flush_table()

    def _visit_row(self, node: LexborNode) -> Visit:
        cells = []
        for cell in node.iter():
            if cell.tag in ("td", "th"):
                yield from self._visit_line(cell)
                spans = (_get_integer(cell, name, 1) or 1 for name in ("colspan", "rowspan"))
                cells.append(Cell(collapse_whitespace(self._pop_text()), *spans))
        self._table_rows.append(cells)

    def _visit_code(self, node: LexborNode) -> Visit:
        self._is_code = True
        yield from node.iter(include_text=True)
        self._is_code = False
        self._write_block(fence_code(self._pop_text()))

    def _visit_list(self, node: LexborNode) -> Visit:
        style = (node.attributes.get("type") or "1") if node.tag == "ol" else ""
        self._open_lists.append((_get_integer(node, "start", 1), style))
        yield from self.visit_block(node)
        self._open_lists.pop()
        self._separator = "\n\n"

    def _visit_item(self, node: LexborNode) -> Visit:
        number, style = self._open_lists[-1] if self._open_lists else (1, "")
        label = "-"
        if style:
            number = _get_integer(node, "value", number)
            label = f"{format_list_number(number, style)}."
            self._open_lists[-1] = number + 1, style
        self._marker = f"{node.attributes.get(LIST_LABEL_ATTRIBUTE) or label} "
        if len(self._open_lists) > 1:
            self._marker, self._separator = f"  {self._marker}", "\n"
        yield from self.visit_block(node)
        self._marker, self._separator = "", "\n"

    def _visit_definition_list(self, node: LexborNode) -> Visit:
        self._definition_depth += 1
        yield from self.visit_block(node)
        self._definition_depth -= 1
        self._closing_sections = [Section(0, DEFINITION + self._definition_depth, "")]

    def _pop_text(self) -> str:
        text, self._text_parts = "".join(self._text_parts), []
        return text

    def _flush_block(self) -> None:
        if self._text_parts and (
            text := "\n".join(map(collapse_whitespace, self._pop_text().split("\n"))).strip()
        ):
            self._write_block(self._marker + text)

    def _flush_table(self) -> None:
        if rows := self._table_rows:
            self._table_rows, self._separator = [], "\n\n"
            self._write_block(format_table(expand_spans(rows)))

    def _write_block(self, text: str, section: Section | None = None) -> None:
        if text:
            self._flush_table()
            self.builder.append_text(
                text, [section] if section else self._closing_sections, self._separator
            )
            self._separator, self._marker, self._closing_sections = "\n\n", "", []


def _get_integer(node: LexborNode, attribute: str, default: int) -> int:
    value = (node.attributes.get(attribute) or "").strip()
    return int(value) if re.fullmatch("[0-9]{1,9}", value) else default


def _is_permalink(link: LexborNode) -> bool:
    """Return whether `link` is a fragment link whose text is a symbol or empty."""
    return "#" in (link.attributes.get("href") or "") and bool(_PERMALINK.fullmatch(link.text()))


def _get_anchor(node: LexborNode) -> str:
    attributes = node.attributes
    return attributes.get("id") or (node.tag == "a" and attributes.get("name")) or ""


def _find_heading_anchor(heading: LexborNode) -> str:
    links = (link for link in heading.css("a[href^='#']") if _is_permalink(link))
    permalink = next((unquote(link.attributes["href"] or "")[1:] for link in links), "")
    inner = heading.css_first("[id], a[name]")
    return _get_anchor(heading) or permalink or (_get_anchor(inner) if inner else "")
