"""Middleware that checks a request's host, origin, API key and size."""

from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from qdrant_lir import limits

OPEN_PATHS = ("/", "/health", "/page.css", "/page.js")  # These expose no index data.
TOO_LARGE = f"The body is past the limit of {limits.REQUEST >> 20} MiB. Send it in parts."
HEADERS = [
    (b"content-security-policy", b"default-src 'self'; img-src data:; frame-ancestors 'none'"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
]


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


class Guard:
    def __init__(self, app: ASGIApp, key: str | None) -> None:
        self._app, self._key = app, key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > limits.REQUEST:
                raise HTTPException(413, TOO_LARGE)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *HEADERS]
            await send(message)

        rejection = self._check_request(scope["path"], Headers(scope=scope))
        app = JSONResponse({"error": rejection[1]}, rejection[0]) if rejection else self._app
        return await app(scope, receive_within_limit, send_with_headers)

    def _check_request(self, path: str, headers: Headers) -> tuple[int, str] | None:
        host = headers.get("host", "")
        # Prevent DNS rebinding, by which a malicious page gets the same origin as 127.0.0.1.
        if not self._key and not is_loopback(_parse_hostname(host)):
            return 403, "The Host header must name a loopback address."
        if headers.get("origin", f"//{host}").partition("//")[2] != host:
            return 403, "The Origin header names another site, which may not use this service."
        if self._key and path not in OPEN_PATHS:
            given_key = headers.get("api-key") or headers.get("authorization", "").removeprefix(
                "Bearer "
            )
            if not compare_digest(given_key.encode("latin-1"), self._key.encode()):
                return 401, 'Send the API key in an "Authorization: Bearer ..." header.'
        if int(headers.get("content-length", 0)) > limits.REQUEST:
            return 413, TOO_LARGE
        return None


def _parse_hostname(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
