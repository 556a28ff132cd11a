"""A viewer: one open SSE response."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from aiohttp import web
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes as gen_ai

from runwire.core.run import Run
from runwire.errors import NewerFormat, Refusal
from runwire.nats.connection import BrokerError
from runwire.storage.run_events import EventsGone
from runwire.telemetry import metrics
from runwire_edge.access.caller import Caller
from runwire_edge.fanout.dialect import Dialect
from runwire_edge.fanout.snapshots import Snapshots
from runwire_edge.fanout.sse import KEEP_ALIVE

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
        self,
        request: web.Request,
        caller: Caller,
        agent: str,
        dialect: Dialect,
        snapshots: Snapshots,
    ) -> None:
        self.agent = agent
        self.request = request
        self.caller = caller
        self.dialect = dialect
        self.reconnects = request.method != "POST"
        """Its client comes back by itself if it is cut."""
        self.snapshots = snapshots
        self.response = web.StreamResponse(headers=SSE_HEADERS)
        self.filler = KEEP_ALIVE
        """What keeps a silent response open."""
        self.was_cut = False
        self.backlog: Callable[[], int] = int
        """How many bytes have arrived for it since it last took any."""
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

        async with self.snapshots.shared(None, frames) as (shared, _):
            await self.send(shared)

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
        if self.reconnects and time.time() >= self.caller.expires:
            self.cut()
        elif self._writing:
            slow = silence > _ABANDONED or (silence > _STALLED and self.backlog() > buffer)
            if slow and not self.was_cut:
                metrics.dropped.add(1, {gen_ai.GEN_AI_AGENT_NAME: self.agent})
                self.cut()
        elif silence >= keepalive:
            with suppress(ConnectionError):
                await self.offer(self.filler)


class OpenViewers:
    """All viewers of an edge."""

    def __init__(self) -> None:
        self._viewers: set[Viewer] = set()

    @asynccontextmanager
    async def streaming(self, viewer: Viewer, run: Run | None = None) -> AsyncIterator[None]:
        """Send the response's headers. From here on, a failure can only cut the connection."""
        if run:
            viewer.response.headers[TRACE_HEADER] = run.trace_id
        await viewer.response.prepare(viewer.request)
        self._viewers.add(viewer)
        try:
            yield
        except (EventsGone, BrokerError, NewerFormat, Refusal):
            viewer.cut()
        except ConnectionError:
            raise
        except Exception:
            viewer.cut()
            raise
        finally:
            self._viewers.remove(viewer)

    def count_by_agent(self) -> dict[str, int]:
        return Counter(viewer.agent for viewer in self._viewers.copy())

    async def sweep(self, keepalive: float, buffer: int) -> None:
        now = time.monotonic()
        for viewer in list(self._viewers):
            await viewer.sweep(now, keepalive, buffer)

    async def drain(self, timeout: float) -> None:
        """Cut GET streams, which reconnect. Let POST streams finish, since those do not."""
        until = time.monotonic() + timeout
        while self._viewers:
            for viewer in list(self._viewers):
                if viewer.reconnects or time.monotonic() >= until:
                    viewer.cut()
            await asyncio.sleep(0.05)


async def send_json(request: web.Request, body: memoryview) -> web.StreamResponse:
    """Send a large answer in slices, so that the connection holds no copy of it."""
    response = web.StreamResponse(headers={"Cache-Control": "no-store"})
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
