"""Serves one HTTP request to an ASGI application, as uvicorn does.

The application runs in a task of its own. aiohttp cancels a handler whose client leaves, but an
application is only told so, and may go on after its response, as a background task does.
"""

import asyncio
import logging
from collections.abc import MutableMapping
from contextlib import suppress
from typing import Any

from aiohttp import web
from multidict import CIMultiDict

from runwire.errors import quote
from runwire.tasks import Tasks

log = logging.getLogger("runwire.edge")

Message = MutableMapping[str, Any]


def headers_of(message: Message) -> CIMultiDict[str]:
    pairs = message.get("headers") or ()
    return CIMultiDict((name.decode("latin-1"), value.decode("latin-1")) for name, value in pairs)


def server_error() -> web.Response:
    return web.Response(status=500, text="Internal Server Error")


async def call_logged(app: Any, scope: Message, receive: Any, send: Any) -> bool:
    """Return whether the application has ended without an error."""
    try:
        await app(scope, receive, send)
    except Exception:
        log.exception("The project's application failed on %s", quote(scope["path"]))
        return False
    return True


class HttpExchange:
    def __init__(self, request: web.Request) -> None:
        self._request = request
        self._response: web.StreamResponse | None = None
        self._is_complete = False
        self._received: int | None = 0
        """How many bytes of the body the application has. None once it has all."""
        self._refusal: Exception | None = None
        self._over = asyncio.Event()
        """The response is complete, or nobody will read it."""

    async def serve(self, app: Any, scope: Message, tasks: Tasks) -> web.StreamResponse:
        request = self._request
        if (size := request.content_length or 0) > request.client_max_size:
            raise web.HTTPRequestEntityTooLarge(request.client_max_size, size)
        tasks.start("serve a project's route", self._run(app, scope))
        try:
            await self._over.wait()
        finally:
            self._over.set()
        if self._response is None:
            if self._refusal:
                raise self._refusal
            return server_error()
        if not self._is_complete and request.transport:
            request.transport.close()  # A clean end would pass a cut response off as whole.
        return self._response

    async def _run(self, app: Any, scope: Message) -> None:
        try:
            await call_logged(app, scope, self._receive, self._send)
        finally:
            self._over.set()

    async def _receive(self) -> Message:
        if self._received is not None and not self._over.is_set():
            try:
                return await self._next_piece(self._received)
            except (web.HTTPRequestEntityTooLarge, web.RequestPayloadError, OSError) as error:
                self._refusal = error
                self._over.set()
        await self._over.wait()
        return {"type": "http.disconnect"}

    async def _next_piece(self, received: int) -> Message:
        request, content = self._request, self._request.content
        # The project's `authenticate` may have read the body. aiohttp then keeps it.
        piece = await (request.read() if content.at_eof() and not received else content.readany())
        if (received := received + len(piece)) > request.client_max_size:
            raise web.HTTPRequestEntityTooLarge(request.client_max_size, received)
        self._received = None if content.at_eof() else received
        return {"type": "http.request", "body": piece, "more_body": self._received is not None}

    async def _send(self, message: Message) -> None:
        if self._is_complete:
            raise RuntimeError(f"The response is complete, and {message['type']} follows it.")
        if self._over.is_set():
            await asyncio.sleep(0)  # An application that only sends must not hold the loop.
            return
        is_start = message["type"] == "http.response.start"
        if is_start != (self._response is None):
            raise RuntimeError(f"The message {message['type']} is out of its order.")
        with suppress(ConnectionError):
            if self._response is None:
                self._response = web.StreamResponse(
                    status=message["status"], headers=headers_of(message)
                )
                await self._response.prepare(self._request)
            elif self._request.method != "HEAD":
                await self._response.write(message.get("body", b""))
        if not (is_start or message.get("more_body")):
            self._is_complete = True
            self._over.set()
