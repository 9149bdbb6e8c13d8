"""Connect to a Qdrant server, retry requests, and translate errors."""

import json
import os
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import grpc
import tenacity
from qdrant_client import QdrantClient
from qdrant_client.common.client_exceptions import QdrantException, ResourceExhaustedResponse
from qdrant_client.http.exceptions import ResponseHandlingException, UnexpectedResponse

from qdrant_lir.errors import PermissionDeniedError, StoreError, UsageError, get_first_line
from qdrant_lir.settings import ConnectionSettings

MIN_SERVER_VERSION = (1, 18, 3)
# The backoff doubles from 0.25 s, for 16 s in total: enough for a cluster to drop a dead replica.
MAX_ATTEMPTS, INITIAL_BACKOFF_SECONDS = 7, 0.25
MAX_RATE_LIMIT_SECONDS = 180  # for which one request waits on a rate limit
CONNECT_TIMEOUT, TIMEOUT = 5, 120

_UNREACHABLE, _UNAVAILABLE = 0, 503
_GRPC_STATUS = {
    "UNAVAILABLE": _UNREACHABLE,
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "INVALID_ARGUMENT": 400,
    "ALREADY_EXISTS": 409,
    "RESOURCE_EXHAUSTED": 429,
}
_CLIENT_ERRORS = (ResponseHandlingException, UnexpectedResponse, QdrantException, grpc.RpcError)
# Strict mode's error messages do not name the setting that causes them.
_STRICT_LIMITS = {
    "Condition size limit": "condition_max_size",
    "Filter condition limit": "filter_max_conditions",
    "Index required but not found": "unindexed_filtering_retrieve or unindexed_filtering_update",
    "Request is forbidden on": "search_allow_exact",
    "not restricted to tenants": "require_tenant_filter",
    'Reduce the "limit': "max_query_limit",
}


def create_client(settings: ConnectionSettings) -> QdrantClient:
    """Validate the URL and the API key, check that the server responds, and return a client."""
    url = settings.url or ""
    key = os.environ.get("QDRANT_API_KEY", "").strip() or None
    if key and not (key.isascii() and key.isprintable()):
        raise UsageError("QDRANT_API_KEY must be printable ASCII. Set it again.")
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or parts.username or parts.query:
        raise UsageError(
            "--url must look like http://localhost:6333. A key goes in QDRANT_API_KEY, not in it."
        )

    def create_client(timeout: int) -> QdrantClient:
        with warnings.catch_warnings():
            if parts.hostname in ("localhost", "127.0.0.1", "::1"):
                warnings.filterwarnings("ignore", "Api key is used with an insecure connection")
            return QdrantClient(
                url,
                port=443 if parts.scheme == "https" else 6333,  # if the URL has no port
                api_key=key,
                prefer_grpc=settings.grpc,
                grpc_port=settings.grpc_port,
                timeout=timeout,
                check_compatibility=False,
                cloud_inference=True,  # Otherwise the client scans every vector for text to embed.
            )

    probe_client = create_client(CONNECT_TIMEOUT)
    try:
        call_with_retries(probe_client.info, url, attempts=1)
    finally:
        probe_client.close()
    return create_client(TIMEOUT)


def get_client_location(client: QdrantClient) -> str:
    options = client.init_options
    location = next(
        filter(None, map(options.get, ("url", "location", "host", "path"))), "localhost"
    )
    return re.sub(r"//[^/]*@", "//", str(location))


def fetch_server_version(client: QdrantClient, location: str) -> tuple[int, ...]:
    version_text = call_with_retries(client.info, location, attempts=1).version
    version = tuple(int(part) for part in version_text.partition("-")[0].split(".")[:3])
    if version < MIN_SERVER_VERSION:
        minimum = ".".join(map(str, MIN_SERVER_VERSION))
        raise StoreError(
            f"Qdrant {version_text} at {location} is too old. Upgrade it to {minimum} or later."
        )
    return version


def call_with_retries[T](
    request: Callable[[], T], location: str, attempts: int = MAX_ATTEMPTS
) -> T:
    """Run the idempotent `request`, retrying transient failures. Raise StoreError otherwise."""

    def should_stop(state: tenacity.RetryCallState) -> bool:
        if _get_retry_after(state) is None:
            return state.attempt_number >= attempts
        return state.idle_for + state.upcoming_sleep > MAX_RATE_LIMIT_SECONDS

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(_is_transient),
        wait=_compute_backoff,
        stop=should_stop,
        reraise=True,
    )
    try:
        return retrying(request)
    except _CLIENT_ERRORS as error:
        # The cause is suppressed, because a traceback could show the request's headers.
        raise _build_store_error(location, *_parse_error(error)) from None


def _is_transient(error: BaseException) -> bool:
    if not isinstance(error, _CLIENT_ERRORS):
        return False
    status, _ = _parse_error(error)
    return status in (_UNREACHABLE, 408, 429) or status >= 500


def _get_retry_after(state: tenacity.RetryCallState) -> float | None:
    error = state.outcome.exception() if state.outcome else None
    return error.retry_after_s if isinstance(error, ResourceExhaustedResponse) else None


def _compute_backoff(state: tenacity.RetryCallState) -> float:
    if (retry_after := _get_retry_after(state)) is not None:
        return max(retry_after, INITIAL_BACKOFF_SECONDS)
    return tenacity.wait_exponential(INITIAL_BACKOFF_SECONDS, max=8)(state)


def _parse_error(error: Any) -> tuple[int, str]:
    """Return the HTTP status and the server's message for `error`."""
    if isinstance(error, UnexpectedResponse):
        detail = error.content.decode(errors="replace")
        with suppress(ValueError, KeyError, TypeError):
            detail = str(json.loads(detail)["status"]["error"])
        return error.status_code or _UNAVAILABLE, detail
    if isinstance(error, grpc.RpcError):
        return _GRPC_STATUS.get(error.code().name, _UNAVAILABLE), error.details() or ""
    return 429 if isinstance(error, QdrantException) else _UNREACHABLE, get_first_line(error)


def _build_store_error(location: str, status: int, detail: str) -> StoreError:
    if key := os.environ.get("QDRANT_API_KEY", "").strip():
        detail = detail.replace(key, "***")
    detail = " ".join(detail.split())[:300].rstrip(".")
    if status == _UNREACHABLE:
        return StoreError(
            f"Cannot reach Qdrant at {location} ({detail}). Check that it is up, then retry."
        )
    if status == 403 and "access" in detail.lower():
        return PermissionDeniedError(
            f"The API key lacks a required permission at {location} ({detail}). "
            "Set QDRANT_API_KEY to a key that has it."
        )
    if status in (401, 403):
        return StoreError(
            f"Qdrant at {location} refused the API key. Set QDRANT_API_KEY to one that has access."
        )
    if limit := next(
        (name for fragment, name in _STRICT_LIMITS.items() if fragment in detail), None
    ):
        return StoreError(
            f"The strict mode of the collection at {location} forbids this, by its setting {limit} "
            f"({detail}). Relax that setting, or ask for less."
        )
    return StoreError(
        f"Qdrant at {location} answered {status}: {detail}. Fix the cause, then retry."
    )
