"""Run programs with version 0.1.0, which is taken from the project's history."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import Any

from qdrant_lir.filesystem.cache import get_cache_directory

COMMIT = "73984ec"


def extract_released_source() -> Path:
    """Extract version 0.1.0. Raise CalledProcessError if the checkout lacks its commit."""
    directory = get_cache_directory("released", COMMIT)
    if not (directory / "tests").exists():  # The archive has this directory last.
        archive = subprocess.run(
            ["git", "archive", COMMIT],
            cwd=Path(__file__).parents[1],
            capture_output=True,
            check=True,
        )
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(directory, filter="data")
    return directory


def start_released(*arguments: object, **options: Any) -> subprocess.Popen[str]:
    """Start Python with these arguments, and with pipes for its input and its output."""
    return subprocess.Popen(
        [sys.executable, "-P", *map(str, arguments)],
        env=os.environ
        | {"PYTHONPATH": str(extract_released_source()), "QDRANT_LIR_PRESET": "default"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        **options,
    )


def run_released(*arguments: object) -> str:
    with start_released(*arguments) as process:
        output, _ = process.communicate()
    assert process.returncode == 0
    return output
