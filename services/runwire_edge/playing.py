"""What a viewer is sent: one run, or a thread's history and then its runs in order."""

from runwire.bus.events import EventsGone, RunEvents
from runwire.protocol import events as ev
from runwire.protocol.catchup import RESET, align, catch_up, holds_result, state_snapshot
from runwire.protocol.closing import waiting_outcome
from runwire.protocol.cursor import Cursor
from runwire.protocol.thread import Run, Thread
from runwire.protocol.view import View
from runwire_edge.dialect import Dialect
from runwire_edge.feed import Feed, Framed
from runwire_edge.sse import cursor_expired, frame_made, frame_translated
from runwire_edge.tracing import link_to
from runwire_edge.viewer import Viewer
from runwire_edge.watch import Watch


def start_of(run: Run) -> Cursor:
    return Cursor(run.key, 0, 0)


def at_end(run: Run, cursor: Cursor) -> bool:
    return cursor.seen == run.event_count


def events_of(watch: Watch, run: Run) -> RunEvents:
    thread = watch.log.thread
    if thread.by_id.get(run.id) is not run:
        raise EventsGone(run.id)
    return RunEvents(watch.log.bus, thread, run)


async def check_cursor(events: RunEvents, cursor: Cursor) -> None:
    """Refuse now, while there can be an HTTP status, if what follows a cursor is gone."""
    run = events.run
    if at_end(run, cursor) or (run.claim is None and run.ended is None and not cursor.seen):
        return
    if run.ended:
        await events.close()
    page = await events.page(cursor.after)
    if page:
        if not page[0].offset <= cursor.seen <= page[0].end:
            raise cursor_expired()
    elif cursor.seen or run.ended:
        raise cursor_expired()


async def play_run(
    viewer: Viewer, watch: Watch, feed: Feed, cursor: Cursor, holds: View | None = None
) -> bool:
    """Send a run from a cursor to its end, and say if that was a RUN_ERROR.

    `holds` is what the client that posted the run has.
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
            if holds is not None and not cursor.seen:
                frames = await _opening(watch, thread, run, framed, holds, viewer.dialect)
            else:
                frames = framed.frames_after(cursor.seen, viewer.dialect)
            taken = feed.received
            await viewer.send(frames)
            cursor = Cursor(run.key, batch.seq, batch.end)
            if framed.terminal:
                thread.closed(run)
                return framed.failed
    return False


async def _opening(
    watch: Watch, thread: Thread, run: Run, framed: Framed, holds: View, dialect: Dialect
) -> bytes:
    """A run's first batch, with what this client lacks of the thread."""
    if (framed.terminal and not run.ended) or (not run.ended and thread.pending[0] is not run):
        await watch.log.refresh()
    if run.ended and run.ended.change is None:
        return framed.frames_after(0, dialect)
    events = ev.decode_lines(framed.batch.lines)
    own = {n for n, event in enumerate(events[1:]) if holds_result(holds, event)}
    before, after = align(holds, thread.view_before(run), events, dialect.kept)
    if not (before or after or own):
        return framed.frames_after(0, dialect)
    if before or any(isinstance(event, ev.MessagesSnapshot) for event in after):
        own = set()
    started = framed.start._replace(seen=1)
    return (
        frame_made([*before, events[0]], dialect, started._replace(unsynced=bool(after)))
        + frame_made(after, dialect, started)
        + frame_translated(events[1:], started, dialect, omit=own)
    )


async def _resync(viewer: Viewer, feed: Feed, cursor: Cursor) -> None:
    assert feed.events is not None
    first = (await feed.next(cursor._replace(seen=0)))[0]
    view = feed.events.thread.view_before(feed.events.run)
    view.apply(ev.decode_lines(first.batch.lines)[0])
    events = [*RESET, ev.MessagesSnapshot(messages=view.messages), *state_snapshot(view.state)]
    await viewer.send(frame_made(events, viewer.dialect, cursor._replace(unsynced=False)))


async def current_view(watch: Watch) -> tuple[View, Cursor | None]:
    """A fresh thread with its run in progress folded in, and that run's cursor if it has begun."""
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
        view = View(thread.messages, thread.standing.state)
        view.interrupts = thread.standing.interrupts
        return view, None


def joining(
    thread: Thread, view: View, cursor: Cursor | None, *, reset: bool
) -> tuple[list[ev.Event], Cursor | None]:
    """The events that bring a newcomer to a view, and the cursor to go on from."""
    if cursor:
        return catch_up(view, reset=reset), cursor
    past = thread.runs[: thread.pending[0].number] if thread.pending else thread.runs
    if not past:
        return [], None
    last = past[-1]
    stopped = last.status == "cancelled" and not view.interrupts and not view.pending_calls
    outcome = ev.Cancelled() if stopped else waiting_outcome(view, view.interrupts)
    view.run = ev.run_started(thread.id, last.id)
    finished = ev.RunFinished(thread_id=thread.id, run_id=last.id, outcome=outcome)
    return [*catch_up(view, reset=reset), finished], Cursor(last.key, 0, last.event_count or 0)


async def play_thread(
    viewer: Viewer, watch: Watch, thread: Thread, cursor: Cursor | None, follow: bool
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


async def open_feed(watch: Watch, feed: Feed, run: Run, *, just_accepted: bool = False) -> None:
    """Only a feed that was subscribed before its run was accepted has missed nothing."""
    if feed.events is None:
        feed.bind(events_of(watch, run))
        if not just_accepted:
            await feed.check_tail()
    elif feed.events.run is not run:
        raise EventsGone(run.id)
