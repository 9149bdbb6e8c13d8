"""Late-interaction search on Qdrant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from qdrant_lir import environment

environment.disable_telemetry()
environment.clamp_hub_timeouts()

if TYPE_CHECKING:
    from qdrant_lir.async_index import AsyncIndex
    from qdrant_lir.encoding.encoder import Encoder
    from qdrant_lir.errors import LirError
    from qdrant_lir.index import Index
    from qdrant_lir.readers.files import Files
    from qdrant_lir.records import Document, Hit, Section

__all__ = ["AsyncIndex", "Document", "Encoder", "Files", "Hit", "Index", "LirError", "Section"]
_MODULES_BY_NAME = {
    "AsyncIndex": "async_index",
    "Document": "records",
    "Encoder": "encoding.encoder",
    "Files": "readers.files",
    "Hit": "records",
    "Index": "index",
    "LirError": "errors",
    "Section": "records",
}


def __getattr__(name: str) -> Any:
    """Import an exported name on first access, so that each command loads only what it needs."""
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES_BY_NAME[name]}"), name)
