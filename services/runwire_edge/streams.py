"""The three streams: a posted run, a run by its id, and a thread.

All that can be refused is checked first, while there can still be an HTTP status.
"""

import asyncio
from contextlib import AbstractContextManager, AsyncExitStack
from typing import get_args

from aiohttp import web

from runwire.protocol.cursor import Cursor
from runwire.protocol.input import RunInput
from runwire.protocol.thread import Run, Thread
from runwire.protocol.view import View
from runwire.telemetry.spans import sending
from runwire_edge import playing
from runwire_edge.accepting import IfBusy, Proposal, accept
from runwire_edge.access.caller import CALLER
from runwire_edge.access.gate import GATE
from runwire_edge.describing import accepted_response
from runwire_edge.dialect import Dialect
from runwire_edge.reading import EDGE, cursor_of, intact, known_run, option, visible, watch_of
from runwire_edge.sse import cursor_expired, frame_made
from runwire_edge.tracing import link_to
from runwire_edge.watch import Watch


async def post_run(
    request: web.Request, agent_name: str, given: RunInput, dialect: Dialect
) -> web.StreamResponse:
    edge, cursor = request.app[EDGE], cursor_of(request)
    edge.refuse_if_draining()
    if_busy: IfBusy = option(request, "if_busy", get_args(IfBusy))
    on_disconnect = option(request, "on_disconnect", ("continue", "abort"))
    agent = await edge.agent(agent_name)
    streams = "respond-async" not in request.headers.get("Prefer", "").lower()
    async with AsyncExitStack() as held:
        if streams:
            held.enter_context(_counted(request))
        watch = await watch_of(request, held, agent.name, given.thread_id)
        async with edge.broker():
            feed = await held.enter_async_context(watch.feed(given.run_id))
            if cursor:
                thread = await watch.log.refresh()
                _check_run_cursor(known_run(request, thread, given.run_id), cursor)
            fits = await edge.room.fits(request.content.total_bytes)
            with sending(edge.bus.names, watch.log.thread, given.run_id) as trace:
                proposal = Proposal(agent, given, dialect, if_busy, request[CALLER], trace, fits)
                run, stored = await accept(watch.log, proposal, edge.settings)
            if not streams:
                return accepted_response(watch.log.thread, run)
            cursor = cursor or playing.start_of(run)
            if not stored:
                await playing.check_cursor(playing.events_of(watch, run), cursor)
            await playing.open_feed(watch, feed, run, just_accepted=stored)
        async with edge.stream(request, watch, dialect, run) as viewer:
            try:
                holds = View(given.messages, given.state)
                await playing.play_run(viewer, watch, feed, cursor, holds)
            except (asyncio.CancelledError, ConnectionError):
                if on_disconnect == "abort" and not viewer.was_cut:
                    ending = edge.see_through(agent.name, given.thread_id, run)
                    edge.tasks.start("abort a run", ending)
                raise
        return viewer.response


async def stream_run(
    request: web.Request, watch: Watch, run_id: str, dialect: Dialect, *, history: bool
) -> web.StreamResponse:
    """`history` adds the thread as the run found it."""
    edge, cursor = request.app[EDGE], cursor_of(request)
    edge.refuse_if_draining()
    async with AsyncExitStack() as held:
        held.enter_context(_counted(request))
        async with edge.broker():
            run = known_run(request, await watch.log.refresh(), run_id)
            cursor = _check_run_cursor(run, cursor or playing.start_of(run))
            if playing.at_end(run, cursor):
                return web.Response(status=204)
            await playing.check_cursor(playing.events_of(watch, run), cursor)
            feed = await held.enter_async_context(watch.feed(run.id))
            await playing.open_feed(watch, feed, run)
        async with edge.stream(request, watch, dialect, run) as viewer:
            await playing.play_run(viewer, watch, feed, cursor, View() if history else None)
        return viewer.response


async def stream_thread(
    request: web.Request, watch: Watch, dialect: Dialect, *, follow: bool, reset: bool
) -> web.StreamResponse:
    """`reset` is for a client that holds messages already."""
    edge, cursor, frames = request.app[EDGE], cursor_of(request), b""
    edge.refuse_if_draining()
    with _counted(request):
        async with edge.broker():
            thread = intact(visible(request, await watch.log.refresh()))
            if cursor is None:
                view, cursor = await playing.current_view(watch)
                thread = visible(request, watch.log.thread)
                events, cursor = playing.joining(thread, view, cursor, reset=reset)
                frames = frame_made(events, dialect, cursor)
                if events and not thread.pending:
                    link_to(thread.runs[-1])
                del view, events
            elif not await _has_more(watch, thread, cursor) and not follow:
                return web.Response(status=204)
        async with edge.stream(request, watch, dialect) as viewer:
            await viewer.send(frames)
            del frames
            await playing.play_thread(viewer, watch, thread, cursor, follow)
    return viewer.response


def _counted(request: web.Request) -> AbstractContextManager[None]:
    return request.app[GATE].quotas.stream(request[CALLER])


async def _has_more(watch: Watch, thread: Thread, cursor: Cursor) -> bool:
    runs = thread.runs
    run = next((run for run in runs if run.key == cursor.key), None)
    if run is None:
        raise cursor_expired()
    if playing.at_end(run, cursor):
        if run is runs[-1]:
            return False
        run = runs[run.number + 1]
        cursor = playing.start_of(run)
    await playing.check_cursor(playing.events_of(watch, run), cursor)
    return True


def _check_run_cursor(run: Run, cursor: Cursor) -> Cursor:
    if cursor.key != run.key:
        raise cursor_expired()
    return cursor
