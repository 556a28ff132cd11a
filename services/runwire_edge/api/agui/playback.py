"""Plays one run to a viewer, or a thread's history and then its runs in order."""

from functools import partial

from opentelemetry import trace

from runwire.agui import events as ev
from runwire.agui.catchup import RESET, align, catch_up, holds_result, state_snapshot
from runwire.agui.closing import waiting_outcome
from runwire.agui.reports import report
from runwire.agui.view import View
from runwire.core.cursor import Cursor
from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.storage.runs.streams import EventsGone, RunEvents, StreamKind
from runwire.telemetry import names, spans
from runwire_edge.api.agui.dialect import Dialect
from runwire_edge.api.agui.framing import EventFramer, frame_catch_up, frame_translated
from runwire_edge.fanout.feed import RunFeed
from runwire_edge.fanout.framer import SharedBatch
from runwire_edge.fanout.viewer import Viewer
from runwire_edge.nats_guard import cursor_expired
from runwire_edge.threads.thread_access import ThreadAccess

_RUN_ERROR = b'{"type":"RUN_ERROR"'


def start_of(run: Run) -> Cursor:
    return Cursor(run.key, 0, 0)


def at_end(run: Run, cursor: Cursor) -> bool:
    return cursor.seen == run.event_count


def events_of(access: ThreadAccess, run: Run) -> RunEvents:
    events = access.stream(run, StreamKind.EVENTS)
    assert isinstance(events, RunEvents)
    return events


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
    access: ThreadAccess,
    viewer: Viewer,
    dialect: Dialect,
    feed: RunFeed,
    cursor: Cursor,
    client_view: View | None = None,
) -> bool:
    """Send a run from a cursor to its end. Return whether it ended with RUN_ERROR.

    With a `client_view`, the first batch also brings that view up to date with the thread.
    """
    run, thread = feed.stream.run, feed.stream.thread
    link_to(run)
    if cursor.unsynced:
        await viewer.send_built(partial(_resync, feed, dialect, cursor))
    opening = None if client_view is None else partial(_opening, access, feed, client_view, dialect)
    if (last := await feed.play(viewer, cursor, EventFramer(dialect), opening)) is None:
        return False
    thread.mark_closed(run)
    return last.lines[-1].startswith(_RUN_ERROR)


async def _opening(
    access: ThreadAccess, feed: RunFeed, client_view: View, dialect: Dialect, first: SharedBatch
) -> bytes:
    """A run's first batch, with what this client lacks of the thread."""
    run, thread = feed.stream.run, feed.stream.thread
    if not run.ended and (first.batch.ends_run or thread.pending[0] is not run):
        await access.log.refresh()
    if run.ended and run.ended.change is None:
        return first.framed(EventFramer(dialect), 0)[0]
    events = ev.decode_lines(first.batch.lines)
    own = {n for n, event in enumerate(events[1:]) if holds_result(client_view, event)}
    before, after = align(client_view.fork(), thread.view_before(run), events, dialect.kept)
    if not (before or after or own):
        return first.framed(EventFramer(dialect), 0)[0]
    if before or any(isinstance(event, ev.MessagesSnapshot) for event in after):
        own = set()
    started = first.start._replace(seen=1)
    return (
        frame_catch_up([*before, events[0]], dialect, started._replace(unsynced=bool(after)))
        + frame_catch_up(after, dialect, started)
        + frame_translated(events[1:], started, dialect, omit=own)
    )


async def _resync(feed: RunFeed, dialect: Dialect, cursor: Cursor) -> bytes:
    """Full snapshots, for a viewer that was cut off among its catch-up snapshots."""
    first = (await feed.batches_after(cursor._replace(seen=0)))[0]
    view = feed.stream.thread.view_before(feed.stream.run)
    view.apply(ev.decode_lines(first.batch.lines)[0])
    events = [*RESET, ev.MessagesSnapshot(messages=view.messages), *state_snapshot(view.state)]
    return frame_catch_up(events, dialect, cursor._replace(unsynced=False))


def join_events(
    thread: Thread, view: View, cursor: Cursor | None, *, reset: bool, with_queued: bool = False
) -> tuple[list[ev.Event], Cursor | None]:
    """The events that bring a newcomer to a view, and the cursor to go on from.

    `with_queued` adds the user's messages of a run that still waits for a worker.
    """
    if cursor:
        waits = [report(ev.WAITING, run.waiting) for run in thread.pending[:1] if run.waiting]
        return [*catch_up(view, reset=reset), *waits], cursor
    past = thread.runs[: thread.pending[0].number] if thread.pending else thread.runs
    waiting = thread.pending[0].request.messages if with_queued and thread.pending else []
    queued = [m for m in waiting if m.role == "user" and not thread.knows(m.id)]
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
    access: ThreadAccess,
    viewer: Viewer,
    dialect: Dialect,
    thread: Thread,
    cursor: Cursor | None,
    follow: bool,
) -> None:
    """Send a thread's runs one at a time, in the order accepted, from a cursor or the first."""
    number = next(run.number for run in thread.runs if run.key == cursor.key) if cursor else 0

    def has_next() -> bool:
        return number < len(thread.runs) or thread.deleted

    while True:
        if not follow and not has_next():
            await access.log.refresh()
            if not has_next():
                return
        await access.until(has_next)
        # It may have been deleted, or started by someone else, since the viewer came.
        if thread.deleted or not access.grant.sees(thread):
            raise EventsGone(thread.id)
        run = thread.runs[number]
        cursor = cursor or start_of(run)
        if not at_end(run, cursor):
            async with access.feed(run, StreamKind.EVENTS) as feed:
                failed = await play_run(access, viewer, dialect, feed, cursor)
            # 0.0.57 takes no event after a RUN_ERROR.
            if failed and dialect.old:
                return
        number, cursor = number + 1, None


def link_to(run: Run) -> None:
    """Tie this request to the trace of a run that another request started."""
    span = trace.get_current_span()
    if span.is_recording():
        context = spans.context_of(run)
        if context.trace_id != span.get_span_context().trace_id:
            span.add_link(context, {names.RUN: run.id})
