from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy  # noqa: F401 (it loads BLAS)
import pytest
from threadpoolctl import ThreadpoolController

from qdrant_lir.concurrency.streams import map_threaded


@pytest.fixture
def blas_threads():
    """Yield a function that returns the BLAS thread counts, which start at 3."""
    blas = ThreadpoolController().select(user_api="blas")
    if not blas.lib_controllers:
        pytest.skip("this NumPy's BLAS has no thread setting")
    with ThreadPoolExecutor(1) as setter:  # A limit stays locked while its thread is alive.
        limit = setter.submit(blas.limit, limits=3).result()
    yield lambda: {library["num_threads"] for library in blas.info()}
    with ThreadPoolExecutor(1) as setter:
        setter.submit(limit.restore_original_limits).result()


def test_overlapping_calls_restore_the_blas_thread_count(blas_threads):
    began, may_end = [Event(), Event()], [Event(), Event()]

    def call(number):
        def work(_):
            began[number].set()
            assert may_end[number].wait(30)
            return blas_threads()

        return list(map_threaded(work, range(2), threads=2, ahead=2))

    with ThreadPoolExecutor(2) as callers:
        calls = []
        for number in range(2):
            calls.append(callers.submit(call, number))
            assert began[number].wait(30)
        for number in range(2):  # The first to begin is the first to end.
            may_end[number].set()
            assert calls[number].result() == [{1}, {1}]
    assert blas_threads() == {3}


def test_an_unfinished_stream_restores_the_blas_thread_count(blas_threads):
    stream = map_threaded(abs, range(10), threads=2, ahead=0)
    assert next(stream) == 0
    assert blas_threads() == {3}


def test_a_failing_function_restores_the_blas_thread_count(blas_threads):
    with pytest.raises(ZeroDivisionError):
        list(map_threaded(lambda number: 1 / number, range(10), threads=2, ahead=4))
    assert blas_threads() == {3}
