"""Turns the body of a run into an order, and starts it. Crons start their runs here too."""

import copy
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial

import msgspec

from runwire.agui.input import invalid
from runwire.core.config import RunConfig, admit, parse
from runwire.core.requests import GraphInput
from runwire.core.thread import NO_AGENT, Thread
from runwire.errors import Refusal, quote
from runwire.storage.catalog.crons import Cron
from runwire_edge.access.caller import Caller
from runwire_edge.access.permissions import Permission
from runwire_edge.api.langgraph.run_body import RunCreate, checked_request, options_of, request_of
from runwire_edge.catalog.assistants import config_of
from runwire_edge.edge import Edge
from runwire_edge.runs.orders import RunOrder
from runwire_edge.runs.service import START_RUN
from runwire_edge.threads.thread_access import ThreadAccess, unknown_thread

# Deep Agents put this key into the config of an async subagent's run.
_PARENT_KEY = "deepagents_parent"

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


def checked_config(edge: Edge, body: RunCreate, defaults: RunConfig | None = None) -> RunConfig:
    """Refuse a body that is wrong whatever its thread and its assistant, and give its config."""
    for option in ("feedback_keys", "langsmith_tracer"):
        if getattr(body, option):
            raise invalid(f"Runwire does not support `{option}`.")
    sent = parse(body.config, body.context, body.metadata)
    config, _ = admit(sent, lambda _: True, defaults)
    if sent.conflicts:
        message = f"`context` and `config.configurable` disagree on {quote(sent.conflicts[0])}."
        raise Refusal(400, "conflicting_config", message)
    rules = edge.guards.webhook_rules
    if body.webhook is not None and (problem := rules.problem_with(body.webhook)):
        raise invalid(f"`webhook` is refused. {problem}")
    return config


@asynccontextmanager
async def start_run(edge: Edge, caller: Caller, start: RunStart) -> AsyncIterator[ThreadAccess]:
    """Accept a run, and keep its thread open."""
    body = start.body
    assistant = await edge.assistants.read(caller, body.assistant_id, for_run=True)
    agent = await edge.agents.get(assistant.current.agent)
    config = checked_config(edge, body, config_of(assistant.current))
    request = request_of(body)
    order = RunOrder(
        agent=agent,
        thread_id=start.thread_id or start.run_id,
        run_id=start.run_id,
        build_request=partial(checked_request, request, agent, edge.settings),
        size=start.size,
        config=config,
        options=options_of(body, assistant.id, start.modes),
        headers=start.headers,
        if_busy=body.multitask_strategy or "enqueue",
        creates_thread=body.if_not_exists == "create",
        delay=body.after_seconds or 0,
        temporary=start.thread_id is None and body.on_completion != "keep",
        is_child=caller.from_graph or _PARENT_KEY in config.context,
        shown_input=lambda: copy.deepcopy(body.input) if isinstance(request, GraphInput) else None,
    )
    authorized = await edge.runs.authorize(caller, order)
    if start.thread_id is not None:
        _check_thread(await edge.threads.find(authorized.grant, order.thread_id), order)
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
