"""Starts a chain, answers it, and stops it. Each run is an AG-UI turn, with the same checks."""

import dataclasses
import hashlib
import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

import msgspec
from aiohttp import web

from runwire.agui.approvals import END_TURN, check_answers
from runwire.agui.input import Answer, RunInput, invalid
from runwire.agui.messages import Message
from runwire.core.chains import Chain
from runwire.core.planning.approvals import answered_among, for_approvers
from runwire.errors import quote
from runwire.storage.catalog.agents import AgentInfo
from runwire_edge.access.permissions import Permission
from runwire_edge.api.agui.dialect import STANDARD
from runwire_edge.api.agui.opening import thread_of
from runwire_edge.api.agui.submitting import order_of
from runwire_edge.api.http.params import EDGE
from runwire_edge.runs.orders import RunOrder
from runwire_edge.runs.service import START_RUN
from runwire_edge.threads.reading import read_thread
from runwire_edge.threads.thread_access import ThreadAccess

CALL_AGENT = (*START_RUN, Permission.READ_THREAD, Permission.UPDATE_THREAD)
"""What a route that starts, follows and stops chains must declare."""


def derived_id(*parts: Any) -> str:
    """The same parts give the same id, which makes a request safe to repeat."""
    digest = hashlib.sha256(msgspec.json.encode(parts, order="sorted")).digest()
    return str(uuid.UUID(bytes=digest[:16], version=4))


def input_keys(agent: AgentInfo) -> dict[str, dict[str, Any]]:
    """The JSON Schema of each key that a client may send, apart from `messages`."""
    settable = {key: schema for key, schema in agent.state.items() if agent.lets_clients_set(key)}
    return settable | agent.input


def new_order(
    request: web.Request,
    agent: AgentInfo,
    thread_id: str,
    run_id: str,
    props: Any,
    *,
    messages: Sequence[Message] = (),
    state: dict[str, Any] | None = None,
    answers: Sequence[Answer] = (),
) -> RunOrder:
    """`props` is as AG-UI's `forwardedProps`, so it can have a `config` and a `context`."""
    run_input = RunInput(
        thread_id=thread_id,
        run_id=run_id,
        messages=list(messages),
        state=state or {},
        resume=list(answers),
        forwarded_props=props,
    )
    # Of two answers that race, the later is told so, and cannot answer what is asked next.
    return order_of(request, agent, run_input, "reject" if answers else "enqueue", STANDARD)


def check_answers_to(request: web.Request, chain: Chain, answers: list[Answer]) -> None:
    """Refuse wrong answers at once. A worker would only leave the interrupts open."""
    interrupts = chain.interrupts
    if unknown := {a.interrupt_id for a in answers} - {i.id for i in interrupts}:
        raise invalid(f"The interrupt {quote(min(unknown))} is not open. Read what is asked now.")
    if for_approvers(interrupts, request.app[EDGE].settings.approvers_tools):
        interrupts = answered_among(interrupts, answers)  # Each answers their own part.
    for interrupt_id, problem in check_answers(interrupts, answers).problems.items():
        raise invalid(f"The interrupt {quote(interrupt_id)}: {problem.message}")


def cancelling_order(request: web.Request, agent: AgentInfo, chain: Chain) -> RunOrder:
    """The run that closes a chain's interrupts, and ends its turn with no further model call."""
    answers = [
        Answer(interrupt_id=interrupt.id, status="cancelled", payload={END_TURN: True})
        for interrupt in chain.interrupts
    ]
    order = new_order(request, agent, chain.thread.id, str(uuid.uuid4()), None, answers=answers)
    return dataclasses.replace(order, creates_thread=False)


@asynccontextmanager
async def reading(
    request: web.Request, agent: AgentInfo, thread_id: str
) -> AsyncIterator[ThreadAccess]:
    """Open a thread that exists, freshly read."""
    async with thread_of(request, Permission.READ_THREAD, ids=(agent.name, thread_id)) as access:
        await read_thread(access)
        yield access


def chain_in(access: ThreadAccess, first_run: str) -> Chain:
    return Chain.starting_with(access.existing_thread(), access.run(first_run))
