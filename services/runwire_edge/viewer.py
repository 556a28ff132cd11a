"""One open SSE response."""

import time
from collections.abc import Callable
from contextlib import suppress

from aiohttp import web

from runwire.telemetry import metrics, names
from runwire_edge.access.caller import CALLER
from runwire_edge.dialect import Dialect
from runwire_edge.sse import KEEP_ALIVE

SSE_HEADERS = {
    "Content-Type": "text/event-stream",
    "Cache-Control": "no-cache, no-transform",
    "X-Accel-Buffering": "no",
}
_SLICE = 256 << 10
# A transport that is not paused does not pause while it holds so little.
_ROOM = 16 << 10
# A write that has made no progress for this long is stalled, and after the second it is given up.
_STALLED = 1.0
_ABANDONED = 60.0


class Viewer:
    """It holds no events of its own: only the slice that its socket has not yet taken."""

    def __init__(self, request: web.Request, agent: str, dialect: Dialect) -> None:
        self.agent = agent
        self.request = request
        self.caller = request[CALLER]
        self.dialect = dialect
        self.response = web.StreamResponse(headers=SSE_HEADERS)
        self.was_cut = False
        self.backlog: Callable[[], int] = int
        """How many bytes have arrived for it since it last took any."""
        self._written_at = time.monotonic()
        self._writing = False

    async def send(self, frames: bytes) -> None:
        self._writing = True
        for start in range(0, len(frames), _SLICE):
            self._written_at = time.monotonic()
            await self.response.write(frames[start : start + _SLICE])
        self._writing = False

    async def offer(self, frames: bytes) -> bool:
        """Send frames if that takes no waiting, and say if it did."""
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
        """End at the socket. The stock client would take a clean close for success."""
        self.was_cut = True
        if transport := self.request.transport:
            transport.abort()

    async def sweep(self, now: float, keepalive: float, buffer: int) -> None:
        """Drop a viewer that has stopped reading, and keep a silent stream open. Never blocks."""
        silence = now - self._written_at
        if self.request.method == "GET" and time.time() >= self.caller.expires:
            self.cut()
        elif self._writing:
            slow = silence > _ABANDONED or (silence > _STALLED and self.backlog() > buffer)
            if slow and not self.was_cut:
                metrics.dropped.add(1, {names.AGENT: self.agent})
                self.cut()
        elif silence >= keepalive:
            with suppress(ConnectionError):
                await self.offer(KEEP_ALIVE)
