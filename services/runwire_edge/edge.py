"""What an edge does for its routes: accept and abort runs, and look after open streams."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Literal

from aiohttp import web
from cachetools import TTLCache

from runwire.bus.agents import AgentInfo, Agents
from runwire.bus.connection import BrokerError
from runwire.bus.events import EventsGone
from runwire.bus.jetstream import Bus
from runwire.bus.journal import NewerFormat
from runwire.bus.threads import Threads
from runwire.protocol.errors import Refusal, quote
from runwire.protocol.input import RunInput
from runwire.protocol.records import AbortAsked, Accepted
from runwire.protocol.thread import Run, Thread
from runwire.settings import EdgeSettings
from runwire.tasks import Tasks
from runwire_edge.admission import admit
from runwire_edge.sse import cursor_expired
from runwire_edge.viewer import Viewer
from runwire_edge.watch import Watch, Watches, end_overdue

IfBusy = Literal["enqueue", "reject", "interrupt", "rollback"]

_BROKER_PATIENCE = 4.0
_SWEEP_EVERY = 0.25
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
        self.tasks = Tasks()
        self.watches = Watches(Threads(bus), self.tasks)
        self._viewers: set[Viewer] = set()
        self._known: TTLCache[str, AgentInfo] = TTLCache(1024, ttl=2)

    @property
    def ready(self) -> bool:
        return self.opened and self.bus.connected and not self.draining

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

    async def accept(
        self, watch: Watch, agent: AgentInfo, given: RunInput, if_busy: IfBusy
    ) -> tuple[Run, bool]:
        """Give the run with the input's id, and whether this call stored it."""
        key, refusal = secrets.token_hex(6), None

        def decide(thread: Thread) -> Accepted | None:
            nonlocal refusal
            if given.run_id in thread.by_id:
                return None
            try:
                if thread.pending and if_busy == "reject":
                    raise _busy(thread.pending[0])
                request = admit(agent, thread, given)
            except Refusal as refused:
                refusal = refused
                return None
            now = time.time()
            return Accepted(
                run=given.run_id,
                at=now,
                key=key,
                request=request,
                start_by=now + self.settings.queue_timeout,
                supersedes=if_busy if if_busy in ("interrupt", "rollback") else None,
            )

        log = watch.log
        # Guessing that the thread is new would send its whole history to NATS for nothing.
        if not log.thread.runs and len(given.messages) > 1:
            await log.refresh()
        await log.append(decide)
        run = log.thread.by_id.get(given.run_id)
        if run is None:
            assert refusal is not None
            raise refusal
        return run, run.key == key

    async def abort(self, watch: Watch, run: Run) -> None:
        """Store the wish. The owner hears of it from the log; if it does not act, edges do."""

        def decide(thread: Thread) -> AbortAsked | None:
            if thread.by_id.get(run.id) is not run or run.ended or run.abort_at:
                return None
            return AbortAsked(run=run.id, at=time.time())

        await watch.log.append(decide)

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
    async def stream(self, request: web.Request) -> AsyncIterator[Viewer]:
        """An SSE response that ends cleanly only if its body ran to the end."""
        viewer = Viewer(request)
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


def _busy(current: Run) -> Refusal:
    message = (
        f"The thread is busy with run {quote(current.id)}. Wait for it, or set `if_busy` to"
        " enqueue, interrupt or rollback."
    )
    return Refusal(409, "thread_busy", message)
