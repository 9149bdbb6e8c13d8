"""The Unix socket in an index directory. Connecting requires write access to the directory."""

import os
import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from qdrant_lir.stores.embedded.directory import SOCKET, SOCKET_DRAFT

MAX_ADDRESS_BYTES = 100  # bytes; Linux allows 107 and macOS 103


def create_listener(directory: Path) -> socket.socket:
    """Bind the socket in a private directory, set its permissions, and move it to `directory`."""
    draft = directory / SOCKET_DRAFT
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(0o700)
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, draft, ignore_errors=True)
        listener = socket.socket(socket.AF_UNIX)
        with _get_address(draft / SOCKET) as address:
            listener.bind(address)
        _copy_permissions(directory, draft / SOCKET)
        listener.listen(128)
        (draft / SOCKET).replace(directory / SOCKET)
    return listener


def connect_to_owner(directory: Path) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        with _get_address(directory / SOCKET) as address:
            connection.connect(address)
    except OSError:
        connection.close()
        raise
    return connection


def _copy_permissions(directory: Path, file: Path) -> None:
    """Copy the ownership and write permissions of `directory` to the socket `file`."""
    stat = directory.stat()
    with suppress(PermissionError):  # Root can set both, and a group member only the gid.
        os.chown(file, -1, stat.st_gid)
        os.chown(file, stat.st_uid, -1)
    group = 0o020 if file.stat().st_gid == stat.st_gid else 0
    file.chmod(0o600 | stat.st_mode & (group | 0o002))


@contextmanager
def _get_address(file: Path) -> Iterator[str]:
    """Yield a socket address for `file`, through a temporary symlink if its path is too long."""
    if len(bytes(file)) <= MAX_ADDRESS_BYTES:
        yield str(file)
        return
    with tempfile.TemporaryDirectory(dir="/tmp") as temporary:  # TMPDIR may be long too.
        (link := Path(temporary, "index")).symlink_to(file.parent)
        yield str(link / file.name)
