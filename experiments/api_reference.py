"""Generate docs/api.md from the signatures, docstrings and field comments of the public classes.

python -m experiments.api_reference
"""

import ast
import inspect
import textwrap
from collections.abc import Iterator
from pathlib import Path

import qdrant_lir
from qdrant_lir.collection.ledger import Entry
from qdrant_lir.encoding.tokens import Embedding
from qdrant_lir.evaluation.tuning import TuningReport
from qdrant_lir.ingest.repair import IntegrityReport
from qdrant_lir.ingest.report import Report
from qdrant_lir.records import Listing, Match, Passage
from qdrant_lir.search.explain import Alignment
from qdrant_lir.settings import keywords

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
MAX_LINE_LENGTH = 100
INTRODUCTION = """# API reference

`python -m experiments.api_reference` generates this page from the source. Methods that it does
not list are internal."""
EXPORTED_NAMES = sorted(set(qdrant_lir.__all__) - {"LirError"}, key=lambda n: (n != "Index", n))
SECTIONS = {
    "Exported from `qdrant_lir`": [getattr(qdrant_lir, name) for name in EXPORTED_NAMES],
    "Results": [Passage, Match, Listing, Alignment, Embedding],
    "Reports": [Report, IntegrityReport, Entry, TuningReport],
    "Keyword arguments": [
        *(keywords.SearchKeywords, keywords.FilterKeywords, keywords.RequestKeywords),
        *(keywords.ConnectKeywords, keywords.OpenKeywords),
    ],
}
# These classes have further methods, which only the package's other modules call.
PUBLIC_METHODS = {
    "Encoder": {"load", "encode_queries", "encode_passages"},
    "Files": {"__init__", "read"},
}
INTERNAL_METHODS = {"open_for_source", "from_settings", "manifest", "store"}


def render_page() -> str:
    blocks = [INTRODUCTION]
    for heading, classes in SECTIONS.items():
        blocks += [f"## {heading}", *(block for cls in classes for block in render_class(cls))]
    blocks += ["## Exceptions", "These are in `qdrant_lir.errors`, and `LirError` is exported."]
    blocks.append("\n".join(render_exception_tree(qdrant_lir.LirError)))
    return "\n\n".join(blocks) + "\n"


def render_class(cls: type) -> Iterator[str]:
    source = textwrap.dedent(inspect.getsource(cls))
    (definition,) = ast.parse(source).body
    is_exported = cls.__name__ in qdrant_lir.__all__
    yield f"### `{cls.__name__}`" + ("" if is_exported else f", in `{cls.__module__}`")
    yield from filter(None, [ast.get_docstring(definition)])
    if fields := list(render_fields(definition, source.splitlines())):
        bases = ", ".join(map(ast.unparse, definition.bases))
        header = f"class {cls.__name__}({bases}):" if bases else f"class {cls.__name__}:"
        yield format_code("\n    ".join([header, *fields]))
    if cls is qdrant_lir.AsyncIndex:
        wrapped = [node.targets[0].id for node in definition.body if isinstance(node, ast.Assign)]
        yield textwrap.fill(f"Methods: `{'`, `'.join(wrapped)}`.", MAX_LINE_LENGTH)
    for node in definition.body:
        if isinstance(node, ast.FunctionDef) and is_documented(node, cls):
            yield format_code(format_signature(node, cls.__name__))
            yield from filter(None, [ast.get_docstring(node)])


def is_documented(method: ast.FunctionDef, cls: type) -> bool:
    if cls.__name__ in PUBLIC_METHODS:
        return method.name in PUBLIC_METHODS[cls.__name__]
    is_public = method.name == "__init__" or not method.name.startswith("_")
    return is_public and method.name not in INTERNAL_METHODS and bool(ast.get_docstring(method))


def render_fields(definition: ast.ClassDef, lines: list[str]) -> Iterator[str]:
    """Yield each public field with its type, its default, and the comment beside or above it."""
    for node in definition.body:
        if not isinstance(node, ast.AnnAssign) or node.target.id.startswith("_"):
            continue
        if (previous_line := lines[node.lineno - 2].strip()).startswith("#"):
            yield previous_line
        default = f" = {format_default(node.value)}" if node.value else ""
        comment = lines[node.end_lineno - 1].encode()[node.end_col_offset :].decode()
        yield f"{node.target.id}: {ast.unparse(node.annotation)}{default}{comment}"


def format_default(value: ast.expr) -> str:
    if isinstance(value, ast.Call) and ast.unparse(value.func) == "field":
        options = {keyword.arg: ast.unparse(keyword.value) for keyword in value.keywords}
        return options.get("default") or {"list": "[]", "dict": "{}"}[options["default_factory"]]
    return ast.unparse(value)


def format_signature(method: ast.FunctionDef, class_name: str) -> str:
    decorators = set(map(ast.unparse, method.decorator_list))
    return_type = ast.unparse(method.returns).replace("builtins.", "").replace("'", "")
    if decorators & {"property", "cached_property"}:
        return f"{class_name}.{method.name}: {return_type}"
    if "staticmethod" not in decorators:
        (method.args.posonlyargs or method.args.args).pop(0)
    prefix, suffix = f"{class_name}.{method.name}(", f") -> {return_type}"
    if method.name == "__init__":
        prefix, suffix = f"{class_name}(", ")"
    parameters = ast.unparse(method.args).replace("=", " = ")
    if len(line := prefix + parameters + suffix) <= MAX_LINE_LENGTH:
        return line
    return "\n".join([prefix, *wrap_parameters(parameters), suffix])


def wrap_parameters(parameters: str) -> Iterator[str]:
    """Yield one indented line for each parameter, splitting only at commas outside brackets."""
    pending: list[str] = []
    for part in parameters.split(", "):
        text = ", ".join(pending := [*pending, part])
        if sum(map(text.count, "[(")) == sum(map(text.count, ")]")):
            yield f"    {text},"
            pending = []


def format_code(code: str) -> str:
    return f"```text\n{code}\n```"


def render_exception_tree(cls: type, depth: int = 0) -> Iterator[str]:
    builtin = " (also a `ValueError`)" if ValueError in cls.__bases__ else ""
    yield f"{'  ' * depth}- `{cls.__name__}`{builtin}: {cls.__doc__}"
    for subclass in cls.__subclasses__():
        if subclass.__module__ == cls.__module__:
            yield from render_exception_tree(subclass, depth + 1)


if __name__ == "__main__":
    PAGE.write_text(render_page(), encoding="utf-8")
