"""Plays one run to a viewer, or a thread's history and then its runs in order."""

from functools import partial

from opentelemetry import trace

from runwire.agui import events as ev
from runwire.agui.catchup import RESET, align, catch_up, holds_result, state_snapshot
from runwire.agui.closing import waiting_outcome
from runwire.agui.view import View
from runwire.core.cursor import Cursor
from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.storage.run_events import EventsGone, RunEvents
from runwire.telemetry import names, spans
from runwire_edge.fanout.dialect import Dialect
from runwire_edge.fanout.feed import FramedBatch, RunFeed
from runwire_edge.fanout.sse import frame_catch_up, frame_translated
from runwire_edge.fanout.viewer import Viewer
from runwire_edge.fanout.watch import ThreadWatch
from runwire_edge.nats_guard import cursor_expired


def start_of(run: Run) -> Cursor:
    return Cursor(run.key, 0, 0)


def at_end(run: Run, cursor: Cursor) -> bool:
    return cursor.seen == run.event_count


def events_of(watch: ThreadWatch, run: Run) -> RunEvents:
    thread = watch.log.thread
    if thread.by_id.get(run.id) is not run:
        raise EventsGone(run.id)
    return RunEvents(watch.log.bus, thread, run)


async def check_cursor(events: RunEvents, cursor: Cursor) -> None:
    """Refuse if the events after a cursor are gone, while an HTTP status can still be sent."""
    run = events.run
    if at_end(run, cursor) or (run.claim is None and run.ended is None and not cursor.seen):
        return
    # If the run ends during the read below, an empty page only shows that the read came first.
    had_ended = run.ended is not None
    if had_ended:
        await events.close()
    page = await events.page(cursor.after)
    if page:
        if not page[0].offset <= cursor.seen <= page[0].end:
            raise cursor_expired()
    elif cursor.seen or had_ended:
        raise cursor_expired()


async def play_run(
    viewer: Viewer,
    watch: ThreadWatch,
    feed: RunFeed,
    cursor: Cursor,
    client_view: View | None = None,
) -> bool:
    """Send a run from a cursor to its end. Return whether it ended with RUN_ERROR.

    With a `client_view`, the first batch also brings that view up to date with the thread.
    """
    assert feed.events is not None
    run, thread, taken = feed.events.run, feed.events.thread, feed.received
    link_to(run)
    viewer.backlog = lambda: feed.received - taken
    if cursor.unsynced:
        await _resync(viewer, feed, cursor)
    while not at_end(run, cursor):
        if cursor.seen:
            cursor = await feed.follow(viewer, cursor)
        for framed in await feed.next(cursor):
            batch = framed.batch
            if batch.offset > cursor.seen:
                raise EventsGone(run.id)
            taken = feed.received
            if client_view is not None and not cursor.seen:
                await viewer.send_built(
                    partial(_opening, watch, thread, run, framed, client_view, viewer.dialect)
                )
                client_view = None
            else:
                await viewer.send(framed.frames_after(cursor.seen, viewer.dialect))
            cursor = Cursor(run.key, batch.seq, batch.end)
            if framed.terminal:
                thread.mark_closed(run)
                return framed.failed
    return False


async def _opening(
    watch: ThreadWatch,
    thread: Thread,
    run: Run,
    framed: FramedBatch,
    client_view: View,
    dialect: Dialect,
) -> bytes:
    """A run's first batch, with what this client lacks of the thread."""
    if (framed.terminal and not run.ended) or (not run.ended and thread.pending[0] is not run):
        await watch.log.refresh()
    if run.ended and run.ended.change is None:
        return framed.frames_after(0, dialect)
    events = ev.decode_lines(framed.batch.lines)
    own = {n for n, event in enumerate(events[1:]) if holds_result(client_view, event)}
    before, after = align(client_view.fork(), thread.view_before(run), events, dialect.kept)
    if not (before or after or own):
        return framed.frames_after(0, dialect)
    if before or any(isinstance(event, ev.MessagesSnapshot) for event in after):
        own = set()
    started = framed.start._replace(seen=1)
    return (
        frame_catch_up([*before, events[0]], dialect, started._replace(unsynced=bool(after)))
        + frame_catch_up(after, dialect, started)
        + frame_translated(events[1:], started, dialect, omit=own)
    )


async def _resync(viewer: Viewer, feed: RunFeed, cursor: Cursor) -> None:
    """Send full snapshots to a viewer that was cut off among its catch-up snapshots."""
    assert feed.events is not None
    first = (await feed.next(cursor._replace(seen=0)))[0]
    view = feed.events.thread.view_before(feed.events.run)
    view.apply(ev.decode_lines(first.batch.lines)[0])
    events = [*RESET, ev.MessagesSnapshot(messages=view.messages), *state_snapshot(view.state)]

    async def frames() -> bytes:
        return frame_catch_up(events, viewer.dialect, cursor._replace(unsynced=False))

    await viewer.send_built(frames)


async def current_view(watch: ThreadWatch) -> tuple[View, Cursor | None]:
    """The thread's view now, and the cursor into its running run if that has any events."""
    while True:
        thread = watch.log.thread
        run = thread.pending[0] if thread.pending else None
        if run and run.claim:
            events, last = await events_of(watch, run).read()
            if thread.deleted:
                continue
            view = thread.view_before(run).apply_all(events)
            if last and view.run:
                return view, Cursor(run.key, last.first - 1, last.end)
            if last or run.ended:
                await watch.log.refresh()
                continue
        view = View(thread.messages, thread.state.values)
        view.interrupts = thread.state.interrupts
        return view, None


def join_events(
    thread: Thread, view: View, cursor: Cursor | None, *, reset: bool, with_queued: bool = False
) -> tuple[list[ev.Event], Cursor | None]:
    """The events that bring a newcomer to a view, and the cursor to go on from.

    `with_queued` adds the user's messages of a run that still waits for a worker.
    """
    if cursor:
        return catch_up(view, reset=reset), cursor
    past = thread.runs[: thread.pending[0].number] if thread.pending else thread.runs
    waiting = thread.pending[0].accepted.request.messages if with_queued and thread.pending else []
    queued = [one for one in waiting if one.role == "user" and not thread.knows(one.id)]
    if not past and not queued:
        return [], None
    last = past[-1] if past else None
    # Snapshots must stand inside a run. With none before it, the queued run must not seem to end.
    run_id = last.id if last else f"{thread.pending[0].id}:queued"
    stopped = last and last.status == "cancelled" and not view.interrupts and not view.pending_calls
    outcome = ev.Cancelled() if stopped else waiting_outcome(view, view.interrupts)
    if queued:
        view.apply_all([ev.MessagesSnapshot(messages=[*view.messages, *queued])])
    view.run = ev.run_started(thread.id, run_id)
    finished = ev.RunFinished(thread_id=thread.id, run_id=run_id, outcome=outcome)
    end = Cursor(last.key, 0, last.event_count or 0) if last else None
    return [*catch_up(view, reset=reset), finished], end


async def play_thread(
    viewer: Viewer, watch: ThreadWatch, thread: Thread, cursor: Cursor | None, follow: bool
) -> None:
    """Send a thread's runs one at a time, in the order accepted, from a cursor or the first."""
    number = next(run.number for run in thread.runs if run.key == cursor.key) if cursor else 0

    def has_next() -> bool:
        return number < len(thread.runs) or thread.deleted

    while True:
        if not follow and not has_next():
            await watch.log.refresh()
            if not has_next():
                return
        await watch.until(has_next)
        # It may have been deleted, or started by someone else, since the viewer came.
        if thread.deleted or not viewer.caller.sees(thread):
            raise EventsGone(thread.id)
        run = thread.runs[number]
        cursor = cursor or start_of(run)
        if not at_end(run, cursor):
            async with watch.feed(run.id) as feed:
                await open_feed(watch, feed, run)
                failed = await play_run(viewer, watch, feed, cursor)
            # 0.0.57 takes no event after a RUN_ERROR.
            if failed and viewer.dialect.old:
                return
        number, cursor = number + 1, None


async def open_feed(
    watch: ThreadWatch, feed: RunFeed, run: Run, *, just_accepted: bool = False
) -> None:
    """Bind a feed to its run. Unless the run is brand new, look up its events so far."""
    if feed.events is None:
        feed.bind(events_of(watch, run))
        if not just_accepted:
            await feed.check_tail()
    elif feed.events.run is not run:
        raise EventsGone(run.id)


def link_to(run: Run) -> None:
    """Tie this request to the trace of a run that another request started."""
    span = trace.get_current_span()
    if span.is_recording():
        context = spans.context_of(run)
        if context.trace_id != span.get_span_context().trace_id:
            span.add_link(context, {names.RUN: run.id})
