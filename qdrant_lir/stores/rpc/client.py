"""Call an embedded store: directly in the owner process, and otherwise through its socket."""

import logging
import math
import os
import socket
import struct
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from threading import RLock
from typing import Any

from qdrant_lir.errors import BusyError, StoreError
from qdrant_lir.stores.embedded.directory import SOCKET_REQUEST
from qdrant_lir.stores.embedded.lock import read_owner_info
from qdrant_lir.stores.embedded.store import EmbeddedStore
from qdrant_lir.stores.rpc import sockets
from qdrant_lir.stores.rpc.server import RpcServer
from qdrant_lir.stores.types import Schema
from qdrant_lir.version import VERSION

log = logging.getLogger(__name__)

WARNING_DELAY_SECONDS = 2.0  # before a wait is logged
MAX_ATTEMPTS = 20  # for one call, if the owner process keeps disconnecting
MIN_TIMEOUT_SECONDS = 5.0  # An owner process may need this long to start, exit or respond.
SLOW_CALLS = (
    "optimize_segments",
    "compact_storage",
    "find_damage",
)  # Their duration grows with the index.


class RpcClient:
    def __init__(self, directory: Path, *, create: bool, wait: float) -> None:
        self.local: EmbeddedStore | None = None  # set while this process is the owner
        self.schema: Schema = {}  # attached to each new owner
        self._name, self._directory = str(directory), directory.absolute()
        self._timeout = max(wait, MIN_TIMEOUT_SECONDS)
        self._server: RpcServer | None = None
        self._idle_connections: list[Connection] = []
        self._connect_lock, self._pid, self._closed = RLock(), os.getpid(), False
        if connection := self._connect_or_own(create=create):
            self._idle_connections.append(connection)

    def call_store(self, method: str, *arguments: object) -> Any:
        """Call `method` on the store, retrying if the owner disconnects. Calls are idempotent."""
        for _ in range(MAX_ATTEMPTS):
            if self.local:
                return getattr(self.local, method)(*arguments)
            with suppress(EOFError, OSError):
                if connection := self._acquire_connection():
                    response = self._send_request(connection, method, arguments)
                    self._idle_connections.append(connection)
                    if isinstance(response, Exception):
                        raise response
                    return response
        raise StoreError(
            f"{method} on {self._name} failed after {MAX_ATTEMPTS} attempts: "
            "the owner process disconnected. Retry."
        )

    def close(self) -> None:
        if os.getpid() != self._pid:
            return
        with self._connect_lock:
            self._closed = True
            while self._idle_connections:
                self._idle_connections.pop().close()
            if self._server:
                self._server.close()
            if self.local:
                self.local.close()

    def _acquire_connection(self) -> Connection | None:
        """Return a connection to the owner, or None if this process has become the owner."""
        with suppress(IndexError):
            return self._idle_connections.pop()
        with self._connect_lock:
            if self._closed:
                raise StoreError(f"The index {self._name} is closed. Open it again.")
            connection = None if self.local else self._connect_or_own(create=False)
        if connection and self.schema:
            response = self._send_request(connection, "attach_schema", (self.schema,))
            if isinstance(response, Exception):
                raise response
        return connection

    def _send_request(
        self, connection: Connection, method: str, arguments: tuple[object, ...]
    ) -> Any:
        from qdrant_lir.stores.rpc.messages import deserialize_message, serialize_message

        try:
            connection.send_bytes(serialize_message((method, arguments)))
            if method in SLOW_CALLS:
                self._wait_while_owner_runs(connection)
            return deserialize_message(connection.recv_bytes())
        except BaseException as error:  # A late response must not reach another call.
            connection.close()
            if isinstance(error, BlockingIOError):
                raise self._build_timeout_error() from None
            raise

    def _wait_while_owner_runs(self, connection: Connection) -> None:
        """Wait for a response for as long as the owner process consumes CPU time.

        The engine holds the GIL, so the owner cannot send heartbeats.
        """
        import psutil

        cpu_seconds, deadline = 0.0, time.monotonic() + self._timeout
        while not connection.poll(1):
            with suppress(KeyError, psutil.Error):
                owner_pid = read_owner_info(self._directory)["pid"]
                user, system, *_ = psutil.Process(owner_pid).cpu_times()
                if user + system != cpu_seconds:
                    cpu_seconds = user + system
                    deadline = time.monotonic() + self._timeout
            if time.monotonic() > deadline:
                raise BlockingIOError

    def _build_timeout_error(self) -> BusyError:
        return BusyError(
            f"{self._describe_owner()}, which does not answer. Resume it, or raise --wait."
        )

    def _connect_or_own(self, *, create: bool) -> Connection | None:
        """Become the owner process, or connect to it. The timeout restarts for each new owner."""
        owner, start_time, has_warned = read_owner_info(self._directory), time.monotonic(), False
        while True:
            with suppress(BusyError):
                self._become_owner(EmbeddedStore(self._directory, create=create, name=self._name))
                return None
            with suppress(AttributeError, EOFError, OSError):  # Windows has no such sockets.
                return self._check_owner_version(Connection(self._open_socket()))
            with suppress(OSError):
                (self._directory / SOCKET_REQUEST).touch()
            if (current := read_owner_info(self._directory)) != owner:
                owner, start_time, has_warned = current, time.monotonic(), False
            message = f"{self._describe_owner()}, which cannot be reached"
            waited = time.monotonic() - start_time
            if waited > self._timeout:
                raise BusyError(f"{message}. Stop it, or try again when it has finished.")
            if waited > WARNING_DELAY_SECONDS and not has_warned:
                log.warning("%s. Waiting up to %g s for it.", message, self._timeout)
                has_warned = True
            time.sleep(0.01)

    def _become_owner(self, store: EmbeddedStore) -> None:
        try:
            if self.schema:
                store.attach_schema(self.schema)
        except BaseException:
            store.close()
            raise
        self._server, self.local = RpcServer(store), store

    def _open_socket(self) -> int:
        connection = sockets.connect_to_owner(self._directory)
        connection.setblocking(True)
        timeout = struct.pack("ll", math.ceil(self._timeout), 0)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, timeout)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, timeout)
        return connection.detach()

    def _check_owner_version(self, connection: Connection) -> Connection:
        try:
            version = connection.recv_bytes().decode()
        except BlockingIOError:
            raise self._build_timeout_error() from None
        if version != VERSION:
            raise StoreError(
                f"{self._describe_owner()}, which runs another version: {version}, not {VERSION}. "
                "Stop it, or run one version everywhere."
            )
        return connection

    def _describe_owner(self) -> str:
        owner = read_owner_info(self._directory)
        name = "{command} (process {pid})".format(**owner) if owner else "another process"
        return f"The index {self._name} is open in {name}"
