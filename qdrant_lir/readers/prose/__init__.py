"""Formats that contain one document. Each reader module is imported on first use."""

from dataclasses import replace
from importlib import import_module
from io import BytesIO

from qdrant_lir import limits
from qdrant_lir.readers.prose.archives import check_archive_size, read_bytes
from qdrant_lir.readers.prose.content import Content
from qdrant_lir.readers.prose.worker import run_in_worker
from qdrant_lir.readers.source import Source

# Module name -> the formats that its `read_content(source, format)` accepts
_MODULES = {
    "text": "txt text log srt vtt readme license rst rest adoc asciidoc org tex latex ltx",
    "code": """
        toml yaml yml xml xsd xsl xslt ini cfg proto graphql gql sql sh bash zsh ksh fish ps1 psm1
        psd1 py pyi pyw pyx pxd js jsx mjs cjs ts mts cts tsx vue svelte css scss sass less c h cc
        cpp cxx c++ hh hpp hxx h++ inl ipp tpp cu cuh cs csx go rs java kt kts scala sc sbt swift m
        mm rb rake gemspec gemfile rakefile php phtml pl pm lua r jl dart ex exs erl hrl hs lhs ml
        mli clj cljs cljc zig tf hcl cmake mk makefile dockerfile containerfile
    """,
    "markdown": "md markdown mdx mdown mdwn mkd mkdn qmd rmd",
    "html": "html htm shtml xhtml xht",
    "pdf": "pdf",
    "word": "docx docm dotx dotm doc odt ott rtf",
    "slides": "pptx pptm ppsx ppsm potx ppt pps odp otp",
    "epub": "epub",
    "mail": "eml",
    "outlook": "msg",
    "notebook": "ipynb",
}
READERS = {format: module for module, formats in _MODULES.items() for format in formats.split()}
TIMEOUT_SECONDS = 60
TIMEOUT_SECONDS_PER_MIB = 20
MAX_TIMEOUT_SECONDS = 900


def read_content(source: Source, format: str) -> Content:
    """Parse `source` as `format`. Readers that use a native parser run in a worker process."""
    module = READERS[format]
    if module in ("text", "markdown"):
        return _call_reader(source, format)
    data = read_bytes(source, limits.MARKUP if module in ("html", "code") else limits.WHOLE_FILE)
    size = max(len(data), check_archive_size(data))
    timeout = min(TIMEOUT_SECONDS + TIMEOUT_SECONDS_PER_MIB * (size >> 20), MAX_TIMEOUT_SECONDS)
    return run_in_worker(timeout, _call_reader, replace(source, stream=BytesIO(data)), format)


def _call_reader(source: Source, format: str) -> Content:
    content: Content = import_module(f"{__name__}.{READERS[format]}").read_content(source, format)
    return content
