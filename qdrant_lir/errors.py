"""The exception types. Each message names the cause and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class LirError(Exception):
    """The base class of every qdrant-lir exception."""


class UsageError(LirError, ValueError):
    """An argument, a setting, a query or a filter is invalid."""


class InputError(LirError, ValueError):
    """A file or a record cannot be read."""


class NoDocumentsError(InputError):
    """The input for a new index contains no documents."""


class ModelError(LirError):
    """A checkpoint cannot be loaded, or is not the one that built the index."""


class StoreError(LirError):
    """The index is missing, locked, unreachable or not a qdrant-lir index."""


class NoIndexError(StoreError):
    """No index exists at the given path or collection."""


class DamagedError(StoreError):
    """A file of an embedded index is missing or altered. `Index.check_at` can repair it."""


class BusyError(StoreError):
    """Another process has locked the index, and is unreachable or timed out."""


class PermissionDeniedError(StoreError):
    """The API key is valid, but lacks a required permission."""


class ReplacedError(StoreError):
    """The path or collection name now refers to a different index than the one that was opened."""


def format_suggestion(name: str, known: Iterable[str]) -> str:
    """Return a " Did you mean ...?" sentence for the `known` names close to `name`, or ""."""
    close = get_close_matches(name.lower(), list(known), n=2, cutoff=0.7)
    return " Did you mean {}?".format(" or ".join(f'"{n}"' for n in close)) if close else ""


def get_first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__).rstrip(".")
