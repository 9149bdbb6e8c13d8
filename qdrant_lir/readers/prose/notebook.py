"""Jupyter notebooks: the prose, the code and the outputs that are text."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from qdrant_lir import limits
from qdrant_lir.errors import InputError
from qdrant_lir.readers.prose import html, markdown
from qdrant_lir.readers.prose.content import Content, fence_code
from qdrant_lir.readers.source import Source

_ANSI_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_PLACEHOLDER = re.compile(r"\[?<[^\n]*>\]?")  # such as <Figure size 640x480>


def read_content(source: Source, format: str) -> Content:
    notebook = json.loads(source.open_text().read(limits.WHOLE_FILE))
    if not isinstance(notebook, dict) or "cells" not in notebook:
        raise InputError("It is not a notebook of format 4. Save it again with Jupyter.")
    language = notebook.get("metadata", {}).get("language_info", {}).get("name", "")
    blocks = (block for cell in notebook["cells"] for block in _iter_cell_blocks(cell, language))
    return markdown.parse_markdown("\n\n".join(block for block in blocks if block.strip()))


def _iter_cell_blocks(cell: Mapping[str, Any], language: str) -> Iterator[str]:
    text = "".join(cell.get("source", ""))
    yield fence_code(text, language) if cell.get("cell_type") == "code" else text.rstrip()
    outputs = defaultdict[object, list[str]](list)  # One stream is stored as many outputs.
    for index, output in enumerate(cell.get("outputs", ())):
        outputs[output.get("name", index)].append(_extract_output_text(output))
    for texts in outputs.values():
        lines = _ANSI_ESCAPE.sub("", "".join(texts)).replace("\b", "\r").split("\n")
        # A progress bar redraws its line after a carriage return or backspaces.
        text = "\n".join(line.rstrip().rpartition("\r")[2] for line in lines)
        yield fence_code(text)


def _extract_output_text(output: Mapping[str, Any]) -> str:
    if "ename" in output:
        return f"{output['ename']}: {output.get('evalue', '')}"
    data = output.get("data", {})
    text = "".join(output.get("text") or data.get("text/plain", ""))
    if data and (not text or _PLACEHOLDER.fullmatch(text)):
        markdown_text = "".join(data.get("text/markdown", ""))
        return markdown_text or html.parse_html("".join(data.get("text/html", ""))).text
    return text
