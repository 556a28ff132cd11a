"""The HTTP routes."""

import asyncio
from collections import Counter
from contextlib import AsyncExitStack
from typing import Any, TypeVar, get_args
from urllib.parse import quote as url_quote

from aiohttp import web

from runwire.bus.events import RunEvents
from runwire.bus.lease import live_workers
from runwire.protocol.errors import Refusal, quote
from runwire.protocol.events import RunError, RunFinished
from runwire.protocol.input import check_id, parse_input
from runwire.protocol.thread import Run, Thread
from runwire.protocol.view import View
from runwire_edge import playing
from runwire_edge.edge import Edge, IfBusy, unavailable
from runwire_edge.responses import json_response
from runwire_edge.sse import Cursor, cursor_expired, parse_cursor
from runwire_edge.watch import Watch, end_overdue

EDGE = web.AppKey("edge", Edge)
routes = web.RouteTableDef()

# aiohttp's default pattern would refuse an id with a brace in it.
_AGENT = "/agents/{agent:[^/]+}"
_THREAD = _AGENT + "/threads/{thread:[^/]+}"
_RUN = _THREAD + "/runs/{run:[^/]+}"
_ABORT_ANSWER_WAIT = 4.0

Choice = TypeVar("Choice", bound=str)


@routes.get("/healthz")
async def health(request: web.Request) -> web.Response:
    return json_response({"status": "ok"})


@routes.get("/readyz")
async def readiness(request: web.Request) -> web.Response:
    edge = request.app[EDGE]
    _refuse_if_draining(edge)
    async with edge.broker():
        return json_response({"status": "ok"})


@routes.get("/agents")
async def list_agents(request: web.Request) -> web.Response:
    edge = request.app[EDGE]
    async with edge.broker():
        workers = Counter(name for served in await live_workers(edge.bus) for name in served)
        agents = await edge.agents.all()
    listed = [
        {"name": agent.name, "workers": workers[agent.name], "capabilities": agent.capabilities}
        for agent in agents
    ]
    return json_response({"agents": listed})


@routes.post(_AGENT + "/runs")
async def start_run(request: web.Request) -> web.StreamResponse:
    edge = request.app[EDGE]
    _refuse_if_draining(edge)
    if_busy: IfBusy = _option(request, "if_busy", get_args(IfBusy))
    on_disconnect = _option(request, "on_disconnect", ("continue", "abort"))
    cursor = _cursor(request)
    agent = await edge.agent(_id(request, "agent"))
    given = parse_input(await request.read())
    async with AsyncExitStack() as held:
        async with edge.broker():
            watch = await held.enter_async_context(edge.watches.of(agent.name, given.thread_id))
            feed = await held.enter_async_context(watch.feed(given.run_id))
            if cursor:
                _check_run_cursor(_run(await watch.log.refresh(), given.run_id), cursor)
            run, stored = await edge.accept(watch, agent, given, if_busy)
            if "respond-async" in request.headers.get("Prefer", "").lower():
                return _accepted(watch.log.thread, run)
            cursor = cursor or playing.start_of(run)
            if not stored:
                await playing.check_cursor(_events(watch, run), cursor)
            await playing.open_feed(watch, feed, run, just_accepted=stored)
        async with edge.stream(request) as viewer:
            try:
                await playing.play_run(
                    viewer, watch, feed, cursor, View(given.messages, given.state)
                )
            except (asyncio.CancelledError, ConnectionError):
                if on_disconnect == "abort" and not viewer.was_cut:
                    edge.tasks.start(
                        "abort a run", edge.see_through(agent.name, given.thread_id, run)
                    )
                raise
        return viewer.response


@routes.get(_RUN + "/events", allow_head=False)
async def run_events(request: web.Request) -> web.StreamResponse:
    edge, cursor = request.app[EDGE], _cursor(request)
    _refuse_if_draining(edge)
    async with AsyncExitStack() as held:
        watch = await _watch(request, held)
        async with edge.broker():
            run = _run(await watch.log.refresh(), _id(request, "run"))
            cursor = _check_run_cursor(run, cursor or playing.start_of(run))
            if playing.at_end(run, cursor):
                return web.Response(status=204)
            await playing.check_cursor(_events(watch, run), cursor)
            feed = await held.enter_async_context(watch.feed(run.id))
            await playing.open_feed(watch, feed, run)
        async with edge.stream(request) as viewer:
            await playing.play_run(viewer, watch, feed, cursor)
        return viewer.response


@routes.get(_THREAD + "/events", allow_head=False)
async def thread_events(request: web.Request) -> web.StreamResponse:
    edge, cursor = request.app[EDGE], _cursor(request)
    _refuse_if_draining(edge)
    follow = _option(request, "follow", ("true", "false")) == "true"
    async with AsyncExitStack() as held:
        watch, frames = await _watch(request, held), b""
        async with edge.broker():
            if cursor is None:
                view, cursor = await playing.current_view(watch)
                frames, cursor = playing.joining(watch.log.thread, view, cursor)
            else:
                runs = (await watch.log.refresh()).runs
                run = next((run for run in runs if run.key == cursor.key), None)
                if run is None:
                    raise cursor_expired()
                await playing.check_cursor(_events(watch, run), cursor)
                if playing.at_end(run, cursor) and run is not runs[-1]:
                    run = runs[run.number + 1]
                    await playing.check_cursor(_events(watch, run), playing.start_of(run))
                elif playing.at_end(run, cursor) and not follow:
                    return web.Response(status=204)
        async with edge.stream(request) as viewer:
            await viewer.send(frames)
            del frames
            await playing.play_thread(viewer, watch, cursor, follow)
        return viewer.response


@routes.post(_RUN + "/abort")
async def abort_run(request: web.Request) -> web.Response:
    edge = request.app[EDGE]
    async with AsyncExitStack() as held:
        watch = await _watch(request, held)
        async with edge.broker():
            thread = await watch.log.refresh()
            run = _run(thread, _id(request, "run"))
            if run.ended is None:
                await edge.abort(watch, run)
        if run.ended is None:
            ending = edge.tasks.start("abort a run", edge.see_through(thread.agent, thread.id, run))
            await asyncio.wait([ending], timeout=_ABORT_ANSWER_WAIT)
        return json_response(_describe(thread, run), status=200 if run.ended else 202)


@routes.get(_RUN)
async def get_run(request: web.Request) -> web.Response:
    async with AsyncExitStack() as held:
        watch = await _watch(request, held)
        async with request.app[EDGE].broker():
            thread = await watch.log.refresh()
            await end_overdue(watch.log)
        return json_response(_describe(thread, _run(thread, _id(request, "run"))))


@routes.get(_THREAD)
async def get_thread(request: web.Request) -> web.Response:
    async with AsyncExitStack() as held:
        watch = await _watch(request, held)
        async with request.app[EDGE].broker():
            await watch.log.refresh()
            await end_overdue(watch.log)
            view, _ = await playing.current_view(watch)
    thread = _known(watch.log.thread)
    return json_response(
        {
            "threadId": thread.id,
            "messages": view.messages,
            "state": view.state,
            "interrupts": view.interrupts,
            "runs": [_describe(thread, run) for run in thread.runs],
        }
    )


async def _watch(request: web.Request, held: AsyncExitStack) -> Watch:
    edge = request.app[EDGE]
    agent = await edge.agent(_id(request, "agent"))
    async with edge.broker():
        return await held.enter_async_context(edge.watches.of(agent.name, _id(request, "thread")))


def _refuse_if_draining(edge: Edge) -> None:
    if edge.draining:
        raise unavailable("This edge is shutting down.")


def _id(request: web.Request, name: str) -> str:
    return check_id(name, request.match_info[name].encode(errors="replace").decode())


def _option(request: web.Request, name: str, choices: tuple[Choice, ...]) -> Choice:
    """The first choice is the default."""
    given = request.query.get(name, choices[0])
    for choice in choices:
        if given.lower() == choice:
            return choice
    message = f"`{name}` cannot be {quote(given)}. Use one of: {', '.join(choices)}."
    raise Refusal(400, "invalid_option", message)


def _cursor(request: web.Request) -> Cursor | None:
    text = request.headers.get("Last-Event-ID")
    return parse_cursor(text) if text else None


def _check_run_cursor(run: Run, cursor: Cursor) -> Cursor:
    if cursor.key != run.key:
        raise cursor_expired()
    return cursor


def _known(thread: Thread) -> Thread:
    if not thread.runs:
        message = f"The agent has no thread {quote(thread.id)}. Its first run creates it."
        raise Refusal(404, "unknown_thread", message)
    return thread


def _run(thread: Thread, run_id: str) -> Run:
    run = _known(thread).by_id.get(run_id)
    if run is None:
        message = f"The thread has no run {quote(run_id)}. GET the thread to list its runs."
        raise Refusal(404, "unknown_run", message)
    return run


def _events(watch: Watch, run: Run) -> RunEvents:
    return RunEvents(watch.log.bus, watch.log.thread, run)


def _describe(thread: Thread, run: Run) -> dict[str, Any]:
    described: dict[str, Any] = {
        "threadId": thread.id,
        "runId": run.id,
        "status": run.status,
        "attempts": run.attempts,
        "acceptedAt": int(run.accepted.at * 1000),
    }
    if run.ended and (terminal := run.terminal):
        described |= {"endedAt": int(run.ended.at * 1000), "usage": terminal.usage or []}
    match run.terminal:
        case RunFinished(outcome=outcome):
            described["outcome"] = outcome
        case RunError(code=code, message=message):
            described["error"] = {"code": code, "message": message}
    return described


def _accepted(thread: Thread, run: Run) -> web.Response:
    agent, thread_id, run_id = (url_quote(i, safe="") for i in (thread.agent, thread.id, run.id))
    response = json_response(_describe(thread, run), status=202)
    response.headers["Location"] = f"/agents/{agent}/threads/{thread_id}/runs/{run_id}"
    response.headers["Preference-Applied"] = "respond-async"
    return response
