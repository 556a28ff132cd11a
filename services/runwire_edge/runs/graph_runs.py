"""Starting runs and updating state on the LangGraph API."""

import asyncio
import copy
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

import msgspec

from runwire.agui import events as ev
from runwire.agui.input import invalid
from runwire.core.graph_request import GraphRequest, StateUpdate
from runwire.core.records import RunConfig, RunRequest, Scheduled
from runwire.core.run import Run
from runwire.core.thread import NO_AGENT
from runwire.errors import Refusal, quote
from runwire.project.user import assistant_id_of
from runwire.storage.agent_registry import AgentInfo
from runwire_edge.access.caller import Caller
from runwire_edge.access.client_keys import is_reserved
from runwire_edge.access.project_auth import as_uuid
from runwire_edge.edge import Edge
from runwire_edge.nats_guard import unavailable
from runwire_edge.runs.abort import cancel_run
from runwire_edge.runs.accept import NewRun, accept, config_after_handlers, describe_run
from runwire_edge.runs.admission import check_values
from runwire_edge.runs.assistants import read_assistant
from runwire_edge.runs.graph_input import RunCreate, config_of, graph_request, run_request
from runwire_edge.runs.locate import agent_of
from runwire_edge.runs.thread_access import ThreadAccess, unknown_thread, watch_thread

_UPDATE_TIMEOUT = 60.0
# Deep Agents put this key into the config of an async subagent's run.
_PARENT_KEY = "deepagents_parent"


@dataclass(frozen=True)
class RunOrder:
    """A request for a run, with what is known of it apart from its body."""

    body: RunCreate
    run_id: str
    """With the same id, an order is safe to repeat."""
    thread_id: str | None
    modes: list[str]
    size: int = 0
    headers: dict[str, str] = field(default_factory=dict)


def check_body(edge: Edge, body: RunCreate) -> None:
    for option in ("feedback_keys", "langsmith_tracer"):
        if getattr(body, option):
            raise invalid(f"Runwire does not support `{option}`.")
    if body.context and (configurable := body.configurable):
        both = {key for key in configurable if not is_reserved(key)} & body.context.keys()
        if differing := [key for key in both if body.context[key] != configurable[key]]:
            message = f"`context` and `config.configurable` disagree on {quote(min(differing))}."
            raise Refusal(400, "conflicting_config", message)
    if body.webhook is not None and (problem := edge.webhook_rules.problem_with(body.webhook)):
        raise invalid(f"`webhook` is refused. {problem}")


@asynccontextmanager
async def start_run(edge: Edge, caller: Caller, order: RunOrder) -> AsyncIterator[ThreadAccess]:
    """Accept a run, and keep its thread open. A run with no thread gets one with the run's id."""
    body, thread_id = order.body, order.thread_id or order.run_id
    edge.refuse_if_draining()
    check_body(edge, body)
    assistant = await read_assistant(edge, caller, body.assistant_id, for_run=True)
    agent = await edge.agent(assistant.current.agent)
    config = config_of(body, assistant.current)
    asked = graph_request(body, assistant.id, order.modes)
    details = describe_run(
        config,
        copy.deepcopy(asked.input) if caller.project_user else None,
        thread_id=as_uuid(thread_id),
        assistant_id=as_uuid(assistant.id),
        run_id=as_uuid(order.run_id),
        multitask_strategy=asked.strategy,
        if_not_exists=body.if_not_exists or "reject",
        after_seconds=body.after_seconds or 0,
    )
    caller = await edge.authorize(caller, "create_run", details)
    if order.thread_id is not None:
        await _check_thread(
            edge, caller, thread_id, agent, may_create=body.if_not_exists == "create"
        )
    final = config_after_handlers(config, details["kwargs"])
    new = NewRun(
        order.run_id,
        order.size,
        body.multitask_strategy or "enqueue",
        order.headers,
        details["metadata"],
        lambda thread: run_request(asked, final, agent, thread, edge.settings),
        delay=body.after_seconds or 0,
        temporary=order.thread_id is None and body.on_completion != "keep",
        is_child=caller.from_graph or _PARENT_KEY in config.context,
        assistant_id=assistant.id,
    )
    async with watch_thread(edge, caller, agent, thread_id) as access:
        await accept(access, new)
        yield access


async def _check_thread(
    edge: Edge, caller: Caller, thread_id: str, agent: AgentInfo, *, may_create: bool
) -> None:
    holder = await agent_of(edge, caller, thread_id)
    if holder is None and not may_create:
        raise unknown_thread(thread_id)
    if holder and holder.name not in (NO_AGENT, agent.name):
        message = f"The thread belongs to the graph {quote(holder.name)}. Use another thread."
        raise Refusal(409, "other_graph", message)


async def update_state(
    access: ThreadAccess, supersteps: list[list[StateUpdate]], checkpoint: dict[str, Any], size: int
) -> dict[str, Any]:
    """Apply updates in a run of their own, and give the checkpoint that they made."""
    edge, thread = access.edge, access.existing_thread()
    name = thread.metadata.get("graph_id") if thread.agent == NO_AGENT else thread.agent
    if not isinstance(name, str):
        message = "The thread has no graph yet. Run it first, or give it `metadata.graph_id`."
        raise Refusal(400, "no_graph", message)
    agent, last = await edge.agent(name), thread.runs[-1]
    assistant_id = last.graph.assistant_id if last.graph else assistant_id_of(name)
    asked = GraphRequest(assistant_id=assistant_id, supersteps=supersteps, checkpoint=checkpoint)
    check_values("values", msgspec.to_builtins(supersteps), edge.settings.max_depth + 3)
    request = RunRequest(config=last.config, props=last.props, graph=asked)
    new = NewRun(
        str(uuid.uuid4()),
        size,
        "reject",
        {},
        {},
        lambda _: request,
        is_child=True,
        assistant_id=assistant_id,
    )
    async with watch_thread(edge, access.caller, agent, thread.id) as bound:
        await accept(bound, new)
        terminal = await _until_ended(bound, bound.run(new.id))
    if isinstance(terminal, ev.RunError):
        raise Refusal(
            400 if terminal.code == "invalid_input" else 500, "not_updated", terminal.message
        )
    if not isinstance(terminal.result, dict):
        raise Refusal(409, "not_updated", "Another run has cancelled the update.")
    return terminal.result


async def _until_ended(access: ThreadAccess, run: Run) -> ev.Terminal:
    try:
        async with asyncio.timeout(_UPDATE_TIMEOUT):
            await access.watch.until(lambda: run.ended)
    except TimeoutError:
        await cancel_run(access, run.id, discard=True, wait=False)
        raise unavailable("No worker has applied the update in time.") from None
    assert run.terminal is not None
    return run.terminal


def is_listed(run: Run) -> bool:
    """Whether the LangGraph API shows a run. State updates and copies are no runs there."""
    is_made_up = run.number == 0 and run.claim is None and run.ended and run.ended.change
    is_gone = run.unlisted or (run.discard and run.ended)
    return not (is_made_up or is_gone or (run.graph and run.graph.supersteps))


def listed_run(access: ThreadAccess, run_id: str) -> Run:
    """A run for later is given as one that is queued."""
    if scheduled := access.existing_thread().scheduled.get(run_id):
        return as_queued(scheduled)
    if is_listed(run := access.run(run_id)):
        return run
    raise Refusal(404, "unknown_run", f"The thread has no run {quote(run_id)}.")


def as_queued(scheduled: Scheduled) -> Run:
    return Run(
        scheduled.accepted, -1, [], [], config=scheduled.accepted.request.config or RunConfig()
    )
