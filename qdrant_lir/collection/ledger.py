"""A SQLite list of an embedded index's documents, separate from the engine's files.

It is read only to identify the documents of a lost segment, so it may be missing or damaged.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from qdrant_lir.collection.payload import Version
from qdrant_lir.stores.protocol import Store

if TYPE_CHECKING:
    from sqlite3 import Connection

FILE = "ledger.sqlite"
_INSERT = "REPLACE INTO documents VALUES (?, ?, ?, ?)"


@dataclass(frozen=True, slots=True)
class Entry:
    """A document's id, source and tenant, as listed in `IntegrityReport.lost`."""

    id: str
    source: str
    tenant: str | None


class Ledger:
    def __init__(self, store: Store) -> None:
        self._file = store.directory and store.directory / FILE

    def add_versions(self, versions: Iterable[Version]) -> None:
        self._execute_statement(_INSERT, map(_build_row, versions))

    def remove_keys(self, keys: Iterable[str]) -> None:
        self._execute_statement("DELETE FROM documents WHERE key = ?", ((key,) for key in keys))

    def rewrite_entries(self, versions: Iterable[Version]) -> None:
        """Replace the file atomically with one that lists only `versions`."""
        if self._file:
            draft = self._file.with_name(f"{FILE}.draft")
            for file in self._file.parent.glob(f"{draft.name}*"):
                file.unlink()
            with _open_database(draft, "rwc") as database:
                database.execute(
                    "CREATE TABLE documents (key PRIMARY KEY, id, source, tenant) WITHOUT ROWID"
                )
                database.executemany(_INSERT, map(_build_row, versions))
            self._file.with_name(f"{FILE}-journal").unlink(missing_ok=True)
            draft.replace(self._file)

    def read_entries(self) -> dict[str, Entry] | None:
        """Return the entries by document key, or None if the ledger is unreadable."""
        import sqlite3

        with suppress(sqlite3.Error), _open_database(self._file, "rw") as database:
            return {key: Entry(*rest) for key, *rest in database.execute("SELECT * FROM documents")}
        return None

    def _execute_statement(self, statement: str, rows: Iterable[tuple[str | None, ...]]) -> None:
        if self._file:
            import sqlite3

            with suppress(sqlite3.Error), _open_database(self._file, "rw") as database:
                database.executemany(statement, rows)


@contextmanager
def _open_database(file: Path | None, mode: str) -> Iterator[Connection]:
    import sqlite3

    uri = f"{file and file.as_uri()}?mode={mode}"
    with closing(sqlite3.connect(uri, uri=True)) as database, database:
        database.execute("PRAGMA synchronous = OFF")
        yield database


def _build_row(version: Version) -> tuple[str | None, ...]:
    return version.key, version.id, version.source, version.tenant
