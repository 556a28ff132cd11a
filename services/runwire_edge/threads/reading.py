"""Reading a thread and its runs."""

from collections.abc import AsyncIterator

from runwire.agui.view import View
from runwire.core.cursor import Cursor
from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.storage.runs.streams import EventsGone, RunEvents
from runwire_edge.threads.search import Page
from runwire_edge.threads.thread_access import ThreadAccess
from runwire_edge.threads.watch import end_overdue


async def read_thread(access: ThreadAccess) -> Thread:
    """Read a thread. Overdue runs are ended first, so that none is reported as still open."""
    await access.refresh()
    access.existing_thread()
    async with access.resources.nats.guard():
        await end_overdue(access.log)
    return access.existing_thread()


async def read_view(access: ThreadAccess) -> tuple[Thread, View]:
    """Read a thread and its messages and state, including those of a run in progress."""
    await read_thread(access)
    async with access.resources.nats.guard():
        view, _ = await current_view(access)
    return access.existing_thread(), view


async def read_run(access: ThreadAccess, run_id: str) -> Run:
    await read_thread(access)
    return access.run(run_id)


async def list_runs(access: ThreadAccess, cursor: int | None, limit: int) -> Page[Run]:
    runs = (await read_thread(access)).runs
    end = min(cursor or len(runs), len(runs))
    start = max(0, end - limit)
    return Page(runs[start:end][::-1], start or None)


async def current_view(access: ThreadAccess) -> tuple[View, Cursor | None]:
    """The thread's view now, and the cursor into its running run if that has any events."""
    while True:
        thread = access.thread
        run = thread.pending[0] if thread.pending else None
        if run and run.claim:
            events, last = await RunEvents(access.resources.bus, thread, run).read()
            if thread.deleted or run.ended:  # The events that were read may lack the run's end.
                continue
            view = thread.view_before(run).apply_all(events)
            if last and view.run:
                return view, Cursor(run.key, last.first - 1, last.end)
            if last:
                await access.refresh()
                continue
        view = View(thread.messages, thread.state.values)
        view.interrupts = thread.state.interrupts
        return view, None


async def until_ended(access: ThreadAccess, run: Run) -> None:
    """Raises `EventsGone` if the thread is deleted first."""
    thread = access.thread
    await access.until(lambda: run.ended or thread.deleted)
    if run.ended is None:
        raise EventsGone(run.id)


async def runs_from(access: ThreadAccess, number: int) -> AsyncIterator[Run]:
    """A thread's runs in order, also those still to come. Raises `EventsGone` if it is deleted."""
    thread = access.existing_thread()
    while True:
        await access.until(lambda: number < len(thread.runs) or thread.deleted)  # noqa: B023
        if thread.deleted or not access.grant.sees(thread):
            raise EventsGone(thread.id)
        yield thread.runs[number]
        number += 1
