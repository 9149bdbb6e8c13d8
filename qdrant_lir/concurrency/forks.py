"""Release the locks and sockets that a forked child inherits from its parent."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path


def find_descriptors(path: Path) -> Iterator[int]:
    for entry in list(Path("/dev/fd").glob("*")):
        with suppress(OSError):
            if os.path.samestat(os.fstat(int(entry.name)), path.stat()):
                yield int(entry.name)


def release_descriptors(descriptors: Iterable[int]) -> None:
    """Redirect `descriptors` to /dev/null. They stay allocated, as their owners may close them."""
    with Path(os.devnull).open("rb") as null_device:
        for descriptor in descriptors:
            with suppress(OSError):
                os.dup2(null_device.fileno(), descriptor, inheritable=False)
