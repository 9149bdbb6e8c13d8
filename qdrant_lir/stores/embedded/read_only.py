"""Search an index in a read-only directory. The engine must write, so it opens a copy."""

import os
import tempfile
from contextlib import AbstractContextManager
from pathlib import Path

from qdrant_lir.errors import StoreError
from qdrant_lir.stores.embedded import directory as files
from qdrant_lir.stores.embedded.inventory import INVENTORY
from qdrant_lir.stores.embedded.salvage import copy_sparse
from qdrant_lir.stores.embedded.store import EmbeddedStore
from qdrant_lir.stores.types import Schema


def is_read_only_index(directory: Path) -> bool:
    """Return whether `directory` has an index that is not writable and has no owner process."""
    return (
        not os.access(directory, os.W_OK)
        and (directory / files.MANIFEST).exists()
        and not (directory / files.OWNER_FILE).exists()
    )


class ReadOnlyStore(EmbeddedStore):
    def __init__(self, directory: Path) -> None:
        self._source = directory.absolute()
        self._temporary = tempfile.TemporaryDirectory(prefix="qdrant-lir-")
        copy = Path(self._temporary.name, "index")
        with files.translate_errors(directory):
            for path in (self._source, *self._source.rglob("*")):
                target = copy / path.relative_to(self._source)
                if path.is_dir():
                    target.mkdir()
                elif path.name not in files.PROCESS_FILES:
                    copy_sparse(str(path), str(target))
                    stat = path.stat()  # The inventory skips a file whose mtime is unchanged.
                    os.utime(target, ns=(stat.st_atime_ns, stat.st_mtime_ns))
        super().__init__(copy, create=False, name=str(directory))

    def attach_schema(self, schema: Schema) -> None:
        super().attach_schema(schema)
        if (inventory := self._source / INVENTORY).exists():  # Any writer replaces this file.
            self.shard.track_identity(inventory)

    def lock_for_writing(self, *, exclusive: bool) -> AbstractContextManager[None]:
        raise StoreError(
            f"The directory {self.name} is read-only, so its index can only be searched. "
            "Allow writing, or copy it elsewhere."
        )

    def close(self) -> None:
        super().close()
        self._temporary.cleanup()
