"""Serves the LangGraph API to graphs, whether or not it is open to the outside.

A request comes over NATS, and goes through the same routes as any other, on a pair of sockets that
no other process can reach. The worker says whom it acts for. Whoever can say so can also write to
any thread's log.
"""

import asyncio
import dataclasses
from contextlib import AsyncExitStack, closing, nullcontext, suppress
from functools import partial

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec.structs import replace

from runwire.nats import calls
from runwire.rpc.claims import claimed
from runwire.rpc.graph_requests import (
    PIECE_WAIT,
    GraphRequest,
    ResponsePiece,
    graph_requests_subject,
)
from runwire.tasks import Tasks
from runwire_edge.api.http.application import new_application
from runwire_edge.api.http.authentication import set_caller
from runwire_edge.api.http.params import REQUEST_ID
from runwire_edge.api.langgraph.api import API_FOR_GRAPHS
from runwire_edge.background.in_process import InProcessResponse, request_in_process
from runwire_edge.edge import Edge

_ID_HEADER = "Runwire-Request"
# A response whose next piece is not asked for in this long has lost its reader.
_READER_TIMEOUT = 60.0
_NOT_FORWARDED = (
    "host",
    "content-length",
    "transfer-encoding",
    "connection",
    "accept-encoding",
    _ID_HEADER.lower(),
)


class GraphRequestServer:
    def __init__(self, edge: Edge) -> None:
        self._edge = edge
        self._bus = edge.resources.bus
        self._requests: dict[str, GraphRequest] = {}
        """Those that are on their way to the application, by the value of `_ID_HEADER`."""
        self._tasks = Tasks()

    async def serve(self) -> None:
        app = new_application(self._edge, [API_FOR_GRAPHS], self._identify)
        runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1
        )
        async with AsyncExitStack() as exits:
            await runner.setup()
            exits.push_async_callback(runner.cleanup)
            exits.push_async_callback(self._tasks.cancel)
            assert runner.server is not None
            subject, answer = (
                graph_requests_subject(self._bus),
                partial(self._answer, runner.server),
            )
            exits.push_async_callback(await calls.serve(self._bus, subject, answer, self._tasks))
            await asyncio.Event().wait()

    @web.middleware
    async def _identify(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if (graph_request := self._requests.get(request.headers[_ID_HEADER])) is None:
            raise ConnectionResetError
        guards = self._edge.guards
        caller = guards.authenticator.acting_as(graph_request.principal)
        from_run, lineage = graph_request.from_run, graph_request.lineage
        set_caller(
            request,
            dataclasses.replace(caller, from_graph=True, from_run=from_run, lineage=lineage),
        )
        request[REQUEST_ID] = graph_request.id
        guards.quotas.count_request(caller)
        return await handler(request)

    async def _answer(self, server: web.Server, data: bytes) -> bytes:
        request, name = msgspec.msgpack.decode(data, type=GraphRequest), self._bus.unique_id()
        headers = {k: v for k, v in request.headers.items() if k.lower() not in _NOT_FORWARDED}
        self._requests[name] = request
        try:
            async with claimed(self._bus, request.ticket) if request.ticket else nullcontext():
                response = await request_in_process(
                    server,
                    request.method,
                    request.target,
                    headers | {_ID_HEADER: name},
                    request.body,
                )
        finally:
            del self._requests[name]
        start = ResponsePiece(status=response.status, headers=response.headers)
        if response.is_streamed:
            return msgspec.msgpack.encode(replace(start, rest=await self._offer(response)))
        with closing(response):
            return msgspec.msgpack.encode(replace(start, data=await response.read_all()))

    async def _offer(self, response: InProcessResponse) -> str:
        """Serve the pieces of a streamed response, and give the subject to ask for them."""
        subject, was_asked, is_over = self._bus.new_inbox(), asyncio.Event(), asyncio.Event()

        async def next_piece(_: bytes) -> bytes:
            piece = ResponsePiece(rest=subject)
            try:
                data = await asyncio.wait_for(response.read(), PIECE_WAIT)
                piece = ResponsePiece(data=data, rest=subject if data else None)
            except ConnectionError:
                piece = ResponsePiece(is_cut=True)
            except TimeoutError:
                pass
            if piece.rest is None:
                is_over.set()
            was_asked.set()
            return msgspec.msgpack.encode(piece)

        async def close_when_over() -> None:
            try:
                with suppress(TimeoutError):
                    while not is_over.is_set():
                        await asyncio.wait_for(was_asked.wait(), _READER_TIMEOUT)
                        was_asked.clear()
            finally:
                response.close()
                await unsubscribe()

        unsubscribe = await calls.serve(self._bus, subject, next_piece, self._tasks)
        self._tasks.start("close a graph's response", close_when_over())
        return subject
