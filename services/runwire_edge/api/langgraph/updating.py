"""Updates a thread's state. The update is a run of its own, so it waits its turn like any other."""

import asyncio
import uuid
from dataclasses import dataclass
from typing import Any

import msgspec

from runwire.agui import events as ev
from runwire.core.config import RunConfig
from runwire.core.requests import RunOptions, StateUpdate
from runwire.core.run import Run
from runwire.core.thread import NO_AGENT, Thread
from runwire.errors import Refusal
from runwire.project.user import assistant_id_of
from runwire_edge.edge import Edge
from runwire_edge.nats_guard import unavailable
from runwire_edge.runs.orders import AuthorizedRun, RunOrder
from runwire_edge.runs.stopping import cancel_run
from runwire_edge.threads.thread_access import ThreadAccess
from runwire_edge.value_checks import check_values

_UPDATE_TIMEOUT = 60.0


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
    edge: Edge, access: ThreadAccess, update: StateUpdate, size: int, headers: dict[str, str]
) -> dict[str, Any]:
    """Return the checkpoint that the update has made."""
    thread = access.existing_thread()
    name = thread.metadata.get("graph_id") if thread.agent == NO_AGENT else thread.agent
    if not isinstance(name, str):
        message = "The thread has no graph yet. Run it first, or give it `metadata.graph_id`."
        raise Refusal(400, "no_graph", message)
    check_values("values", msgspec.to_builtins(update.supersteps), edge.settings.max_depth + 3)
    assistant_id = thread.runs[-1].options.assistant_id or assistant_id_of(name)
    order = RunOrder(
        agent=await edge.agents.get(name),
        thread_id=thread.id,
        run_id=str(uuid.uuid4()),
        payload=_UpdatePayload(update),
        size=size,
        options=RunOptions(assistant_id=assistant_id),
        if_busy="reject",
        headers=headers,
    )
    user_id = edge.guards.client_keys.fixed_user_id(access.caller)
    authorized = AuthorizedRun(order, access.grant, user_id=user_id)
    async with edge.runs.open(authorized) as bound:
        await edge.runs.accept(bound, authorized)
        terminal = await _until_ended(bound, bound.run(order.run_id))
    if isinstance(terminal, ev.RunError):
        status = 400 if terminal.code == "invalid_input" else 500
        raise Refusal(status, "not_updated", terminal.message)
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
