"""`Index` for asyncio. Each method has the same signature, and runs on a thread."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial, wraps
from itertools import islice
from threading import Event
from typing import Any, Concatenate, Self

from qdrant_lir.concurrency.cancellation import CANCELLED
from qdrant_lir.index import Index

STREAM_BATCH = 64  # items fetched in one thread call


def _wrap_method[**P, T](
    method: Callable[Concatenate[Index, P], T], *, writes: bool = False
) -> Callable[Concatenate[AsyncIndex, P], Coroutine[Any, Any, T]]:
    @wraps(method)
    async def call_method(self: AsyncIndex, /, *arguments: P.args, **keywords: P.kwargs) -> T:
        given: Any = [a.sync if isinstance(a, AsyncIndex) else a for a in arguments]
        function = partial(method, self.sync, *given, **keywords)
        return await _run_in_thread(function, self._writer if writes else None)

    return call_method


def _wrap_iterator[**P, T](
    method: Callable[Concatenate[Index, P], Iterator[T]],
) -> Callable[Concatenate[AsyncIndex, P], AsyncIterator[T]]:
    @wraps(method)
    async def stream_items(
        self: AsyncIndex, /, *arguments: P.args, **keywords: P.kwargs
    ) -> AsyncIterator[T]:
        items = await asyncio.to_thread(method, self.sync, *arguments, **keywords)
        while batch := await asyncio.to_thread(lambda: list(islice(items, STREAM_BATCH))):
            for item in batch:
                yield item

    return stream_items


def _wrap_constructor[**P](
    method: Callable[P, Index],
) -> Callable[P, Coroutine[Any, Any, AsyncIndex]]:
    @wraps(method)
    async def open_index(*arguments: P.args, **keywords: P.kwargs) -> AsyncIndex:
        return AsyncIndex(await asyncio.to_thread(method, *arguments, **keywords))

    return open_index


async def _run_in_thread[T](function: Callable[[], T], executor: ThreadPoolExecutor | None) -> T:
    """Run `function` on `executor`. On cancellation, an ingest stops after its current batch."""
    cancelled, context = Event(), copy_context()
    context.run(CANCELLED.set, cancelled)
    try:
        return await asyncio.get_running_loop().run_in_executor(executor, context.run, function)
    except asyncio.CancelledError:
        cancelled.set()
        raise


class AsyncIndex:
    """`Index` for asyncio, with the same arguments. `sync` is the wrapped `Index`."""

    def __init__(self, index: Index) -> None:
        """Wrap an open `Index`, or get one from `open` or `connect`."""
        self.sync = index
        # Writes queue on this executor, so that they do not occupy the threads that searches need.
        self._writer = ThreadPoolExecutor(1, "qdrant-lir writes")

    def tenant(self, name: str) -> Self:
        """Return a view that is limited to the tenant `name`."""
        view = type(self)(self.sync.tenant(name))
        view._writer = self._writer
        return view

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.shield(self.close())

    open = staticmethod(_wrap_constructor(Index.open))
    connect = staticmethod(_wrap_constructor(Index.connect))
    close = _wrap_method(Index.close, writes=True)

    add = _wrap_method(Index.add, writes=True)
    ingest = _wrap_method(Index.ingest, writes=True)
    delete = _wrap_method(Index.delete, writes=True)
    update_metadata = _wrap_method(Index.update_metadata, writes=True)
    tune = _wrap_method(Index.tune, writes=True)
    add_stage = _wrap_method(Index.add_stage, writes=True)
    copy_to = _wrap_method(Index.copy_to, writes=True)
    check = _wrap_method(Index.check, writes=True)
    compact = _wrap_method(Index.compact, writes=True)
    upgrade = _wrap_method(Index.upgrade, writes=True)

    search = _wrap_method(Index.search)
    search_many = _wrap_method(Index.search_many)
    explain = _wrap_method(Index.explain)
    rerank = _wrap_method(Index.rerank)
    query_request = _wrap_method(Index.query_request)
    candidates = _wrap_method(Index.candidates)
    passage = _wrap_method(Index.passage)
    read_lines = _wrap_method(Index.read_lines)
    info = _wrap_method(Index.info)
    count = _wrap_method(Index.count)
    count_by = _wrap_method(Index.count_by)

    documents = _wrap_iterator(Index.documents)
    export = _wrap_iterator(Index.export)
    list = _wrap_iterator(Index.list)
