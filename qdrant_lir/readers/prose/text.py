"""Plain text and lightweight markup languages, verbatim."""

import re
from dataclasses import replace

from qdrant_lir import limits
from qdrant_lir.readers.prose.content import Content, find_opening_heading
from qdrant_lir.readers.source import Source
from qdrant_lir.records import Section

# The groups `mark` and `over` identify the heading style, which determines the level.
# An alternative without `mark` consumes a verbatim block, so that its lines are not headings.
_HEADINGS = {
    "rst": r"""(?<!.\n)^(?P<over>[-=~^"#*+]{3,}\n\ *)?(?P<heading>[^\s].{0,200})\n
               (?P<mark>[-=~^"#*+])(?P=mark){2,}\ *$""",
    "adoc": r"""^(?P<mark>={1,6})\ (?P<heading>\S.{0,200})$
                | ^(?P<fence>-{4,}+|\.{4,}+|\+{4,}+|/{4,}+|```)\w*\ *$
                  (?s:.*?)(?:^(?P=fence)\ *$|\Z)""",
    "org": r"""^(?P<mark>\*{1,6})\ (?P<heading>\S.{0,200})$
               | (?is:^\ *\#\+begin_(?:src|example).*?(?:^\ *\#\+end_|\Z))""",
    "tex": r"""^\\(?P<mark>chapter|(?:sub)*section)\*?\{(?P<heading>.{1,200}?)\}
               | ^\ *\\begin\{(?P<name>[Vv]erbatim\*?|lstlisting|minted|comment)\}
                 (?s:.*?)(?:\\end\{(?P=name)\}|\Z)""",
}
_FORMAT_ALIASES = {"rest": "rst", "asciidoc": "adoc", "latex": "tex", "ltx": "tex"}


def read_content(source: Source, format: str) -> Content:
    text = source.open_text().read(limits.TEXT + 1)
    if not (pattern := _HEADINGS.get(_FORMAT_ALIASES.get(format, format))):
        return Content(text, lined=True)
    levels: dict[tuple[str, bool], int] = {}  # each new style of heading is one level deeper
    sections = []
    for match in re.finditer(pattern, text, re.MULTILINE | re.VERBOSE):
        if not match["mark"]:
            continue
        style = match["mark"], bool(match.groupdict().get("over"))
        level = min(levels.setdefault(style, len(levels) + 1), 6)
        sections.append(Section(match.start(), level, match["heading"].strip()))
    content = Content(text, sections=sections, syntax="text", lined=True)
    return replace(content, title=find_opening_heading(content))
