"""Serves the LangGraph API to graphs, whether or not it is open to the outside.

A request comes over NATS, and goes through the same routes as any other, on a pair of sockets that
no other process can reach. The worker says whom it acts for. Whoever can say so can also write to
any thread's log.
"""

import asyncio
import dataclasses
import io
import socket
from contextlib import AsyncExitStack, suppress
from typing import Any

import aiohttp
import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec.structs import replace
from yarl import URL

from runwire.nats import calls
from runwire.project.config import HttpSection
from runwire.storage.loopback import PIECE_WAIT, LoopbackPiece, LoopbackRequest, loopback_subject
from runwire.tasks import Tasks
from runwire_edge.api.langgraph.routes import langgraph_routes
from runwire_edge.api.params import CALLER, EDGE, REQUEST_ID
from runwire_edge.api.responses import json_errors
from runwire_edge.api.tracing import traced
from runwire_edge.edge import Edge

_ID_HEADER = "Runwire-Request"
# A response whose next piece is not asked for in this long has lost its reader.
_READER_TIMEOUT = 60.0
_PIECE_BYTES = 256 << 10
_NOT_FORWARDED = ("host", "content-length", "transfer-encoding", "connection", "accept-encoding")


class _PairConnector(aiohttp.BaseConnector):
    """Connects each request to an application in this process."""

    def __init__(self, server: web.Server) -> None:
        super().__init__(force_close=True, limit=0)
        self._server = server

    async def _create_connection(self, *_: Any, **__: Any) -> Any:
        loop, (near, far) = asyncio.get_running_loop(), socket.socketpair()
        await loop.connect_accepted_socket(self._server, far)
        return (await loop.create_connection(self._factory, sock=near))[1]


class Loopback:
    def __init__(self, edge: Edge) -> None:
        self._edge = edge
        self._principals: dict[str, LoopbackRequest] = {}
        self._tasks = Tasks()
        self._client: aiohttp.ClientSession

    async def serve(self) -> None:
        edge = self._edge
        app = web.Application(
            middlewares=[traced, json_errors, self._identify],
            client_max_size=edge.settings.max_body,
        )
        app[EDGE] = edge
        app.add_routes(langgraph_routes(HttpSection()))
        runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1
        )
        async with AsyncExitStack() as held:
            await runner.setup()
            held.push_async_callback(runner.cleanup)
            assert runner.server is not None
            connector, timeout = _PairConnector(runner.server), aiohttp.ClientTimeout()
            self._client = await held.enter_async_context(
                aiohttp.ClientSession(connector=connector, timeout=timeout)
            )
            held.push_async_callback(self._tasks.cancel)
            subject = loopback_subject(edge.bus)
            held.push_async_callback(
                await calls.serve(edge.bus, subject, self._answer, self._tasks)
            )
            await asyncio.Event().wait()

    @web.middleware
    async def _identify(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        given = self._principals.get(request.headers[_ID_HEADER])
        if given is None:
            raise ConnectionResetError
        caller = self._edge.authenticator.acting_as(given.principal)
        request[CALLER], request[REQUEST_ID] = (
            dataclasses.replace(caller, from_graph=True),
            given.id,
        )
        self._edge.quotas.count_request(caller)
        return await handler(request)

    async def _answer(self, data: bytes) -> bytes:
        given, name = msgspec.msgpack.decode(data, type=LoopbackRequest), self._edge.bus.unique_id()
        headers = {k: v for k, v in given.headers.items() if k.lower() not in _NOT_FORWARDED}
        self._principals[name] = given
        try:
            response = await self._client.request(
                given.method,
                URL(f"http://api{given.target}", encoded=True),
                headers=headers | {_ID_HEADER: name},
                data=io.BytesIO(given.body),
                allow_redirects=False,
            )
        finally:
            del self._principals[name]
        plain_headers = [(str(key), value) for key, value in response.headers.items()]
        start = LoopbackPiece(status=response.status, headers=plain_headers)
        if response.content_length is not None or response.status == 204:
            return msgspec.msgpack.encode(replace(start, data=await response.read()))
        return msgspec.msgpack.encode(replace(start, rest=await self._offer(response)))

    async def _offer(self, response: aiohttp.ClientResponse) -> str:
        """Serve the pieces of a streamed response, and give the subject to ask for them."""
        subject, asked = self._edge.bus.new_inbox(), asyncio.Event()

        async def next_piece(_: bytes) -> bytes:
            piece = LoopbackPiece(rest=subject)
            try:
                data = await asyncio.wait_for(response.content.read(_PIECE_BYTES), PIECE_WAIT)
                piece = LoopbackPiece(data=data, rest=subject if data else None)
            except aiohttp.ClientError:
                piece = LoopbackPiece(is_cut=True)
            except TimeoutError:
                pass
            if piece.rest is None:
                response.close()
                over.set()
            asked.set()
            return msgspec.msgpack.encode(piece)

        async def close_when_over() -> None:
            try:
                with suppress(TimeoutError):
                    while not over.is_set():
                        await asyncio.wait_for(asked.wait(), _READER_TIMEOUT)
                        asked.clear()
            finally:
                response.close()
                await unsubscribe()

        over = asyncio.Event()
        unsubscribe = await calls.serve(self._edge.bus, subject, next_piece, self._tasks)
        self._tasks.start("close a graph's response", close_when_over())
        return subject
