"""Following a run or a thread as a stream of events.

Each operation first checks all that can be refused, while an HTTP status can still be sent. If
there is nothing to send, it returns without starting the viewer's response.
"""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from runwire.agui.input import RunInput
from runwire.agui.view import View
from runwire.core.cursor import Cursor
from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.errors import Refusal
from runwire.storage.runs.streams import EventsGone, StreamKind
from runwire_edge.api.agui import playback
from runwire_edge.api.agui.dialect import Dialect
from runwire_edge.api.agui.framing import frame_catch_up
from runwire_edge.fanout.feed import RunFeed
from runwire_edge.fanout.viewer import Viewer
from runwire_edge.fanout.viewers import Viewers
from runwire_edge.nats_guard import cursor_expired
from runwire_edge.runs.stopping import abort_and_watch
from runwire_edge.threads.reading import current_view
from runwire_edge.threads.thread_access import ThreadAccess


@dataclass(frozen=True, slots=True)
class Follower:
    """One AG-UI client on one thread."""

    viewers: Viewers
    access: ThreadAccess
    viewer: Viewer
    dialect: Dialect
    cursor: Cursor | None
    """Where the client says that it has come to."""

    async def submit_and_follow(
        self,
        run_input: RunInput,
        submit: Callable[[], Coroutine[Any, Any, tuple[Run, bool]]],
        *,
        abort_on_disconnect: bool,
    ) -> None:
        """Submit a run and stream it. With a cursor, continue the stream of an earlier request."""
        access, nats = self.access, self.access.resources.nats
        async with AsyncExitStack() as exits:
            async with nats.guard():
                subscription = access.subscribe(run_input.run_id, StreamKind.EVENTS)
                open_feed = await exits.enter_async_context(subscription)
            if self.cursor:
                await access.refresh()
                _check_run_cursor(access.run(run_input.run_id), self.cursor)
            if abort_on_disconnect:
                submitting = asyncio.create_task(submit())
                exits.enter_context(self._aborting_on_disconnect(submitting))
                run, is_new = await asyncio.shield(submitting)
            else:
                run, is_new = await submit()
            cursor = self.cursor or playback.start_of(run)
            async with nats.guard():
                if not is_new:
                    await playback.check_cursor(playback.events_of(access, run), cursor)
                feed = await open_feed(is_empty=is_new)
            await self._play(feed, cursor, View(run_input.messages, run_input.state))

    async def follow_run(self, run_id: str, *, history: bool) -> None:
        """Stream one run. `history` adds the thread as the run found it."""
        access = self.access
        await access.refresh()
        run = access.run(run_id)
        cursor = _check_run_cursor(run, self.cursor or playback.start_of(run))
        if playback.at_end(run, cursor):
            return
        async with AsyncExitStack() as exits:
            async with access.resources.nats.guard():
                await playback.check_cursor(playback.events_of(access, run), cursor)
                feed = await exits.enter_async_context(access.feed(run, StreamKind.EVENTS))
            await self._play(feed, cursor, View() if history else None)

    async def follow_thread(self, *, endless: bool, reset: bool, with_queued: bool = False) -> None:
        """Stream a thread's history and then its runs.

        An `endless` stream waits for new runs. `reset` is for a client that already holds messages.
        `with_queued` shows the message of a run that waits for a worker.
        """
        access, viewer, cursor = self.access, self.viewer, self.cursor
        await access.refresh()
        thread = access.intact_thread()
        if cursor is None:
            thread, cursor = await self._send_history(thread, reset, with_queued)
        else:
            async with access.resources.nats.guard():
                if not await _has_more(access, thread, cursor) and not endless:
                    return
        if not viewer.was_cut:
            async with self.viewers.streaming(viewer):
                _check_seen(access, thread)
                await playback.play_thread(access, viewer, self.dialect, thread, cursor, endless)

    async def _send_history(
        self, thread: Thread, reset: bool, with_queued: bool
    ) -> tuple[Thread, Cursor | None]:
        """Viewers that join while a history is being sent share it, and go on from its cursor."""
        key = (thread, self.access.log.seq, self.dialect, reset, with_queued)
        build = partial(self._history, reset, with_queued)
        async with self.viewers.large_answers.shared(key, build) as (frames, (thread, cursor)):
            if thread.runs and not thread.pending:
                playback.link_to(thread.runs[-1])
            async with self.viewers.streaming(self.viewer):
                _check_seen(self.access, thread)
                await self.viewer.send(frames)
        return thread, cursor

    async def _play(self, feed: RunFeed, cursor: Cursor, client_view: View | None) -> None:
        access, viewer = self.access, self.viewer
        async with self.viewers.streaming(viewer, feed.stream.run):
            await playback.play_run(access, viewer, self.dialect, feed, cursor, client_view)

    async def _history(
        self, reset: bool, with_queued: bool
    ) -> tuple[bytes, tuple[Thread, Cursor | None]]:
        async with self.access.resources.nats.guard():
            view, cursor = await current_view(self.access)
        thread = self.access.thread
        events, cursor = playback.join_events(
            thread, view, cursor, reset=reset, with_queued=with_queued
        )
        return frame_catch_up(events, self.dialect, cursor), (thread, cursor)

    @contextmanager
    def _aborting_on_disconnect(self, submitting: asyncio.Task[tuple[Run, bool]]) -> Iterator[None]:
        """Abort the run if the client leaves, even if it leaves while the run is being stored."""

        async def abort_once_stored() -> None:
            with suppress(Refusal):
                await abort_and_watch(self.access, (await submitting)[0])

        try:
            yield
        except (asyncio.CancelledError, ConnectionError):
            if not self.viewer.was_cut:
                self.access.resources.tasks.start("abort a run", abort_once_stored())
            raise


def _check_seen(access: ThreadAccess, thread: Thread) -> None:
    if not access.grant.sees(thread):
        raise EventsGone(thread.id)


async def _has_more(access: ThreadAccess, thread: Thread, cursor: Cursor) -> bool:
    runs = thread.runs
    run = next((run for run in runs if run.key == cursor.key), None)
    if run is None:
        raise cursor_expired()
    if playback.at_end(run, cursor):
        if run is runs[-1]:
            return False
        run = runs[run.number + 1]
        cursor = playback.start_of(run)
    await playback.check_cursor(playback.events_of(access, run), cursor)
    return True


def _check_run_cursor(run: Run, cursor: Cursor) -> Cursor:
    if cursor.key != run.key:
        raise cursor_expired()
    return cursor
