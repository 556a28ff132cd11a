"""Aborting a run.

The edge stores an "abort" record, which the run's owner sees in the thread log. If the owner does
not end the run in time, the edge's watch on the thread ends it.
"""

import asyncio
import time
from contextlib import suppress

from runwire.core.records import AbortAsked
from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.storage.scheduled_runs import start_scheduled
from runwire.storage.thread_log import ThreadLog
from runwire_edge.fanout.watch import end_overdue
from runwire_edge.runs.thread_access import ThreadAccess

_ANSWER_TIMEOUT = 4.0
# Long enough to outlast another process that claimed the run to end it, and then died.
_WATCH_TIMEOUT = 10.0


async def abort_run(access: ThreadAccess, run_id: str) -> Run:
    """Abort a run. It has ended when this returns, unless that takes unusually long."""
    await access.refresh()
    run = access.run(run_id)
    await _abort_and_wait(access, run)
    return run


async def abort_open_run(access: ThreadAccess, run_id: str | None) -> bool:
    """Abort a run that has not ended, by default the oldest. Return whether there was one."""
    await access.refresh()
    run = next((run for run in access.thread.pending if run_id in (None, run.id)), None)
    if run:
        await _abort_and_wait(access, run)
    return run is not None


async def cancel_run(access: ThreadAccess, run_id: str, *, discard: bool, wait: bool) -> None:
    """Abort a run, also one for later. With `discard` it leaves no trace in the thread."""
    edge, thread_log = access.edge, access.watch.log
    async with edge.nats.guard():
        await start_scheduled(thread_log, lambda scheduled: scheduled.run == run_id)
        await _store_abort(thread_log, run := access.run(run_id), discard=discard)
    watching = edge.tasks.start("abort a run", abort_and_watch(access, run))
    await asyncio.wait([watching], timeout=_WATCH_TIMEOUT if wait else 0)


async def abort_and_watch(access: ThreadAccess, run: Run) -> None:
    """Abort a run and watch its thread until it has ended. This may outlive the request."""
    async with access.edge.watches.of(access.agent.name, access.watch.log.thread.id) as watch:
        await _store_abort(watch.log, run)
        await watch.log.refresh()
        await end_overdue(watch.log)
        with suppress(TimeoutError):
            async with asyncio.timeout(_WATCH_TIMEOUT):
                await watch.until(lambda: run.ended)


async def _abort_and_wait(access: ThreadAccess, run: Run) -> None:
    if run.ended is None:
        async with access.edge.nats.guard():
            await _store_abort(access.watch.log, run)
        watching = access.edge.tasks.start("abort a run", abort_and_watch(access, run))
        await asyncio.wait([watching], timeout=_ANSWER_TIMEOUT)


async def _store_abort(thread_log: ThreadLog, run: Run, *, discard: bool = False) -> None:
    def decide(thread: Thread) -> AbortAsked | None:
        if thread.by_id.get(run.id) is not run or run.ended or run.abort_at:
            return None
        return AbortAsked(run=run.id, at=time.time(), discard=discard)

    await thread_log.append(decide)
