"""Notes on each cron how its last run has ended."""

import asyncio
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from runwire.agui import events as ev
from runwire.errors import Refusal
from runwire.storage.catalog.crons import Cron, LastRun
from runwire.storage.runs.streams import EventsGone
from runwire.tasks import Tasks
from runwire_edge.access.caller import UNRESTRICTED
from runwire_edge.access.permissions import Permission
from runwire_edge.edge import Edge
from runwire_edge.threads.reading import until_ended

_RETRY_AFTER = 5.0
_LONGEST_ERROR = 200


class CronOutcomes:
    def __init__(self, edge: Edge) -> None:
        self._edge, self._tasks = edge, Tasks()
        self._watched: dict[str, tuple[str, asyncio.Task[None]]] = {}
        """By cron, its run and the task that waits for that."""

    def watch(self, cron: Cron) -> None:
        """Call this with each value of a cron. Only its newest run is watched."""
        run = cron.last_run
        run_id, task = self._watched.get(cron.id, ("", None))
        if run and run.status == "running" and run.run_id != run_id:
            if task:
                task.cancel()
            task = self._tasks.start("note a cron's outcome", self._note(cron, run))
            self._watched[cron.id] = run.run_id, task

    async def close(self) -> None:
        await self._tasks.cancel()
        self._watched.clear()

    async def _note(self, cron: Cron, run: LastRun) -> None:
        edge = self._edge
        while True:
            try:
                ended = await self._outcome(cron.agent, run)
                async with edge.resources.nats.guard():
                    await edge.crons.unchecked().change(cron.id, partial(_with_outcome, ended))
                break
            except Refusal as refusal:
                if refusal.status != 503:  # This edge refuses the agent, so another one does it.
                    break
                await asyncio.sleep(_RETRY_AFTER)
        del self._watched[cron.id]

    async def _outcome(self, agent: str, last: LastRun) -> LastRun:
        threads = self._edge.threads
        grant = await threads.authorize(UNRESTRICTED, Permission.READ_THREAD, last.thread_id)
        async with threads.open(grant, agent, last.thread_id) as access:
            await access.refresh()
            thread = access.thread
            await access.until(lambda: last.run_id not in thread.scheduled or thread.deleted)
            with suppress(EventsGone):
                if run := thread.by_id.get(last.run_id):
                    await until_ended(access, run)
                    error = run.terminal.message if isinstance(run.terminal, ev.RunError) else None
                    return replace(last, status=run.status, error=error and error[:_LONGEST_ERROR])
        return replace(last, status="deleted")


def _with_outcome(ended: LastRun, cron: Cron | None) -> Cron | None:
    last = cron.last_run if cron else None
    is_open = last and last.run_id == ended.run_id and last.status == "running"
    return replace(cron, last_run=ended) if cron and is_open else cron
