"""What a request names and asks for: its ids, options and cursor."""

import asyncio
from contextlib import AsyncExitStack
from typing import TypeVar

from aiohttp import web

from runwire.protocol.cursor import Cursor, parse_cursor
from runwire.protocol.errors import Refusal, quote
from runwire.protocol.input import RunInput, check_id, parse_input
from runwire.protocol.thread import Run, Thread
from runwire_edge.access.caller import CALLER
from runwire_edge.dialect import STANDARD, Dialect
from runwire_edge.edge import Edge
from runwire_edge.watch import Watch

EDGE = web.AppKey("edge", Edge)

_BODY_PATIENCE = 120

Choice = TypeVar("Choice", bound=str)


def path_id(request: web.Request, name: str) -> str:
    return checked_id(request, name, request.match_info[name].encode(errors="replace").decode())


def checked_id(request: web.Request, field: str, value: str) -> str:
    return check_id(field, value, request.app[EDGE].settings.max_id_length)


async def body_of(request: web.Request) -> bytes:
    if (request.content_length or 0) > request.client_max_size:
        raise web.HTTPRequestEntityTooLarge(request.client_max_size, request.content_length or 0)
    try:
        async with asyncio.timeout(_BODY_PATIENCE):
            return await request.read()
    except TimeoutError:
        message = f"The body did not arrive within {_BODY_PATIENCE} s."
        raise Refusal(408, "invalid_body", message) from None


def input_of(request: web.Request, body: bytes) -> RunInput:
    settings = request.app[EDGE].settings
    return parse_input(body, settings.max_id_length, settings.max_messages)


def option(request: web.Request, name: str, choices: tuple[Choice, ...]) -> Choice:
    """The first choice is the default."""
    given = request.query.get(name, choices[0])
    for choice in choices:
        if given.lower() == choice:
            return choice
    raise _invalid_option(name, given, f"one of: {', '.join(choices)}")


def number(request: web.Request, name: str, largest: int) -> int | None:
    given = request.query.get(name)
    if given is None:
        return None
    if not (given.isascii() and given.isdigit() and len(given) < 20 and 0 < int(given) <= largest):
        raise _invalid_option(name, given, f"a whole number from 1 to {largest}")
    return int(given)


def _invalid_option(name: str, given: str, mend: str) -> Refusal:
    return Refusal(400, "invalid_option", f"`{name}` cannot be {quote(given)}. Use {mend}.")


def cursor_of(request: web.Request) -> Cursor | None:
    text = request.headers.get("Last-Event-ID")
    return parse_cursor(text) if text else None


def dialect_of(
    request: web.Request, given: RunInput | None = None, *, subagents: bool = True
) -> Dialect:
    """No client before 1.0 names a version in its input."""
    unversioned = given is not None and (given.protocol_version or "0").startswith("0")
    old = option(request, "protocol", ("0", "1") if unversioned else ("1", "0")) == "0"
    shown = option(request, "subagents", ("shown", "hidden") if subagents else ("hidden", "shown"))
    legacy = option(request, "interrupts", ("standard", "legacy")) == "legacy"
    dialect = Dialect(old, old or shown == "hidden", legacy)
    return STANDARD if dialect == STANDARD else dialect


async def watch_of(request: web.Request, held: AsyncExitStack, agent: str, thread_id: str) -> Watch:
    """Watch a thread for as long as `held` is open."""
    edge = request.app[EDGE]
    await edge.agent(agent)
    async with edge.broker():
        return await held.enter_async_context(edge.watches.of(agent, thread_id))


async def named_watch(request: web.Request, held: AsyncExitStack) -> Watch:
    return await watch_of(request, held, path_id(request, "agent"), path_id(request, "thread"))


def unknown_thread(thread_id: str) -> Refusal:
    message = f"The agent has no thread {quote(thread_id)} that you can see."
    return Refusal(404, "unknown_thread", message)


def visible(request: web.Request, thread: Thread) -> Thread:
    """Someone else's thread is refused like one that does not exist."""
    if not request[CALLER].sees(thread):
        raise unknown_thread(thread.id)
    return thread


def intact(thread: Thread) -> Thread:
    if thread.damaged:
        message = "Records of this thread are missing from NATS. Restore a backup, or DELETE it."
        raise Refusal(409, "thread_damaged", message)
    return thread


def known(request: web.Request, thread: Thread) -> Thread:
    if not intact(visible(request, thread)).runs:
        raise unknown_thread(thread.id)
    return thread


def known_run(request: web.Request, thread: Thread, run_id: str) -> Run:
    run = known(request, thread).by_id.get(run_id)
    if run is None:
        message = f"The thread has no run {quote(run_id)}. GET the thread to list its runs."
        raise Refusal(404, "unknown_run", message)
    return run
