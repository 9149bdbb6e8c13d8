"""The owner process's server: one thread accepts connections, and one serves each client."""

import os
import socket
from contextlib import suppress
from multiprocessing.connection import Connection
from threading import Event, Thread, current_thread
from weakref import WeakSet

from qdrant_lir.concurrency.forks import release_descriptors
from qdrant_lir.errors import LirError, ReplacedError, StoreError, get_first_line
from qdrant_lir.stores.embedded.directory import SOCKET, SOCKET_REQUEST
from qdrant_lir.stores.embedded.store import EmbeddedStore
from qdrant_lir.stores.rpc import sockets
from qdrant_lir.version import VERSION

POLL_INTERVAL_SECONDS = 0.05  # between checks for the file by which a client requests the socket
METHODS = {
    *("read_manifest", "write_manifest", "create_collection", "attach_schema", "add_sparse_vector"),
    *("create_field_index", "get_indexed_fields", "get_statistics", "get_disk_bytes"),
    *("upsert_points", "set_vectors", "set_payload", "delete_points", "run_queries", "scroll_page"),
    *("retrieve_points", "count_points", "optimize_segments", "compact_storage", "find_damage"),
    "list_distinct_values",
}


class RpcServer:
    def __init__(self, store: EmbeddedStore) -> None:
        self._store = store
        self._listener: socket.socket | None = None
        self._clients: dict[socket.socket, Thread] = {}
        self._closing = Event()
        with suppress(OSError):
            (store.path / SOCKET).unlink()  # left by a killed owner
        self._accept_thread = Thread(
            target=self._accept_clients, name="qdrant-lir rpc", daemon=True
        )
        self._accept_thread.start()
        _servers.add(self)

    def close(self) -> None:
        """Finish the calls in progress and disconnect the clients, which then elect a new owner."""
        self._closing.set()
        while self._accept_thread.is_alive() and self._accept_thread is not current_thread():
            if self._listener:
                with suppress(OSError):
                    self._listener.shutdown(socket.SHUT_RDWR)
                with suppress(OSError):  # On macOS, only a connection interrupts accept().
                    sockets.connect_to_owner(self._store.path).close()
            self._accept_thread.join(timeout=0.1)
        if self._listener:
            self._listener.close()
            with suppress(OSError, ReplacedError):
                self._store.shard.ensure_not_replaced()
                (self._store.path / SOCKET).unlink()
        for client, thread in list(self._clients.items()):
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)
            if thread is not current_thread():
                thread.join()

    def _accept_clients(self) -> None:
        """Create the socket once a client requests it, and accept connections until closed."""
        request_file = self._store.path / SOCKET_REQUEST
        with suppress(AttributeError, OSError, ReplacedError):
            while not request_file.exists():
                if self._closing.wait(POLL_INTERVAL_SECONDS):
                    return
            self._store.shard.ensure_not_replaced()  # The request may be for another owner.
            self._listener = sockets.create_listener(self._store.path)
            self._listener.setblocking(True)
            request_file.unlink(missing_ok=True)
            while not self._closing.is_set():
                client, _ = self._listener.accept()
                self._clients[client] = Thread(
                    target=self._serve_client, args=[client], daemon=True
                )
                self._clients[client].start()

    def _serve_client(self, client: socket.socket) -> None:
        client.setblocking(True)  # The program may have set a default timeout for its sockets.
        connection = Connection(client.fileno())
        try:
            with suppress(EOFError, OSError):
                connection.send_bytes(VERSION.encode())
                while True:
                    connection.send_bytes(self._handle_request(connection.recv_bytes()))
        finally:
            del self._clients[client]
            client.detach()
            connection.close()

    def _handle_request(self, request: bytes) -> bytes:
        from qdrant_lir.stores.rpc.messages import deserialize_message, serialize_message

        try:
            method, arguments = deserialize_message(request)
            if method not in METHODS:
                raise StoreError(f'A store has no method "{method}".')
            return serialize_message(getattr(self._store, method)(*arguments))
        except LirError as error:
            return serialize_message(error)
        except Exception as error:  # Report it to the client, and keep serving.
            return serialize_message(
                StoreError(f"A call to {self._store.name} failed: {get_first_line(error)}.")
            )

    def _release_sockets(self) -> None:
        """Release the sockets in a forked child, so that clients detect the parent's exit."""
        release_descriptors(sock.fileno() for sock in (self._listener, *self._clients) if sock)


def _release_all_sockets() -> None:
    for server in _servers:
        server._release_sockets()


_servers: WeakSet[RpcServer] = WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_release_all_sockets)
