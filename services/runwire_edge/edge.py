"""What an edge does for its routes: reach NATS, abort runs, and look after open streams."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from aiohttp import web
from cachetools import TTLCache

from runwire.bus.agents import AgentInfo, Agents
from runwire.bus.census import Census
from runwire.bus.connection import BrokerError
from runwire.bus.events import EventsGone
from runwire.bus.jetstream import Bus
from runwire.bus.journal import NewerFormat
from runwire.bus.room import Room
from runwire.bus.threads import Threads
from runwire.protocol.errors import Refusal, quote
from runwire.protocol.records import AbortAsked
from runwire.protocol.thread import Run, Thread
from runwire.settings import EdgeSettings
from runwire.tasks import Tasks
from runwire_edge.describing import TRACE_HEADER
from runwire_edge.dialect import Dialect
from runwire_edge.sse import cursor_expired
from runwire_edge.viewer import Viewer
from runwire_edge.watch import Watch, Watches, end_overdue

_BROKER_PATIENCE = 4.0
_SWEEP_EVERY = 0.25
_ABORT_ANSWER_WAIT = 4.0
# Long enough to outlast another process that claimed the run to end it, and then died.
_ABORT_PATIENCE = 10.0


def unavailable(cause: str) -> Refusal:
    return Refusal(503, "unavailable", f"{cause} It is safe to send the same request again.")


class Edge:
    def __init__(self, bus: Bus, settings: EdgeSettings) -> None:
        self.bus = bus
        self.settings = settings
        self.opened = False
        self.draining = False
        self.agents = Agents(bus)
        self.census = Census(bus)
        self.tasks = Tasks()
        self.room = Room(bus, settings.replicas)
        self.threads = Threads(bus)
        self.watches = Watches(self.threads, self.tasks)
        self._viewers: set[Viewer] = set()
        self._known: TTLCache[str, AgentInfo] = TTLCache(1024, ttl=2)

    @property
    def ready(self) -> bool:
        return self.opened and self.bus.connected and not self.draining

    def refuse_if_draining(self) -> None:
        if self.draining:
            raise unavailable("This edge is shutting down.")

    @asynccontextmanager
    async def broker(self) -> AsyncIterator[None]:
        """Around work that a caller waits for: trouble with NATS becomes a quick refusal."""
        if not (self.opened and self.bus.connected):
            raise unavailable("This edge is not connected to NATS.")
        try:
            async with asyncio.timeout(_BROKER_PATIENCE):
                yield
        except TimeoutError:
            raise unavailable("NATS did not answer in time.") from None
        except BrokerError as error:
            raise unavailable(f"NATS refused the request: {error}.") from None
        except EventsGone:
            raise cursor_expired() from None
        except NewerFormat as error:
            raise Refusal(503, "newer_format", str(error)) from None

    async def agent(self, name: str) -> AgentInfo:
        agent = self._known.get(name)
        if agent is None:
            async with self.broker():
                agent = await self.agents.get(name)
            if agent is None:
                message = f"No worker has ever served the agent {quote(name)}. See GET /agents."
                raise Refusal(404, "unknown_agent", message)
            self._known[name] = agent
        return agent

    async def abort(self, watch: Watch, run: Run) -> None:
        """Store the wish. The owner hears of it from the log; if it does not act, edges do."""

        def decide(thread: Thread) -> AbortAsked | None:
            if thread.by_id.get(run.id) is not run or run.ended or run.abort_at:
                return None
            return AbortAsked(run=run.id, at=time.time())

        await watch.log.append(decide)

    async def abort_and_wait(self, watch: Watch, run: Run) -> None:
        """The run has ended by then, unless that takes unusually long."""
        if run.ended is None:
            async with self.broker():
                await self.abort(watch, run)
            thread = watch.log.thread
            ending = self.tasks.start("abort a run", self.see_through(thread.agent, thread.id, run))
            await asyncio.wait([ending], timeout=_ABORT_ANSWER_WAIT)

    async def see_through(self, agent: str, thread_id: str, run: Run) -> None:
        """Abort a run and watch it until it has ended, even if nobody else does."""
        async with self.watches.of(agent, thread_id) as watch:
            await self.abort(watch, run)
            await watch.log.refresh()
            await end_overdue(watch.log)
            with suppress(TimeoutError):
                async with asyncio.timeout(_ABORT_PATIENCE):
                    await watch.until(lambda: run.ended)

    @asynccontextmanager
    async def stream(
        self, request: web.Request, watch: Watch, dialect: Dialect, run: Run | None = None
    ) -> AsyncIterator[Viewer]:
        """An SSE response that ends cleanly only if its body ran to the end."""
        viewer = Viewer(request, watch.log.thread.agent, dialect)
        if run:
            viewer.response.headers[TRACE_HEADER] = run.trace_id
        await viewer.response.prepare(request)
        self._viewers.add(viewer)
        try:
            yield viewer
        except (EventsGone, BrokerError, NewerFormat):
            viewer.cut()
        except ConnectionError:
            pass
        except Exception:
            viewer.cut()
            raise
        finally:
            self._viewers.remove(viewer)

    def viewers(self) -> dict[str, int]:
        counts = Counter(viewer.agent for viewer in self._viewers.copy())
        return dict.fromkeys(self.census.queued, 0) | counts

    async def count_runs(self) -> None:
        """While NATS is away, the last counts stand."""
        with suppress(Refusal):
            async with self.broker():
                await self.census.take()

    async def keep_watch(self) -> None:
        keepalive, buffer = self.settings.keepalive, self.settings.viewer_buffer
        while True:
            await asyncio.sleep(min(_SWEEP_EVERY, keepalive))
            if self.bus.connected:
                self.watches.sweep(keepalive)
            now = time.monotonic()
            for viewer in list(self._viewers):
                await viewer.sweep(now, keepalive, buffer)

    async def drain(self) -> None:
        """The stock client does not reconnect, so POST streams may finish. Others resume."""
        self.draining = True
        until = time.monotonic() + self.settings.drain_timeout
        while self._viewers:
            for viewer in list(self._viewers):
                if viewer.request.method != "POST" or time.monotonic() >= until:
                    viewer.cut()
            await asyncio.sleep(0.05)
        await self.tasks.wait(1.5 if self.bus.connected else 0)
        await self.tasks.cancel()
