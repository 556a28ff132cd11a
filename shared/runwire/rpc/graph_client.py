"""Sends a project's own requests to the LangGraph API, as the user that its code runs for."""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace
from opentelemetry import propagate

from runwire.core.lineage import Lineage
from runwire.core.records import Principal
from runwire.nats import calls
from runwire.nats.connection import Unavailable
from runwire.rpc.claims import taking_claims
from runwire.rpc.graph_requests import (
    PIECE_WAIT,
    GraphRequest,
    ResponsePiece,
    graph_requests_subject,
)
from runwire.storage.bus import Bus

# A request is safe to repeat, so it goes to another edge if the first does not answer.
_TRY_TIMEOUT = 10.0
_PATIENCE = 60.0

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class _Acting:
    principal: Principal
    trace: dict[str, str]
    on_request: Callable[[], None] | None
    lineage: Lineage | None


_acting: ContextVar[_Acting | None] = ContextVar("runwire.loopback", default=None)
_decode = msgspec.msgpack.Decoder(ResponsePiece).decode


@contextmanager
def acting_for(
    principal: Principal,
    trace: dict[str, str],
    on_request: Callable[[], None] | None = None,
    lineage: Lineage | None = None,
) -> Iterator[None]:
    """`trace` is the headers of the trace that a request joins, if no span is open.

    Only a run gives the last two. `on_request` is called before each request that its graph makes.
    """
    token = _acting.set(_Acting(principal, trace, on_request, lineage))
    try:
        yield
    finally:
        _acting.reset(token)


class GraphClient:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._loop = asyncio.get_running_loop()

    async def send(
        self, method: str, target: str, headers: dict[str, str], body: bytes
    ) -> AsyncIterator[ResponsePiece]:
        """The pieces of the response. Raises `Unavailable`. It works on any event loop."""
        acting, headers = _acting.get(), dict(headers)
        if acting:
            headers |= acting.trace
        if on_request := acting and acting.on_request:
            self._loop.call_soon_threadsafe(on_request)
        propagate.inject(headers)
        request = GraphRequest(
            id=str(uuid.uuid4()),
            principal=acting.principal if acting else Principal(),
            from_run=on_request is not None,
            lineage=acting.lineage if acting else None,
            method=method,
            target=target,
            headers=headers,
            body=body,
        )
        piece = await self._on_own_loop(self._open(request))
        while not piece.is_cut:
            yield piece
            if piece.rest is None:
                return
            fetching = calls.call(self._bus, piece.rest, b"", 3 * PIECE_WAIT)
            piece = _decode(await self._on_own_loop(fetching))
        raise Unavailable("the edge cut the response")

    async def _open(self, request: GraphRequest) -> ResponsePiece:
        until = time.monotonic() + _PATIENCE
        while True:
            try:
                piece = await self._try(request)
                if piece.status != 503 or time.monotonic() > until:
                    return piece
            except (Unavailable, TimeoutError) as error:
                if time.monotonic() > until:
                    raise Unavailable("no edge answers") from error
            await asyncio.sleep(0.25)

    async def _try(self, request: GraphRequest) -> ResponsePiece:
        """An edge that was blocked finds this copy later. It can no longer claim it then."""
        bus, writes = self._bus, request.method != "GET"
        async with taking_claims(bus, writes=writes, patience=_TRY_TIMEOUT) as claims:
            data = msgspec.msgpack.encode(replace(request, ticket=claims.new_ticket()))
            return _decode(await calls.call(bus, graph_requests_subject(bus), data, _TRY_TIMEOUT))

    async def _on_own_loop(self, work: Coroutine[Any, Any, _Result]) -> _Result:
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))
