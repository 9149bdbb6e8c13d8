"""Reusable worker processes, so that a parser's crash or hang fails one file only.

Each worker runs one call at a time, which also serializes PDFium: it is not thread-safe.
`multiprocessing` is not used, because it imports the application's main module again.
"""

import atexit
import os
import pickle
import signal
import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Any, cast

from qdrant_lir.errors import InputError, get_first_line

MAX_IDLE_WORKERS = 4
_IMPORT_ROOT = str(Path(__file__).parents[3])
_idle_workers: deque[Popen[bytes]] = deque()
os.register_at_fork(after_in_child=_idle_workers.clear)


def run_in_worker[T](timeout_seconds: int, function: Callable[..., T], *arguments: Any) -> T:
    """Return `function(*arguments)`. Raise InputError if the worker crashes or times out."""
    worker = _acquire_worker()
    assert worker.stdin
    assert worker.stdout
    try:
        pickle.dump((timeout_seconds, function, arguments), worker.stdin)
        worker.stdin.flush()
        result = pickle.load(worker.stdout)
    except BrokenPipeError, EOFError, pickle.UnpicklingError:
        status = worker.wait()
        _stop_worker(worker)
        failure = f"crashed ({signal.strsignal(-status) if status < 0 else f'status {status}'})"
        if status == -signal.SIGALRM:
            failure = f"timed out after {timeout_seconds} seconds"
        raise InputError(f"The parser {failure}. Repair or exclude the file.") from None
    except BaseException:
        _stop_worker(worker)
        raise
    if len(_idle_workers) < MAX_IDLE_WORKERS:
        _idle_workers.append(worker)
    else:
        _stop_worker(worker)
    if isinstance(result, Exception):
        raise result
    return cast(T, result)


def extend_timeout(seconds: int) -> None:
    """Add `seconds` to the timeout of the call that this worker is running."""
    if remaining_seconds := signal.alarm(0):
        signal.alarm(remaining_seconds + seconds)


def serve_requests() -> None:
    """Run pickled calls from standard input until the parent process closes it."""
    responses = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Output from libraries must not corrupt the responses.
    # The default action terminates the process even while native code holds the GIL.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        pickle.dump(_run_request(*pickle.load(sys.stdin.buffer)), responses)
        responses.flush()


def _run_request(timeout_seconds: int, function: Callable[..., object], arguments: Any) -> object:
    signal.alarm(timeout_seconds)
    try:
        return function(*arguments)
    except (InputError, UnicodeError) as error:
        return error
    except Exception as error:  # A library's exception may not be picklable.
        return RuntimeError(get_first_line(error))
    finally:
        signal.alarm(0)


def _acquire_worker() -> Popen[bytes]:
    with suppress(IndexError):
        while (worker := _idle_workers.pop()).poll() is not None:
            _stop_worker(worker)
        return worker
    import_path = os.pathsep.join(str(entry or _IMPORT_ROOT) for entry in sys.path)
    return Popen(
        [sys.executable, "-P", "-c", f"from {__name__} import serve_requests; serve_requests()"],
        stdin=PIPE,
        stdout=PIPE,
        stderr=DEVNULL,
        env={**os.environ, "PYTHONPATH": import_path},
        start_new_session=True,  # The parent handles Ctrl-C.
    )


def _stop_worker(worker: Popen[bytes]) -> None:
    with suppress(BrokenPipeError), worker:
        worker.kill()


@atexit.register
def _stop_idle_workers() -> None:
    while _idle_workers:
        _stop_worker(_idle_workers.pop())
