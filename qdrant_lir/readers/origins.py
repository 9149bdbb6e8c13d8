"""Annotate documents with their origin: the root, the published URL, the file and the tags."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, urljoin

from qdrant_lir.errors import UsageError
from qdrant_lir.records import Document, is_http_url, make_relative_to_cwd, replace_surrogates

Tags = Mapping[str, Any] | Sequence[str] | str


class Origins:
    def __init__(self, root: str | Path | None, base_url: str | None, tags: Tags) -> None:
        if root is not None and not (str(root).strip() and Path(root).expanduser().is_dir()):
            raise UsageError(f'The root "{root}" is not a directory. Set --root above the files.')
        if base_url is not None and not is_http_url(base_url):
            raise UsageError(f'"{base_url}" is not an HTTP URL. Begin --base-url with https://.')
        self._root = None if root is None else Path(root).expanduser().resolve()
        self.root = replace_surrogates(str(self._root or ""))
        self._base_url = base_url and base_url.rstrip("/") + "/"
        self._tags = _parse_tags(tags)
        self._directories: dict[Path, None] = {}  # input directories and input files' parents
        self.get_source = lru_cache(maxsize=1)(self._get_source)

    def add_input_path(self, path: Path) -> None:
        if not (path.is_dir() or path.is_file()):  # standard input, or another pipe
            return
        if self._root and not path.is_relative_to(self._root):
            raise UsageError(
                f"{make_relative_to_cwd(str(path))} is not under the root {self.root}. "
                "Set --root to a directory above every path."
            )
        self._directories.setdefault(path if path.is_dir() else path.parent)

    def annotate_document(
        self, document: Document, file: Path, file_metadata: Mapping[str, Any], *, is_explicit: bool
    ) -> Document:
        """Add the root, URL and metadata. An exported document keeps those of its original file."""
        source = replace_surrogates(self.get_source(file))
        is_from_file = document.source == source
        metadata = {**document.metadata, **self._tags}
        if is_from_file and file_metadata.keys().isdisjoint(metadata):
            metadata |= file_metadata
        return replace(
            document,
            metadata=metadata,
            root=self.root if is_from_file else document.root,
            url=self._build_url(document, file, is_whole_file=document.id == source),
            explicit=is_explicit if is_from_file else document.explicit,
        )

    def _get_source(self, file: Path) -> str:
        if self._root and file.is_relative_to(self._root):
            return file.relative_to(self._root).as_posix()
        return str(file)

    def _build_url(self, document: Document, file: Path, *, is_whole_file: bool) -> str:
        """Return the URL of `document`. A `url` in its metadata takes precedence over the path."""
        if not self._base_url:
            return document.url
        if isinstance(url := document.metadata.get("url"), str) and url.strip():
            try:
                return urljoin(self._base_url, url.strip())
            except ValueError:  # such as https://[your-domain]/
                return document.url
        if not is_whole_file:
            return document.url
        site_root = self._root or next(filter(file.is_relative_to, self._directories))
        return self._base_url + quote(bytes(file.relative_to(site_root)))


def _parse_tags(tags: Tags) -> dict[str, Any]:
    """Parse KEY=VALUE `tags` to a mapping. A repeated key maps to a list of its values."""
    if isinstance(tags, Mapping):
        return dict(tags)
    values: dict[str, list[str]] = {}
    for tag in [tags] if isinstance(tags, str) else tags:
        key, _, value = map(str.strip, tag.partition("="))
        if not key or not value:
            raise UsageError(f'"{tag}" is not a tag. Write one like team=legal.')
        values.setdefault(key, []).append(value)
    return {key: items if items[1:] else items[0] for key, items in values.items()}
