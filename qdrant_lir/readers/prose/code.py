"""Source files, verbatim. Each definition and its leading comments form a section."""

import re
from collections.abc import Iterator

from tree_sitter import Language, Node, Parser

from qdrant_lir import limits
from qdrant_lir.readers.prose.content import Content, collapse_whitespace
from qdrant_lir.readers.prose.grammars import SYNTAXES, load_grammar
from qdrant_lir.readers.source import Source
from qdrant_lir.records import DEFINITION, Section

# Node types follow one naming convention across the grammars.
_DEFINITION = re.compile(
    r"(\w*function|method|constructor|\w*class|struct|record|interface|impl|trait|enum|mod"
    r"|namespace|type_alias)_(definition|declaration|item|specifier)"
    r"|type_spec|(singleton_)?method|class|module"
)
_FUNCTION = re.compile("function|method|constructor")
_WRAPPER = re.compile(
    "decorated_definition|(export|expression)_statement|(lexical|variable|type|template)_declaration"
)
_CONDITIONAL = re.compile(r"preproc_(if|el)\w*|linkage_specification|declaration_list")
_LEADING = re.compile(r"\w*comment|attribute_item|decorator")
_UNINDENTED_BLOCK = re.compile(r"(?<=\n\n)(?!end\b|fi\b|done\b)[^\s})\]]")
# The Python grammar scans the rest of a run of comments at each line, which is quadratic.
# Joining the run into one line keeps all character offsets.
_LONG_COMMENT_RUN = re.compile(r"^[ \t]*+#.*+(?:\s++#.*+){32,}", re.MULTILINE)
MAX_DEPTH = 8

SectionStart = tuple[int, int, str]  # a section's row, depth and name


def read_content(source: Source, format: str) -> Content:
    text = source.open_text().read(limits.TEXT + 1)
    syntax = SYNTAXES.get(format, "code")
    sections = _find_definitions(text, syntax) or [
        Section(block.start(), DEFINITION, "") for block in _UNINDENTED_BLOCK.finditer(text)
    ]
    return Content(text, sections=sections, syntax=syntax, lined=True)


def _find_definitions(text: str, syntax: str) -> list[Section]:
    if len(text) > limits.PARSED or not (language := load_grammar(syntax)):
        return []
    if syntax == "python":
        text = _LONG_COMMENT_RUN.sub(lambda run: run[0].replace("\n", " "), text)
    tree = Parser(Language(language)).parse(text.encode(errors="replace"))
    line_offsets = [0, *(end.end() for end in re.finditer("\n", text))]
    sections: list[Section] = []
    for row, depth, name in _iter_section_starts(tree.root_node, 0):
        if not sections or line_offsets[row] > sections[-1].start:
            sections.append(Section(line_offsets[row], DEFINITION + depth, name))
    return sections


def _iter_section_starts(parent: Node, depth: int) -> Iterator[SectionStart]:
    """Yield each definition in `parent`, and an unnamed section for code that follows one."""
    comment_row: int | None = None
    last_row, in_definition = -1, False
    for node in _iter_members(parent):
        row = node.start_point[0]
        if _LEADING.fullmatch(node.type):
            if row > last_row and (comment_row is None or row > last_row + 1):
                comment_row = row
        else:
            name, body = _parse_definition(node)
            if row > last_row and (name or in_definition):
                yield row if comment_row is None else comment_row, depth, name
            if body and depth < MAX_DEPTH:
                yield from _iter_section_starts(body, depth + 1)
            comment_row, in_definition = None, bool(name)
        end_row, end_column = node.end_point
        last_row = end_row - (end_column == 0)


def _iter_members(parent: Node) -> Iterator[Node]:
    stack = parent.named_children[::-1]
    while stack:
        if _CONDITIONAL.fullmatch((node := stack.pop()).type):
            stack += node.named_children[::-1]
        else:
            yield node


def _parse_definition(node: Node) -> tuple[str, Node | None]:
    """Return the name that `node` defines, and its body if that can contain definitions."""
    while _WRAPPER.fullmatch(node.type) and node.named_children:
        node = node.named_children[-1]
    if _DEFINITION.fullmatch(node.type):
        body = None if _FUNCTION.search(node.type) else node.child_by_field_name("body")
        return _get_name(node), body
    value = _get_first_field(node, "value", "right")
    while value and value.type == "assignment_expression":  # a = b = function () {}
        value = _get_first_field(value, "right")
    return _get_name(node) if value and _FUNCTION.search(value.type) else "", None


def _get_name(node: Node) -> str:
    name = _get_first_field(node, "name", "declarator", "left", "type")
    while name and (inner := name.child_by_field_name("declarator")):
        name = inner
    return collapse_whitespace((name.text or b"").decode(errors="replace")) if name else ""


def _get_first_field(node: Node, *names: str) -> Node | None:
    return next(filter(None, map(node.child_by_field_name, names)), None)
