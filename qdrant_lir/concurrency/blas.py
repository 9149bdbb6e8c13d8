"""Limit BLAS to one thread while a thread pool uses the cores."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Event, Lock, Thread
from typing import Any


class SharedLimit:
    """A reference-counted BLAS thread limit, which applies to the entire process."""

    def __init__(self) -> None:
        self._reset_state()
        if hasattr(os, "register_at_fork"):  # Reset the reference count in a child.
            os.register_at_fork(after_in_child=self._reset_state)

    def _reset_state(self) -> None:
        self._lock, self._user_count, self._limit = Lock(), 0, ExitStack()

    @contextmanager
    def acquire(self, controller: Any) -> Iterator[None]:
        with self._lock:
            if not self._user_count:
                self._limit.enter_context(_limit_to_one_thread(controller))
            self._user_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._user_count -= 1
                if not self._user_count:
                    self._limit.close()


@contextmanager
def _limit_to_one_thread(controller: Any) -> Iterator[None]:
    """Set and restore the limit on a dedicated thread: threadpoolctl needs one thread for both."""
    applied, finished = Event(), Event()

    def apply_limit() -> None:
        try:
            with controller.limit(limits=1, user_api="blas"):
                applied.set()
                finished.wait()
        finally:
            applied.set()

    thread = Thread(target=apply_limit, name="blas-limit", daemon=True)
    thread.start()
    applied.wait()
    try:
        yield
    finally:
        finished.set()
        thread.join()


SINGLE_THREAD_LIMIT = SharedLimit()
