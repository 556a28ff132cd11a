"""What a request names and asks for: its ids, options and cursor."""

from contextlib import AsyncExitStack
from typing import TypeVar

from aiohttp import web

from runwire.protocol.cursor import Cursor, parse_cursor
from runwire.protocol.errors import Refusal, quote
from runwire.protocol.input import RunInput, check_id
from runwire.protocol.thread import Run, Thread
from runwire_edge.dialect import STANDARD, Dialect
from runwire_edge.edge import Edge
from runwire_edge.watch import Watch

EDGE = web.AppKey("edge", Edge)

Choice = TypeVar("Choice", bound=str)


def path_id(request: web.Request, name: str) -> str:
    return check_id(name, request.match_info[name].encode(errors="replace").decode())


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


def known(thread: Thread) -> Thread:
    if not thread.runs:
        message = f"The agent has no thread {quote(thread.id)}. Its first run creates it."
        raise Refusal(404, "unknown_thread", message)
    return thread


def known_run(thread: Thread, run_id: str) -> Run:
    run = known(thread).by_id.get(run_id)
    if run is None:
        message = f"The thread has no run {quote(run_id)}. GET the thread to list its runs."
        raise Refusal(404, "unknown_run", message)
    return run
