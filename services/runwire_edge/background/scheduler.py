"""Starts the runs of crons.

The rules:

1. Every edge keeps all crons in memory, and sleeps until the next is due.
2. A run's id comes from its cron and its due time. So there is one, however many edges start it.
3. The cron moves on to its next time only after the run is stored. If an edge dies in between,
   another one does both.
4. The next time is counted from now, so one run makes up for all that an outage has missed.
5. Every edge watches each cron's last run, and notes its outcome. Its thread may be gone later.
"""

import asyncio
import heapq
import logging
import time
import uuid
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from runwire.errors import Refusal, quote
from runwire.nats.fast_client import Incoming
from runwire.storage.catalog.crons import Cron, LastRun
from runwire.telemetry import metrics, names
from runwire_edge.access.caller import UNRESTRICTED
from runwire_edge.access.permissions import Permission
from runwire_edge.api.langgraph.starting import RunStart, authorize_run, body_of_cron, start_run
from runwire_edge.background.cron_outcomes import CronOutcomes
from runwire_edge.catalog.crons import is_thread_of, with_next_due
from runwire_edge.edge import Edge

log = logging.getLogger("runwire.edge")

# The announcement of a change can be lost.
_READ_EVERY = 5.0
_RETRY_AFTER = 1.0
_AT_ONCE = 32
_LONGEST_ERROR = 200


class Scheduler:
    def __init__(self, edge: Edge) -> None:
        self._edge = edge
        self._queue: list[tuple[float, str]] = []
        """A heap of due times and cron ids. An entry can be out of date."""
        self._wake = asyncio.Event()
        self._crons = edge.crons.unchecked()
        self._crons.changed = self._note
        self._outcomes = CronOutcomes(edge)

    async def run(self) -> None:
        bus = self._edge.resources.bus

        async def announced(_: Incoming) -> None:
            self._wake.set()

        unsubscribe = await bus.subscribe(bus.subjects.under("cronlog"), announced)
        try:
            while True:
                self._wake.clear()
                await self._crons.all()
                while due := self._take_due():
                    await asyncio.gather(*map(self._fire, due))
                wait = min([_READ_EVERY, *(at - time.time() for at, _ in self._queue[:1])])
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._wake.wait(), max(wait, 0.001))
        finally:
            await self._outcomes.close()
            await unsubscribe()

    def _note(self, cron: Cron) -> None:
        self._outcomes.watch(cron)
        if cron.due is not None:
            heapq.heappush(self._queue, (cron.due, cron.id))
            self._wake.set()

    def _take_due(self) -> set[str]:
        due: set[str] = set()
        while self._queue and self._queue[0][0] <= time.time() and len(due) < _AT_ONCE:
            due.add(heapq.heappop(self._queue)[1])
        return due

    async def _fire(self, cron_id: str) -> None:
        edge = self._edge
        try:
            async with edge.resources.nats.guard():
                cron = await self._crons.get(cron_id)
            if cron and await edge.agents.is_refused(cron.agent):
                return  # An edge that applies its project's `auth` starts it.
            if cron and cron.due is not None and cron.due <= time.time():
                run = await self._start(cron, cron.due)
                async with edge.resources.nats.guard():
                    await self._crons.change(cron_id, partial(_moved_on, cron.due, run))
        except Refusal:
            heapq.heappush(self._queue, (time.time() + _RETRY_AFTER, cron_id))

    async def _start(self, cron: Cron, due: float) -> LastRun | None:
        """Return None if the cron's thread is gone. Raises `Refusal` if trying again may help."""
        edge, labels = self._edge, {names.AGENT_NAME: cron.agent}
        if cron.thread_id is not None:
            grant = await edge.threads.authorize(
                UNRESTRICTED, Permission.READ_THREAD, cron.thread_id
            )
            threads = await edge.threads.find_all(grant, cron.thread_id)
            if not any(is_thread_of(cron, thread) for thread in threads):
                return None
        run_id = str(uuid.uuid5(uuid.UUID(cron.id), str(due)))
        run = LastRun(at=time.time(), thread_id=cron.thread_id or run_id, run_id=run_id)
        try:
            body = body_of_cron(cron)
            metadata = (body.metadata or {}) | {"cron_id": cron.id}
            body = replace(
                body, metadata=metadata, on_completion="keep" if cron.keeps_threads else None
            )
            body = replace(body, if_not_exists=None)
            start = RunStart(
                body, run_id, cron.thread_id, body.modes, 0, cron.headers, is_stored=True
            )
            caller = edge.guards.authenticator.acting_as(cron.principal)
            async with start_run(edge, await authorize_run(edge, caller, start)):
                metrics.cron_delay.record(time.time() - due, labels)
        except Exception as error:
            if isinstance(error, Refusal) and error.status == 503:
                raise
            log.warning("The cron %s did not start its run: %s", quote(cron.id), error)
            metrics.cron_failures.add(1, labels)
            cause = str(error) if isinstance(error, Refusal) else "An edge's log has the cause."
            return replace(run, status="not_started", error=cause[:_LONGEST_ERROR])
        return run


def _moved_on(due: float, run: LastRun | None, cron: Cron | None) -> Cron | None:
    if cron is None or run is None:
        return None
    if cron.due != due:
        return cron
    return with_next_due(replace(cron, last_run=run), max(due, time.time()))
