"""Updates a thread's state. The update is a run of its own, so it waits its turn like any other."""

import asyncio
from dataclasses import dataclass
from typing import Any

import msgspec
from aiohttp import web

from runwire.agui import events as ev
from runwire.core.config import RunConfig
from runwire.core.requests import RunOptions, StateUpdate
from runwire.core.run import Run
from runwire.core.thread import NO_AGENT, Thread
from runwire.errors import Refusal
from runwire.project.user import assistant_id_of
from runwire_edge.api.http.params import EDGE, headers_for_graph
from runwire_edge.api.langgraph.exchange import new_id
from runwire_edge.nats_guard import unavailable
from runwire_edge.runs.orders import AuthorizedRun, RunOrder
from runwire_edge.runs.stopping import cancel_run
from runwire_edge.threads.thread_access import ThreadAccess
from runwire_edge.value_checks import check_values

_UPDATE_TIMEOUT = 60.0
_STATUSES = {"invalid_input": 400, "step_gone": 409, "invalid_value": 422, "store_full": 503}


@dataclass(frozen=True)
class _UpdatePayload:
    """Implements `Payload`. An update is authorized as `threads.update`, which has no input."""

    update: StateUpdate

    def for_handlers(self) -> tuple[None, None]:
        return None, None

    def after_handlers(self, run_input: Any, command: Any) -> "_UpdatePayload":
        return self

    def request_for(self, thread: Thread, config: RunConfig | None) -> StateUpdate:
        return self.update


async def update_state(
    request: web.Request, access: ThreadAccess, update: StateUpdate
) -> dict[str, Any]:
    """Return the checkpoint that the update has made."""
    edge, thread = request.app[EDGE], access.existing_thread()
    name = thread.metadata.get("graph_id") if thread.agent == NO_AGENT else thread.agent
    if not isinstance(name, str):
        message = "The thread has no graph yet. Run it first, or give it `metadata.graph_id`."
        raise Refusal(400, "no_graph", message)
    check_values("values", msgspec.to_builtins(update.supersteps), edge.settings.max_depth + 3)
    assistant_id = thread.runs[-1].options.assistant_id or assistant_id_of(name)
    order = RunOrder(
        agent=await edge.agents.get(name),
        thread_id=thread.id,
        run_id=new_id(request, "update"),
        payload=_UpdatePayload(update),
        size=request.content.total_bytes,
        options=RunOptions(assistant_id=assistant_id),
        if_busy="reject",
        headers=headers_for_graph(request),
    )
    user_id = edge.guards.client_keys.fixed_user_id(access.caller)
    authorized = AuthorizedRun(order, access.grant, user_id=user_id)
    async with edge.runs.open(authorized) as bound:
        await edge.runs.accept(bound, authorized)
        terminal = await _until_ended(bound, bound.run(order.run_id))
    if isinstance(terminal, ev.RunError):
        raise Refusal(_STATUSES.get(terminal.code or "", 500), "not_updated", terminal.message)
    if not isinstance(terminal.result, dict):
        raise Refusal(409, "not_updated", "Another run has cancelled the update.")
    return terminal.result


async def _until_ended(access: ThreadAccess, run: Run) -> ev.Terminal:
    try:
        async with asyncio.timeout(_UPDATE_TIMEOUT):
            await access.until(lambda: run.ended)
    except TimeoutError:
        await cancel_run(access, run.id, discard=True, wait=False)
        raise unavailable("No worker has applied the update in time.") from None
    assert run.terminal is not None
    return run.terminal
