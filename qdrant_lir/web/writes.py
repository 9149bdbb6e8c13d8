"""Middleware that serializes write requests in a bounded queue."""

import asyncio
from concurrent.futures import Future

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_WRITES = 64  # running and queued
MAX_WRITE_BYTES = 64 * 2**20  # the total size of their bodies
QUEUE_FULL_MESSAGE = (
    f"The queue of writes is at its limit of {MAX_WRITES} requests or {MAX_WRITE_BYTES >> 20} MiB. "
    "Send this one again when an earlier one has been answered."
)


class WriteQueue:
    """A queued write keeps only its body and uses no thread, so searches are not blocked."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._bodies: dict[Future[None], bytearray] = {}  # keyed by their completion future
        self._last: Future[None] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not scope["path"].startswith("/documents"):
            return await self._app(scope, receive, send)
        done: Future[None] = Future()
        body = self._bodies[done] = bytearray()
        try:
            if await self._read_body(receive, body):
                previous, self._last = self._last, done
                if previous:
                    await asyncio.shield(asyncio.wrap_future(previous))
                await self._app(scope, _create_body_receiver(body, receive), send)
        except HTTPException as error:
            body.clear()
            response = JSONResponse({"error": error.detail}, error.status_code, error.headers)
            await response(scope, receive, send)
        finally:
            del self._bodies[done]
            done.set_result(None)

    async def _read_body(self, receive: Receive, body: bytearray) -> bool:
        """Read the request into `body`. Return False on a disconnect; raise 429 if over a limit."""
        busy = HTTPException(429, QUEUE_FULL_MESSAGE, {"retry-after": "1"})
        if len(self._bodies) > MAX_WRITES:
            raise busy
        while (message := await receive())["type"] == "http.request":
            body += message.get("body", b"")
            if sum(map(len, list(self._bodies.values()))) > MAX_WRITE_BYTES:
                raise busy
            if not message.get("more_body"):
                return True
        return False


def _create_body_receiver(body: bytearray, receive: Receive) -> Receive:
    unread = [body]

    async def receive_body() -> Message:
        return {"type": "http.request", "body": bytes(unread.pop())} if unread else await receive()

    return receive_body
