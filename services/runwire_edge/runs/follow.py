"""Following a run or a thread as a stream of events.

Each operation first checks all that can be refused, while an HTTP status can still be sent. If
there is nothing to send, it returns without starting the viewer's response.
"""

import asyncio
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from functools import partial

from runwire.agui.view import View
from runwire.core.cursor import Cursor
from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.errors import Refusal
from runwire.storage.run_events import EventsGone
from runwire_edge.fanout import playback
from runwire_edge.fanout.dialect import Dialect
from runwire_edge.fanout.sse import frame_catch_up
from runwire_edge.fanout.viewer import Viewer
from runwire_edge.fanout.watch import ThreadWatch
from runwire_edge.nats_guard import cursor_expired
from runwire_edge.runs.abort import abort_and_watch
from runwire_edge.runs.submit import Submission, Submitted, submit
from runwire_edge.runs.thread_access import ThreadAccess


async def submit_and_follow(
    access: ThreadAccess,
    submission: Submission,
    viewer: Viewer,
    cursor: Cursor | None,
    *,
    abort_on_disconnect: bool,
) -> None:
    """Submit a run and stream it. With a cursor, continue the stream of an earlier request."""
    edge, given = access.edge, submission.given
    async with AsyncExitStack() as held:
        held.enter_context(edge.quotas.stream(access.caller))
        async with edge.nats.guard():
            feed = await held.enter_async_context(access.watch.feed(given.run_id))
        if cursor:
            await access.refresh()
            _check_run_cursor(access.run(given.run_id), cursor)
        if abort_on_disconnect:
            submitting = asyncio.create_task(submit(access, submission))
            held.enter_context(_abort_on_disconnect(access, viewer, submitting))
            run, is_new = await asyncio.shield(submitting)
        else:
            run, is_new = await submit(access, submission)
        cursor = cursor or playback.start_of(run)
        async with edge.nats.guard():
            if not is_new:
                await playback.check_cursor(playback.events_of(access.watch, run), cursor)
            await playback.open_feed(access.watch, feed, run, just_accepted=is_new)
        async with edge.viewers.streaming(viewer, run):
            client_view = View(given.messages, given.state)
            await playback.play_run(viewer, access.watch, feed, cursor, client_view)


@contextmanager
def _abort_on_disconnect(
    access: ThreadAccess, viewer: Viewer, submitting: asyncio.Task[Submitted]
) -> Iterator[None]:
    """Abort the run if the client leaves, even if it leaves while the run is being stored."""

    async def abort_once_stored() -> None:
        with suppress(Refusal):
            await abort_and_watch(access, (await submitting).run)

    try:
        yield
    except (asyncio.CancelledError, ConnectionError):
        if not viewer.was_cut:
            access.edge.tasks.start("abort a run", abort_once_stored())
        raise


async def follow_run(
    access: ThreadAccess, run_id: str, viewer: Viewer, cursor: Cursor | None, *, history: bool
) -> None:
    """Stream one run. `history` adds the thread as the run found it."""
    edge, watch = access.edge, access.watch
    edge.refuse_if_draining()
    async with AsyncExitStack() as held:
        held.enter_context(edge.quotas.stream(access.caller))
        await access.refresh()
        run = access.run(run_id)
        cursor = _check_run_cursor(run, cursor or playback.start_of(run))
        if playback.at_end(run, cursor):
            return
        async with edge.nats.guard():
            await playback.check_cursor(playback.events_of(watch, run), cursor)
            feed = await held.enter_async_context(watch.feed(run.id))
            await playback.open_feed(watch, feed, run)
        async with edge.viewers.streaming(viewer, run):
            await playback.play_run(viewer, watch, feed, cursor, View() if history else None)


async def follow_thread(
    access: ThreadAccess,
    viewer: Viewer,
    cursor: Cursor | None,
    *,
    endless: bool,
    reset: bool,
    with_queued: bool = False,
) -> None:
    """Stream a thread's history and then its runs.

    An `endless` stream waits for new runs. `reset` is for a client that already holds messages.
    `with_queued` shows the message of a run that waits for a worker.
    """
    edge, watch = access.edge, access.watch
    edge.refuse_if_draining()
    async with AsyncExitStack() as history:
        with edge.quotas.stream(access.caller):
            await access.refresh()
            thread, frames = access.intact_thread(), memoryview(b"")
            if cursor is None:
                # Viewers that join while a snapshot is being sent go on from its cursor too.
                key = (thread, watch.log.seq, viewer.dialect, reset, with_queued)
                build = partial(_history, access, viewer.dialect, reset, with_queued)
                shared = edge.snapshots.shared(key, build)
                frames, (thread, cursor) = await history.enter_async_context(shared)
                if thread.runs and not thread.pending:
                    playback.link_to(thread.runs[-1])
            else:
                async with edge.nats.guard():
                    if not await _has_more(watch, thread, cursor) and not endless:
                        return
            async with edge.viewers.streaming(viewer):
                if not access.caller.sees(thread):
                    raise EventsGone(thread.id)
                await viewer.send(frames)
                await history.aclose()  # The stream can stay open for hours.
                await playback.play_thread(viewer, watch, thread, cursor, endless)


async def _history(
    access: ThreadAccess, dialect: Dialect, reset: bool, with_queued: bool
) -> tuple[bytes, tuple[Thread, Cursor | None]]:
    async with access.edge.nats.guard():
        view, cursor = await playback.current_view(access.watch)
    thread = access.thread
    events, cursor = playback.join_events(
        thread, view, cursor, reset=reset, with_queued=with_queued
    )
    return frame_catch_up(events, dialect, cursor), (thread, cursor)


async def _has_more(watch: ThreadWatch, thread: Thread, cursor: Cursor) -> bool:
    runs = thread.runs
    run = next((run for run in runs if run.key == cursor.key), None)
    if run is None:
        raise cursor_expired()
    if playback.at_end(run, cursor):
        if run is runs[-1]:
            return False
        run = runs[run.number + 1]
        cursor = playback.start_of(run)
    await playback.check_cursor(playback.events_of(watch, run), cursor)
    return True


def _check_run_cursor(run: Run, cursor: Cursor) -> Cursor:
    if cursor.key != run.key:
        raise cursor_expired()
    return cursor
