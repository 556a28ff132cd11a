"""Makes `langgraph_sdk.get_client()` and `get_sync_client()` with no URL reach Runwire.

For the first, the SDK builds a transport around the LangGraph server's own application. This is the
only code that relies on how it does so. tests/system/projects/test_background.py holds it to that.
"""

import asyncio
import functools
import os
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import httpx
import langgraph_sdk.client
from langgraph_sdk._async import client as sdk
from langgraph_sdk.client import SyncLangGraphClient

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


class _SyncBody(httpx.SyncByteStream):
    def __init__(self, runner: asyncio.Runner, response: httpx.Response) -> None:
        assert isinstance(response.stream, _Body)
        self._runner, self._pieces = runner, aiter(response.stream)

    def __iter__(self) -> Iterator[bytes]:
        while (piece := self._runner.run(self._next())) is not None:
            yield piece

    def close(self) -> None:
        self._runner.close()

    async def _next(self) -> bytes | None:
        return await anext(self._pieces, None)


class _SyncTransport(httpx.BaseTransport):
    """Each request has an event loop of its own, in the caller's thread."""

    def __init__(self, send: Send) -> None:
        self._transport = _Transport(send)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        with suppress(RuntimeError):
            asyncio.get_running_loop()
            raise asyncio.InvalidStateError(
                "The sync client would block the event loop. In async code, use `get_client()`."
            )
        runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        try:
            response = runner.run(self._transport.handle_async_request(request))
        except BaseException:
            runner.close()
            raise
        body = _SyncBody(runner, response)
        return httpx.Response(response.status_code, headers=response.headers, stream=body)


@contextmanager
def _sync_clients(send: Send) -> Iterator[None]:
    """With no URL the SDK would dial localhost. Only code that is imported later gets this one."""
    original = langgraph_sdk.get_sync_client

    @functools.wraps(original)
    def get_sync_client(*, url: str | None = None, **options: Any) -> SyncLangGraphClient:
        made = original(url=url or "http://api", **options)
        if url is not None:
            return made
        with made.http.client as unused:
            base_url, headers = unused.base_url, unused.headers
        transport = _SyncTransport(send)
        return SyncLangGraphClient(
            httpx.Client(base_url=base_url, headers=headers, transport=transport)
        )

    modules = langgraph_sdk, langgraph_sdk.client
    for module in modules:
        vars(module)["get_sync_client"] = get_sync_client
    try:
        yield
    finally:
        for module in modules:
            vars(module)["get_sync_client"] = original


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
        with _sync_clients(send):
            yield
    finally:
        vars(sdk).update(before)
        if not was_deferred:
            del os.environ[_DEFER]
