"""Propagate a coroutine's cancellation to the thread that does its work."""

from concurrent.futures import CancelledError
from contextvars import ContextVar
from threading import Event

CANCELLED: ContextVar[Event | None] = ContextVar("cancelled", default=None)


def raise_if_cancelled() -> None:
    if (cancelled := CANCELLED.get()) and cancelled.is_set():
        raise CancelledError
