"""A viewer: one open response that lasts as long as a run, or longer."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable, Mapping
from contextlib import suppress

from aiohttp import web

from runwire.telemetry import metrics, names
from runwire_edge.fanout.large_answers import Extra, LargeAnswers

SSE_HEADERS = {
    "Content-Type": "text/event-stream",
    "Cache-Control": "no-cache, no-transform",
    "X-Accel-Buffering": "no",
}

TRACE_HEADER = "Runwire-Trace-Id"
_SLICE = 256 << 10
# Below this many buffered bytes a transport never pauses, so a write cannot block.
_ROOM = 16 << 10
# Seconds without progress after which a write counts as stalled, and after which the viewer is
# dropped whatever its backlog.
_STALLED = 1.0
_ABANDONED = 60.0


class Viewer:
    """A viewer has no queue. A slow one falls behind, and later reads what it missed."""

    def __init__(
        self, request: web.Request, agent: str, expires: float, large_answers: LargeAnswers
    ) -> None:
        """`expires` is when the token of its caller does."""
        self.agent = agent
        self.request = request
        self.reconnects = request.method != "POST"
        """Its client comes back by itself if it is cut."""
        self.response = web.StreamResponse(headers=SSE_HEADERS)
        self.filler = b": keep-alive\n\n"
        """What keeps a silent response open."""
        self.was_cut = False
        self.backlog: Callable[[], int] = int
        """How many bytes have arrived for it since it last took any."""
        self._expires = expires
        self._large_answers = large_answers
        self._written_at = time.monotonic()
        self._writing = False

    async def send(self, frames: bytes | memoryview) -> None:
        self._writing = True
        for start in range(0, len(frames), _SLICE):
            self._written_at = time.monotonic()
            await self.response.write(bytes(frames[start : start + _SLICE]))
        self._writing = False

    async def send_built(self, build: Callable[[], Awaitable[bytes]]) -> None:
        """Send frames that were built for this viewer, and can be as large as its thread."""

        async def frames() -> tuple[bytes, None]:
            return await build(), None

        await self.send_shared(None, frames)

    async def send_large(self, data: bytes) -> None:
        async def given() -> tuple[bytes, None]:
            return data, None

        await self.send_shared(None, given)

    async def send_shared(
        self, key: Hashable | None, build: Callable[[], Awaitable[tuple[bytes, Extra]]]
    ) -> Extra:
        """Send frames that can be large. The arguments are those of `LargeAnswers.shared`."""
        async with self._large_answers.shared(key, build) as (shared, extra):
            await self.send(shared)
        return extra

    async def offer(self, frames: bytes) -> bool:
        """Send frames only if that cannot block. Return whether they were sent."""
        transport = self.request.transport
        if transport is None or transport.is_closing() or self.request.protocol.writing_paused:
            return False
        if transport.get_write_buffer_size() + len(frames) > _ROOM:
            return False
        if frames:
            self._written_at = time.monotonic()
            await self.response.write(frames)
        return True

    def cut(self) -> None:
        """Abort the connection. The official client would take a clean close for a success."""
        self.was_cut = True
        if transport := self.request.transport:
            transport.abort()

    async def sweep(self, now: float, keepalive: float, buffer: int) -> None:
        """Drop a viewer that has stopped reading, and keep a silent stream open. Never blocks."""
        silence = now - self._written_at
        if self.reconnects and time.time() >= self._expires:
            self.cut()
        elif self._writing:
            slow = silence > _ABANDONED or (silence > _STALLED and self.backlog() > buffer)
            if slow and not self.was_cut:
                metrics.dropped.add(1, {names.AGENT_NAME: self.agent})
                self.cut()
        elif silence >= keepalive:
            with suppress(ConnectionError):
                await self.offer(self.filler)


async def send_json(
    request: web.Request, body: memoryview, headers: Mapping[str, str] | None = None
) -> web.StreamResponse:
    """Send a large answer in slices, so that the connection holds no copy of it."""
    response = web.StreamResponse(headers={"Cache-Control": "no-store", **(headers or {})})
    response.content_type, response.content_length = "application/json", len(body)
    await response.prepare(request)
    try:
        for start in range(0, len(body) if request.method != "HEAD" else 0, _SLICE):
            async with asyncio.timeout(_ABANDONED):
                await response.write(bytes(body[start : start + _SLICE]))
    except (TimeoutError, ConnectionError):
        if transport := request.transport:
            transport.abort()
    return response
