"""Batch and map iterables in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice

from qdrant_lir.concurrency.blas import SINGLE_THREAD_LIMIT


def iter_batches[T](
    items: Iterable[T], limit: int, size: Callable[[T], int] | None = None
) -> Iterator[list[T]]:
    """Yield batches whose total `size` is at most `limit`. A larger item is its own batch."""
    batch: list[T] = []
    total = 0
    for item in items:
        item_size = size(item) if size else 1
        if batch and total + item_size > limit:
            yield batch
            batch, total = [], 0
        batch.append(item)
        total += item_size
    if batch:
        yield batch


def map_threaded[T, R](
    function: Callable[[T], R], items: Iterable[T], threads: int, ahead: int
) -> Iterator[R]:
    """Map `function` over `items` in order, on a thread pool, at most `ahead` items early."""
    items = iter(items)
    first = list(islice(items, 2))
    if len(first) < 2:
        yield from map(function, first)
        return
    from threadpoolctl import ThreadpoolController

    controller = ThreadpoolController().select(user_api="blas")

    def call_with_blas_limit(item: T) -> R:
        # The limit is not kept across a yield, because the consumer may never resume.
        with SINGLE_THREAD_LIMIT.acquire(controller):
            return function(item)

    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in chain(first, items):
            pending.append(pool.submit(call_with_blas_limit, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
