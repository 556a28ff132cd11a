"""Makes `langgraph_sdk.get_client()` with no URL reach Runwire.

The SDK then builds a transport around the LangGraph server's own application. This is the only code
that relies on how it does so, and tests/system/projects/test_background.py holds it to that.
"""

import os
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager

import httpx
from langgraph_sdk._async import client as sdk

from runwire.nats.connection import Unavailable
from runwire.rpc.graph_requests import ResponsePiece

Send = Callable[[str, str, dict[str, str], bytes], AsyncIterator[ResponsePiece]]


# With this the SDK does not import the LangGraph server, which may be installed too.
_DEFER = "__LANGGRAPH_DEFER_LOOPBACK_TRANSPORT"


class _Body(httpx.AsyncByteStream):
    def __init__(self, first: bytes, rest: AsyncIterator[ResponsePiece]) -> None:
        self._first, self._rest = first, rest

    async def __aiter__(self) -> AsyncIterator[bytes]:
        yield self._first
        try:
            async for piece in self._rest:
                yield piece.data
        except Unavailable as error:
            raise httpx.ReadError(f"The edge stopped answering: {error}") from error


class _Transport(httpx.AsyncBaseTransport):
    def __init__(self, send: Send) -> None:
        self._send = send

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        target, body = request.url.raw_path.decode(), await request.aread()
        pieces = self._send(request.method, target, dict(request.headers), body)
        try:
            first = await anext(pieces)
        except Unavailable as error:
            raise httpx.ConnectError(f"No edge answers: {error}") from error
        return httpx.Response(first.status, headers=first.headers, stream=_Body(first.data, pieces))


@contextmanager
def sdk_transport(send: Send) -> Iterator[None]:
    """Route the SDK's clients with no URL to `send`, while the context is open."""
    ours = {
        "get_asgi_transport": lambda: lambda **_: _Transport(send),
        "_registered_transports": deque[object](maxlen=0),
    }
    before, was_deferred = {name: vars(sdk)[name] for name in ours}, _DEFER in os.environ
    os.environ[_DEFER] = "true"
    vars(sdk).update(ours)
    try:
        yield
    finally:
        vars(sdk).update(before)
        if not was_deferred:
            del os.environ[_DEFER]
