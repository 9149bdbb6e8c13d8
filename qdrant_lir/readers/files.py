"""Read files and directories as a stream of documents, and report what was skipped or failed."""

import codecs
import gzip
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import IO, Self, cast

from qdrant_lir import limits
from qdrant_lir.errors import InputError, UsageError, format_suggestion
from qdrant_lir.filesystem.paths import path_exists
from qdrant_lir.readers import directories, prose, tables
from qdrant_lir.readers.coverage import Coverage
from qdrant_lir.readers.fields import DocumentMaker, Fields, NoFieldError
from qdrant_lir.readers.file_metadata import read_file_metadata
from qdrant_lir.readers.origins import Origins, Tags
from qdrant_lir.readers.problems import describe_error, raise_problems
from qdrant_lir.readers.record_file import RecordFile
from qdrant_lir.readers.source import Source
from qdrant_lir.records import Document, make_relative_to_cwd, replace_surrogates

STDIN = Path("-")
FORMATS = {*tables.READERS, *prose.READERS}
_UNSTREAMED_FORMATS = {"json", *tables.WORKBOOKS, *prose.READERS}


class Files:
    """The documents in some files and directories. Iterate, then read `problems` and `skipped`."""

    _reads_documents = True  # False for queries, which get no inferred text and no file metadata

    def __init__(
        self,
        *paths: str | Path,
        id_field: str | None = None,
        text_field: str | Sequence[str] | None = None,
        title_field: str | None = None,
        encoding: str | None = None,
        format: str | None = None,
        exclude: Sequence[str] = (),
        root: str | Path | None = None,
        base_url: str | None = None,
        tag: Tags = (),
    ) -> None:
        _check_options(encoding, format)
        self._fields = Fields(id_field, text_field, title_field)
        self._encoding, self._format = encoding, format
        self._paths, self._exclude = list(map(Path, paths)), exclude
        self._origins = Origins(root, base_url, tag)
        self._discover_files(None)

    def _discover_files(self, only: set[Path] | None) -> None:
        self.problems: list[str] = []
        self.skipped: dict[str, str] = {}  # the reason, by path
        self.text_columns: dict[str, list[str]] = {}  # by path, where several were found
        self.covers = Coverage(self._origins.root, only)
        self._failed_files: set[Path] = set()
        self._files: dict[Path, bool] = {}  # whether the user named it
        self._ignored_by_parents: set[Path] = set()  # read only because their directory was named
        for path in self._paths:
            self._add_input_path(path, only)
        for path in self.covers.paths:  # A named path is read even if a directory walk skipped it.
            self.skipped.pop(_format_path(path), None)
        self._sizes = {file: _read_size(file) for file in self._files}
        self._total_bytes = sum(self._sizes.values())
        self._document_count = self._bytes_read = 0
        self._stream: IO[bytes] | None = None
        self._discovery_results = list(self.problems), dict(self.skipped)

    def restrict_to(self, changed: set[Path] | None) -> Self:
        """Return a fresh listing, restricted to the files under the resolved paths `changed`."""
        restricted = copy(self)
        restricted._discover_files(changed)
        return restricted

    def resolve_watch_paths(self) -> set[Path]:
        """Return the input paths, resolved. Raise UsageError if one cannot be watched."""
        for path in self._paths:
            if not (path.is_dir() or path.is_file()):
                raise UsageError(f"{path} is not a file or directory, and cannot be watched.")
        return {path.resolve() for path in self._paths}

    def __iter__(self) -> Iterator[Document]:
        """Yield the valid documents, and then raise InputError if anything failed."""
        yield from self.read()
        raise_problems(self.problems)

    def read(self) -> Iterator[Document]:
        """Yield the valid documents. Failures are not raised, but added to `problems`."""
        self.problems[:], skipped = self._discovery_results
        self.skipped, self.text_columns, self._failed_files = dict(skipped), {}, set()
        self._document_count = self._bytes_read = 0
        self.covers.complete_files.clear()
        for file, is_named in self._files.items():
            count_before = self._document_count
            try:
                is_explicit = is_named or file in self._ignored_by_parents
                has_metadata = self._reads_documents and file != STDIN and file.is_file()
                metadata = read_file_metadata(file) if has_metadata else {}
                for document in self._read_file(file, is_named):
                    self._document_count += 1
                    yield self._origins.annotate_document(
                        document, file, metadata, is_explicit=is_explicit
                    )
            except Exception as error:  # Each format's library has its own exception types.
                self._record_failure(file, "", error, is_named)
            self._bytes_read += self._sizes[file]
            if self._document_count > count_before and file not in self._failed_files:
                self._mark_complete(file)

    def read_other_records(self) -> Iterator[Document]:
        """Yield the records of the files that `restrict_to` left out."""
        if self.covers.is_partial:
            others = self.restrict_to(None)
            others._files = {
                file: is_named
                for file, is_named in others._files.items()
                if file not in self._files and self._select_format(file, is_named) in tables.READERS
            }
            yield from others.read()

    def estimate_count(self) -> int | None:
        """Estimate the number of documents from the bytes that those read so far have taken."""
        stream = self._stream
        bytes_read = self._bytes_read + (stream.tell() if stream and not stream.closed else 0)
        total = max(bytes_read, self._total_bytes)
        return round(self._document_count * total / bytes_read) if bytes_read else None

    def _add_input_path(self, path: Path, only: set[Path] | None) -> None:
        try:
            is_missing = path != STDIN and not path_exists(path)
        except OSError as error:
            self._record_failure(path, "", error, is_named=True)
            return
        if is_missing:
            self.problems.append(f"{path}: There is no such file or directory. Check the path.")
            return
        resolved = path.resolve() if path.is_dir() or path.is_file() else path
        self.covers.paths.add(resolved)
        self._origins.add_input_path(resolved)
        if path.is_dir():
            self._add_directory(resolved, only)
        elif only is None or resolved in only:
            self._files[resolved] = True

    def _add_directory(self, directory: Path, only: set[Path] | None) -> None:
        parent_rules = directories.read_parent_rules(directory)
        for file, reason in directories.walk_directory(directory, self._exclude, only):
            if isinstance(reason, OSError):
                self._record_failure(file, "", reason, is_named=False)
            elif reason or detect_format(file) not in FORMATS:
                self.skipped[_format_path(file)] = reason or "not a known format"
                if reason == directories.IGNORED:
                    self.covers.ignored_paths.add(Path(replace_surrogates(str(file))))
            else:
                self._files.setdefault(file, False)
                if directories.is_matched(parent_rules, file):
                    self._ignored_by_parents.add(file)

    def _select_format(self, file: Path, is_named: bool) -> str:
        is_regular = file != STDIN and file.is_file()
        return (is_named and self._format) or (detect_format(file) if is_regular else "jsonl")

    def _read_file(self, file: Path, is_named: bool) -> Iterator[Document]:
        is_regular, format = file != STDIN and file.is_file(), self._select_format(file, is_named)
        if format not in FORMATS:
            raise InputError(
                "Its format is not known. Name one with --format, such as jsonl or txt."
            )
        if is_regular and not file.stat().st_size:
            self._skip_empty(file, format)
            return
        with ExitStack() as stack:
            stream = sys.stdin.buffer if file == STDIN else stack.enter_context(file.open("rb"))
            if not is_regular:  # The readers seek, and a pipe cannot.
                pipe, stream = stream, stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(pipe, stream)
                self._sizes[file] = stream.tell()
                self._total_bytes += stream.tell()
                stream.seek(0)
            self._stream = stream
            if file.suffix.lower() == ".gz":
                stream = cast(IO[bytes], stack.enter_context(gzip.open(stream)))
            if format in _UNSTREAMED_FORMATS:
                _check_size(stream)
            # A directory often has data files that are no documents, but workbooks are for people.
            is_spreadsheet = format in tables.WORKBOOKS or (is_named and format not in tables.JSON)
            text_is_optional = is_spreadsheet and self._reads_documents and not self._fields.text
            fields = replace(self._fields, text_is_optional=text_is_optional)
            source = Source(stream, self._encoding, fields)
            origin = self._origins.get_source(file) if is_regular else ""
            if format in tables.READERS:
                yield from self._read_records(file, origin, format, source, is_named)
            else:
                yield from self._read_document(file, origin, format, source)

    def _read_records(
        self, file: Path, origin: str, format: str, source: Source, is_named: bool
    ) -> Iterator[Document]:
        display_path = _format_path(file)
        records = RecordFile(source, format, origin, display_path, self._reads_documents)
        yield from records.read()
        if records.text_columns:
            self.text_columns[display_path] = list(records.text_columns)
        if problems := records.list_problems():
            self._failed_files.add(file)
            self.problems += problems
        for location, error in records.list_textless_tables():
            self._record_failure(file, location, error, is_named and not records.document_count)
        if not records.document_count and file not in self._failed_files:
            self._skip_empty(file, format)

    def _read_document(
        self, file: Path, origin: str, format: str, source: Source
    ) -> Iterator[Document]:
        content, display_path = prose.read_content(source, format), _format_path(file)
        if content.text.strip():
            self.skipped |= {f"{display_path} {part}": why for part, why in content.skipped.items()}
            title = content.title or (file.name if origin else "")
            record = {"id": origin, "title": title, "text": content.text}
            yield content.apply_to(DocumentMaker(Fields(), origin)(record, display_path))
        elif content.skipped:  # It has content that was not read, such as scanned pages.
            self.skipped[display_path] = "; ".join(dict.fromkeys(content.skipped.values()))
        else:
            self._skip_empty(file, format)

    def _skip_empty(self, file: Path, format: str) -> None:
        self.skipped[_format_path(file)] = "empty"
        if format not in tables.READERS:  # An empty file of records may be a failed export.
            self._mark_complete(file)

    def _mark_complete(self, file: Path) -> None:
        self.covers.complete_files.add(replace_surrogates(str(file)))

    def _record_failure(self, file: Path, location: str, error: Exception, is_named: bool) -> None:
        self._failed_files.add(file)
        location = f"{_format_path(file)} {location}".rstrip()
        if isinstance(error, NoFieldError) and not is_named:
            self.skipped[location] = "no text field"
        else:
            self.problems.append(f"{location}: {describe_error(error)}")


def _read_size(file: Path) -> int:
    with suppress(OSError):  # If the file has just been deleted, reading it reports that.
        return file.stat().st_size if file.is_file() else 0
    return 0


def _check_size(stream: IO[bytes]) -> None:
    """Raise InputError if the decompressed size exceeds `limits.WHOLE_FILE`, without loading it."""
    stream.seek(limits.WHOLE_FILE)
    too_large = bool(stream.read(1))
    if not too_large and zipfile.is_zipfile(stream):
        with zipfile.ZipFile(stream) as package:
            too_large = any(part.file_size > limits.WHOLE_FILE for part in package.infolist())
    if too_large:
        raise InputError(
            f"It is past the limit of {limits.WHOLE_FILE >> 20} MiB, as it is or unpacked. "
            "Split it, or use JSON Lines or CSV."
        )
    stream.seek(0)


def _check_options(encoding: str | None, format: str | None) -> None:
    if format and format not in FORMATS:
        raise UsageError(f'Unknown format "{format}".{format_suggestion(format, FORMATS)}')
    try:
        codecs.lookup(encoding or "utf-8")
    except LookupError:
        raise UsageError(f'Unknown encoding "{encoding}". Try utf-8, cp1252 or cp949.') from None


def detect_format(file: Path) -> str:
    """Return the extension before any ".gz", or the entire name if it has none, such as README."""
    return file.name.lower().removesuffix(".gz").rpartition(".")[2]


def _format_path(file: Path) -> str:
    if file == STDIN:
        return "standard input"
    return replace_surrogates(make_relative_to_cwd(str(file)))
