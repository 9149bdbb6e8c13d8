"""An open store and its model, shared by an `Index` and by all its tenants."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import RLock
from typing import Self

from qdrant_lir.collection import format1, stage_artifacts
from qdrant_lir.collection.manifest import Manifest
from qdrant_lir.collection.opening import (
    create_collection,
    open_collection,
    read_manifest,
    require_manifest,
)
from qdrant_lir.collection.payload_indexes import create_standard_indexes
from qdrant_lir.encoding.protocol import TextEncoder
from qdrant_lir.errors import NoIndexError, ReplacedError, StoreError
from qdrant_lir.settings import Settings
from qdrant_lir.stages.vectorizer import Vectorizer, prepare_new_index
from qdrant_lir.stores.locate import open_store
from qdrant_lir.stores.protocol import Store

log = logging.getLogger(__name__)


class IndexSession:
    def __init__(
        self, vectorizer: Vectorizer, settings: Settings, encoder: TextEncoder | None
    ) -> None:
        self.settings, self._vectorizer = settings, vectorizer
        self.store = vectorizer.collection.store
        self._given_encoder, self._write_lock, self._pid = encoder, RLock(), os.getpid()

    @classmethod
    def open(
        cls,
        settings: Settings,
        store: Store | None = None,
        *,
        create: bool,
        encoder: TextEncoder | None = None,
        template: Manifest | None = None,
    ) -> Self:
        """Open `store`, or the one that `settings` specify. A new index copies `template`."""
        loaded = encoder
        try:
            store = store or open_store(settings, create=False)
        except NoIndexError:
            if not create:
                raise
            if template is None:  # Validate the model and settings before creating a directory.
                template, loaded = prepare_new_index(settings, encoder)
            store = open_store(settings, create=True)
        try:
            if manifest := (read_manifest if create else require_manifest)(store):
                collection = open_collection(store, manifest)
            else:
                if template is None:
                    template, loaded = prepare_new_index(settings, encoder)
                collection = create_collection(store, template.to_migrated_format())
            return cls(Vectorizer(collection, settings, loaded), settings, encoder)
        except BaseException:
            store.close()
            raise

    @property
    def vectorizer(self) -> Vectorizer:
        """The vectorizer of the collection as of the last refresh."""
        if os.getpid() != self._pid:
            raise StoreError(
                f"The index {self.store.name} was opened before this process was forked, and its "
                "threads did not come along. Open it after the fork, or use the spawn start method."
            )
        return self._vectorizer

    @property
    def uses_implicit_model(self) -> bool:
        """Whether the index uses the default model without the user having chosen it."""
        is_explicit = self._given_encoder or self.settings.has_explicit_model
        return not is_explicit and self.vectorizer.manifest.settings.model == self.settings.model

    def run_read[T](self, action: Callable[[Vectorizer], T]) -> T:
        """Run `action`, refreshing and retrying once after an alias swap or a migration."""
        if self.vectorizer.collection.needs_migration:
            self.refresh_collection()
        try:
            return action(self._vectorizer)
        except ReplacedError:
            self.refresh_collection()
            return action(self._vectorizer)

    @contextmanager
    def lock_for_writing(
        self, *, migrate: bool = True, exclusive: bool = False, optional_indexes: bool = True
    ) -> Iterator[Vectorizer]:
        """Acquire the write lock, shared unless `exclusive`, and run a pending migration."""
        exclusive = exclusive or (migrate and self.vectorizer.collection.needs_migration)
        with self._write_lock, self.store.lock_for_writing(exclusive=exclusive):
            self._vectorizer.collection.ensure_not_replaced()
            self.refresh_collection()
            if migrate and self._vectorizer.collection.needs_migration:
                log.info("Upgrading %s to the new format. Nothing is encoded.", self.store.name)
                try:
                    format1.migrate_collection(self._vectorizer.collection)
                finally:
                    self.refresh_collection()
            if migrate:
                create_standard_indexes(self.store, optional=optional_indexes)
            yield self._vectorizer

    def refresh_collection(self) -> None:
        """Reload the collection if its manifest or its trained stages have changed."""
        old, manifest = self.vectorizer, require_manifest(self.store)
        if (
            manifest != old.manifest
            or stage_artifacts.list_trained_stages(self.store) != old.collection.trained_stages
        ):
            same_model = manifest.has_vectors_of(old.manifest)
            encoder = (old.loaded_encoder if same_model else None) or self._given_encoder
            self._vectorizer = Vectorizer(
                open_collection(self.store, manifest), self.settings, encoder
            )

    def close(self) -> None:
        if os.getpid() == self._pid:
            with self._write_lock:
                self.store.close()
