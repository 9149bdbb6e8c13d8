"""Convert one file of records to documents, and report the records that failed."""

from collections.abc import Iterator, Sequence
from typing import Any

from qdrant_lir.errors import InputError
from qdrant_lir.readers import tables
from qdrant_lir.readers.fields import DocumentMaker, NoFieldError, TextlessRow
from qdrant_lir.readers.problems import RecordErrors, describe_error
from qdrant_lir.readers.rows import NoHeaderError
from qdrant_lir.readers.source import Records, Source
from qdrant_lir.readers.text_columns import add_text_columns
from qdrant_lir.records import Document


class RecordFile:
    """A record with no text is an error if others have text. If none has, the table is skipped."""

    def __init__(
        self, source: Source, format: str, origin: str, display_path: str, detects_prose: bool
    ) -> None:
        self._source, self._format, self._display_path = source, format, display_path
        self._detects_prose = detects_prose and not source.fields.text
        self._make_document = DocumentMaker(source.fields, origin, keep_tenant=True)
        self._invalid, self._textless = RecordErrors(display_path), RecordErrors(display_path)
        self._first_textless: list[tuple[str, NoFieldError]] = []
        self._textless_tables: list[tuple[str, NoFieldError]] = []
        self._file_problems: list[str] = []
        self.document_count = 0
        self.text_columns: dict[str, None] = {}  # an ordered set

    def read(self) -> Iterator[Document]:
        fields = self._source.fields
        found_fields: dict[str, None] = {}  # the named text fields that some record has
        for location, record, text_fields in self._read_with_text_fields():
            if document := self._convert_record(location, record, text_fields):
                self.document_count += 1
                self.text_columns |= dict.fromkeys(
                    record if isinstance(record, TextlessRow) else text_fields
                )
                found_fields |= dict.fromkeys(fields.find_text_fields(record))
                yield document
        try:
            if found_fields and not self._file_problems:
                fields.check_text_fields(found_fields)
        except NoFieldError as error:
            self._file_problems.append(f"{self._display_path}: {error}")

    def list_problems(self) -> list[str]:
        textless = self._textless.format_messages() if self.document_count else []
        return [*self._invalid.format_messages(), *textless, *self._file_problems]

    def list_textless_tables(self) -> list[tuple[str, NoFieldError]]:
        """Return the location and the error of each table that has no text field."""
        return self._textless_tables if self.document_count else self._first_textless

    def _read_with_text_fields(self) -> Iterator[tuple[str, Any, Sequence[str]]]:
        if self._detects_prose:
            is_json = self._format in tables.JSON
            return add_text_columns(self._read_records(), self._source.fields, is_json)
        return ((location, record, ()) for location, record in self._read_records())

    def _read_records(self) -> Records:
        """End at an error without raising it, so that the records read ahead are kept."""
        try:
            yield from tables.READERS[self._format](self._source)
        except NoHeaderError as error:
            yield "", error
        except Exception as error:  # Each format's library has its own exception types.
            self._file_problems.append(f"{self._display_path}: {describe_error(error)}")

    def _convert_record(
        self, location: str, record: object, text_fields: Sequence[str]
    ) -> Document | None:
        try:
            if not isinstance(record, InputError):
                return self._make_document(record, f"{self._display_path} {location}", text_fields)
            error = record
        except InputError as raised:
            error = raised
        if not isinstance(error, NoFieldError):
            self._invalid.add_error(location, error)
            return None
        self._first_textless = self._first_textless or [(location, error)]
        if isinstance(error, NoHeaderError):
            self._textless_tables.append((location, error))
        else:
            self._textless.add_error(location, error)
        return None
