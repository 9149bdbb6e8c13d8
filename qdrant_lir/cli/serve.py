"""`qdrant-lir serve` and `mcp`."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from qdrant_lir.cli.options import BUILD, CONNECTION, RANKING, RUNTIME, TENANT, add_settings_flags
from qdrant_lir.cli.terminal import print_message
from qdrant_lir.errors import LirError, UsageError
from qdrant_lir.settings import Settings

if TYPE_CHECKING:
    from qdrant_lir.background import BackgroundIndexer
    from qdrant_lir.index import Index

WatchedPaths = Annotated[
    list[Path] | None, Argument(help="Index these files and directories, and follow their changes.")
]


@add_settings_flags(RANKING, CONNECTION, TENANT, RUNTIME, {"preset": BUILD["preset"]})
def serve(
    settings: Settings,
    paths: WatchedPaths = None,
    host: Annotated[str, Option(help="Any but loopback needs QDRANT_LIR_API_KEY.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
) -> None:
    """Serve a search page and a JSON API.

    \b
      qdrant-lir serve docs/
      curl localhost:8000/search --json '{"query": "why do onions make you cry"}'
    """
    import uvicorn

    from qdrant_lir.web.app import create_app
    from qdrant_lir.web.guard import is_loopback

    key = os.environ.get("QDRANT_LIR_API_KEY", "").strip() or None
    if not key and not is_loopback(host):
        raise UsageError(f"Others could reach {host}. Set QDRANT_LIR_API_KEY to a secret first.")
    with _create_listener(host, port) as listener, _open_index(settings, paths) as (index, indexer):
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        index.encoder.encode_queries(["warm the model up"])
        print_message(f"Serving {index.store.name} at {address}")
        config = uvicorn.Config(
            create_app(index, key, indexer), log_level="warning", access_log=False
        )
        uvicorn.Server(config).run([listener])


@add_settings_flags(RANKING, CONNECTION, TENANT, RUNTIME, {"preset": BUILD["preset"]})
def mcp(settings: Settings, paths: WatchedPaths = None) -> None:
    """Let an agent search, read and list the index, over MCP on stdio. It can change nothing.

    With paths and no --index, the index is kept in the cache directory.
    """
    from qdrant_lir.filesystem.cache import compute_fingerprint, get_cache_directory
    from qdrant_lir.mcp import create_server

    if paths and not (settings.index or settings.url or settings.collection):
        # An agent starts its servers in an arbitrary working directory.
        name = compute_fingerprint(sorted(str(path.resolve()) for path in paths), settings.model)
        settings = settings.replace_location(get_cache_directory("indexes", f"mcp-{name}"))
        print_message(f"The index is {settings.index}.")
    with _open_index(settings, paths) as (index, indexer):
        create_server(index, indexer, settings.min_relevance).run("stdio")


@contextmanager
def _open_index(
    settings: Settings, paths: list[Path] | None
) -> Iterator[tuple[Index, BackgroundIndexer | None]]:
    from qdrant_lir.background import BackgroundIndexer
    from qdrant_lir.index import Index
    from qdrant_lir.readers.files import Files

    files = Files(*paths or ())
    files.resolve_watch_paths()  # A wrong path fails here, before an index is created.
    with (
        Index.from_settings(settings, create=bool(paths)) as index,
        BackgroundIndexer(index, files) if paths else nullcontext() as indexer,
    ):
        yield index, indexer


def _create_listener(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise LirError(
            f"Cannot listen on {host}:{port} ({error.strerror}). Try another --port."
        ) from None
    # Without this, each response waits 40 ms for the client to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
