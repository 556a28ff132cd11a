"""Aborting a run.

The edge stores an "abort" record, which the run's owner sees in the thread log. If the owner does
not end the run in time, the edge's watch on the thread ends it.
"""

import asyncio
import time
from contextlib import suppress
from functools import partial
from typing import Any

from runwire.core.ending import cancelled
from runwire.core.records import AbortAsked
from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.errors import Refusal, quote
from runwire.storage.room import making_room
from runwire.storage.runs.scheduled import start_scheduled
from runwire.storage.runs.takeover import force_end
from runwire_edge.access.permissions import Permission
from runwire_edge.threads.thread_access import ThreadAccess
from runwire_edge.threads.watch import end_overdue

_ANSWER_TIMEOUT = 4.0
# Long enough to outlast another process that claimed the run to end it, and then died.
_WATCH_TIMEOUT = 10.0
# The request that starts a run may also stop it, when its client leaves.
_MAY_ABORT = (Permission.UPDATE_THREAD, Permission.CREATE_RUN)


def abort_value(action: str = "interrupt") -> dict[str, Any]:
    """An abort as the project's handlers of `threads.update` see it."""
    return {"metadata": {}, "action": action}


def already_ended(run: Run) -> Refusal:
    return Refusal(404, "unknown_run", f"The run {quote(run.id)} has ended already.")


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


async def cancel_run(
    access: ThreadAccess, run_id: str, *, discard: bool, wait: bool, reason: str | None = None
) -> None:
    """Abort a run, also one for later. With `discard` it leaves no trace in the thread.

    If the run ends first and has left a trace, that is refused with `already_ended`.
    """
    access.grant.require(*_MAY_ABORT)
    async with access.resources.nats.guard():
        with making_room(access.resources.bus):
            await start_scheduled(access.log, lambda scheduled: scheduled.run == run_id)
    await _store_abort(access, run := access.run(run_id), discard=discard, reason=reason)
    if discard and not run.discard and run.ended and run.ended.change:
        raise already_ended(run)
    watching = access.resources.tasks.start("abort a run", abort_and_watch(access, run))
    await asyncio.wait([watching], timeout=_WATCH_TIMEOUT if wait else 0)


async def abort_and_watch(request_access: ThreadAccess, run: Run) -> None:
    """Abort a run and watch its thread until it has ended. This may outlive the request."""
    async with request_access.reopened() as access:
        access.grant.require(*_MAY_ABORT)
        log = access.log
        await log.append(partial(_abort_record, run, False, None))
        await log.refresh()
        await end_overdue(log)
        with suppress(TimeoutError):
            async with asyncio.timeout(_WATCH_TIMEOUT):
                await access.until(lambda: run.ended)


async def _abort_and_wait(access: ThreadAccess, run: Run) -> None:
    if run.ended is None:
        await _store_abort(access, run)
        watching = access.resources.tasks.start("abort a run", abort_and_watch(access, run))
        await asyncio.wait([watching], timeout=_ANSWER_TIMEOUT)


async def _store_abort(
    access: ThreadAccess, run: Run, *, discard: bool = False, reason: str | None = None
) -> None:
    access.grant.require(*_MAY_ABORT)
    try:
        await access.append(partial(_abort_record, run, discard, reason))
    except Refusal as refusal:
        if refusal.code != "store_full":
            raise
        # The owner could not end the run either. Ending it here frees what it has stored.
        async with access.resources.nats.guard():
            while run in access.thread.pending:
                terminal = cancelled(access.thread, run)
                await force_end(access.log, run, terminal, "edge", discard=discard)


def _abort_record(run: Run, discard: bool, reason: str | None, thread: Thread) -> AbortAsked | None:
    if thread.by_id.get(run.id) is not run or run.ended:
        return None
    if run.abort_at and (run.discard or not discard):
        return None
    return AbortAsked(run=run.id, at=time.time(), discard=discard, reason=reason)
