import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from qdrant_lir.errors import InputError
from qdrant_lir.readers.prose.worker import run_in_worker


def test_worker_is_reused_after_a_call_that_prints_or_raises():
    worker_pid = run_in_worker(60, os.getpid)
    run_in_worker(60, os.write, 1, b"library output")
    with pytest.raises(RuntimeError, match="invalid literal"):
        run_in_worker(60, int, "x")
    assert run_in_worker(60, os.getpid) == worker_pid != os.getpid()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ((signal.raise_signal, signal.SIGKILL), "crashed"),
        ((re.match, "(a+)+b", "a" * 99), "timed out after 1 seconds"),
    ],
)
def test_crash_or_timeout_fails_only_that_call(call, message):
    with pytest.raises(InputError, match=message):
        run_in_worker(1, *call)
    assert run_in_worker(60, abs, -1) == 1


def test_script_needs_no_main_guard():
    Path("a.html").write_text("<p>Text")
    Path("script.py").write_text(
        "from qdrant_lir import Files\nprint(*(d.text for d in Files('a.html')))"
    )
    result = subprocess.run(
        [sys.executable, "-X", "dev", "script.py"], capture_output=True, text=True
    )
    assert (result.stdout, result.stderr) == ("Text\n", "")
