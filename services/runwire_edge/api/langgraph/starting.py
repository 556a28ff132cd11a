"""Turns the body of a run into an order, and starts it. Crons start their runs here too."""

import dataclasses
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import msgspec

from runwire.agui.input import invalid
from runwire.core.config import USER_ID, SentConfig, admit, parse
from runwire.core.thread import NO_AGENT, Thread
from runwire.errors import Refusal, quote
from runwire.storage.catalog.crons import Cron
from runwire_edge.access.caller import Caller
from runwire_edge.access.permissions import Permission
from runwire_edge.api.langgraph.run_body import (
    BodyPayload,
    RunCreate,
    may_pass_breakpoint,
    options_of,
)
from runwire_edge.catalog.assistants import config_of
from runwire_edge.edge import Edge
from runwire_edge.runs.orders import AuthorizedRun, RunOrder
from runwire_edge.runs.service import START_RUN
from runwire_edge.threads.thread_access import ThreadAccess, unknown_thread
from runwire_edge.value_checks import check_values

START_ASSISTANT_RUN = (*START_RUN, Permission.READ_ASSISTANT)


@dataclass(frozen=True)
class RunStart:
    """The body of a run, with what is known of the run apart from that."""

    body: RunCreate
    run_id: str
    thread_id: str | None
    """A run with no thread gets one that has the run's id."""
    modes: list[str]
    size: int = 0
    headers: dict[str, str] = field(default_factory=dict)
    is_stored: bool = False
    """The body is a cron's. Another user's `user_id` in it is replaced, and not refused."""


def checked_config(edge: Edge, caller: Caller, body: RunCreate) -> SentConfig:
    """Refuse a body that is wrong whatever its thread and its assistant, and give its config."""
    for option in ("feedback_keys", "langsmith_tracer"):
        if getattr(body, option):
            raise invalid(f"Runwire does not support `{option}`.")
    sent = parse(body.config, body.context, body.metadata)
    admit(sent, lambda _: True)  # It refuses a malformed option.
    check_values("The body", msgspec.to_builtins(sent.config), edge.settings.max_depth + 2)
    is_fixed = edge.guards.client_keys.fixed_user_id(caller) is not None
    if conflicts := [key for key in sent.conflicts if key != USER_ID or not is_fixed]:
        message = f"`context` and `config.configurable` disagree on {quote(conflicts[0])}."
        raise Refusal(400, "conflicting_config", message)
    rules = edge.guards.webhook_rules
    if body.webhook is not None and (problem := rules.problem_with(body.webhook)):
        raise invalid(f"`webhook` is refused. {problem}")
    return sent


async def authorize_run(edge: Edge, caller: Caller, start: RunStart) -> AuthorizedRun:
    """Do all checks that can refuse a run before it is stored."""
    body = start.body
    assistant = await edge.assistants.read(caller, body.assistant_id, for_run=True)
    agent = await edge.agents.get(assistant.current.agent)
    sent = checked_config(edge, caller, body)
    has_handlers = caller.project_user is not None and start.thread_id is not None
    payload = BodyPayload(body, agent, edge.settings, has_handlers)
    order = RunOrder(
        agent=agent,
        thread_id=start.thread_id or start.run_id,
        run_id=start.run_id,
        payload=payload,
        size=start.size,
        sent_config=dataclasses.replace(sent, user_ids=[]) if start.is_stored else sent,
        assistant_config=config_of(assistant.current),
        opens_all_keys=True,
        options=options_of(body, assistant.id, start.modes),
        headers=start.headers,
        if_busy=body.multitask_strategy or "enqueue",
        names_thread=start.thread_id is not None,
        creates_thread=body.if_not_exists == "create",
        delay=body.after_seconds or 0,
        temporary=start.thread_id is None and body.on_completion != "keep",
    )
    authorized = await edge.runs.authorize(caller, order)
    if start.thread_id is None:
        return authorized
    thread = await edge.threads.find(authorized.grant, order.thread_id)
    _check_thread(thread, order)
    if payload.has_handlers and may_pass_breakpoint(body, thread):
        as_answer = dataclasses.replace(payload, passes_breakpoint=True)
        return await edge.runs.authorize(caller, dataclasses.replace(order, payload=as_answer))
    return authorized


@asynccontextmanager
async def start_run(edge: Edge, authorized: AuthorizedRun) -> AsyncIterator[ThreadAccess]:
    """Accept a run, and keep its thread open."""
    async with edge.runs.open(authorized) as access:
        await edge.runs.accept(access, authorized)
        yield access


def _check_thread(thread: Thread | None, order: RunOrder) -> None:
    if thread is None and not order.creates_thread:
        raise unknown_thread(order.thread_id)
    if thread and thread.agent not in (NO_AGENT, order.agent.name):
        message = f"The thread belongs to the graph {quote(thread.agent)}. Use another thread."
        raise Refusal(409, "other_graph", message)


def body_of_cron(cron: Cron) -> RunCreate:
    try:
        return msgspec.convert(cron.payload | {"assistant_id": cron.assistant_id}, RunCreate)
    except msgspec.ValidationError as error:
        raise invalid(f"{error}.") from None
