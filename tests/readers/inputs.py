"""Write small inputs and read them back."""

import zipfile
from pathlib import Path

from qdrant_lir import Files
from qdrant_lir.readers.file_metadata import split_file_metadata

ODS_TYPE = "application/vnd.oasis.opendocument.spreadsheet"


def read_file(name, content=None, **options):
    """Return each document as (id, title, text, metadata), and the error messages."""
    if content is not None:
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    files = Files(name, **options)
    found = [(d.id, d.title, d.text, split_file_metadata(d)[0]) for d in files.read()]
    return found, files.problems


def read_document(name, content=None):
    """Return the only document of a file."""
    read_file(name, content)
    (parsed,) = Files(name)
    return parsed


def read_texts(name, content=None, **options):
    """Return the texts of a file, and assert that reading it reported no error."""
    documents, problems = read_file(name, content, **options)
    assert problems == []
    return [text for _, _, text, _ in documents]


def read_properties(name, content=None):
    """Return the `author` and `created` metadata of a file's document."""
    metadata = read_document(name, content).metadata
    return {key: metadata[key] for key in ("author", "created") if key in metadata}


def read_skipped(name):
    """Return the reason for each part of a file that was not read, by location."""
    list(files := Files(name))
    return files.skipped


def make_ods_cell(shown=None, value=None, attributes=""):
    if shown is None:
        return f"<table:table-cell {attributes}/>"
    kind = '"string"' if value is None else f'"float" office:value="{value}"'
    return (
        f"<table:table-cell office:value-type={kind} {attributes}>"
        f"<text:p>{shown}</text:p></table:table-cell>"
    )


def make_ods_row(*cells, repeated=1):
    return (
        f'<table:table-row table:number-rows-repeated="{repeated}">'
        f"{''.join(cells)}</table:table-row>"
    )


def write_ods(name, *rows):
    namespaces = " ".join(
        f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{prefix}:1.0"'
        for prefix in ("office", "table", "text", "manifest")
    )
    with zipfile.ZipFile(name, "w") as package:
        package.writestr("mimetype", ODS_TYPE)
        package.writestr("META-INF/manifest.xml", f"<manifest:manifest {namespaces}/>")
        package.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="Sheet">{"".join(rows)}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
