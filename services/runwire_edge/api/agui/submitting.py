"""Turns an AG-UI input into an order for a run, and submits it."""

from typing import Any

from aiohttp import web

from runwire.agui.input import RunInput
from runwire.core.config import parse
from runwire.core.run import Run
from runwire.storage.catalog.agents import AgentInfo
from runwire_edge.api.agui.dialect import Dialect
from runwire_edge.api.agui.turn_payload import TurnPayload
from runwire_edge.api.http.params import EDGE, headers_for_graph
from runwire_edge.runs.orders import AuthorizedRun, IfBusy, RunOrder
from runwire_edge.runs.service import Runs
from runwire_edge.threads.thread_access import ThreadAccess

_LARGE_INPUT = 128 << 10


def order_of(
    request: web.Request, agent: AgentInfo, run_input: RunInput, if_busy: IfBusy, dialect: Dialect
) -> RunOrder:
    props, depth = run_input.forwarded_props, request.app[EDGE].settings.max_depth
    config, context = _object_in(props, "config"), _object_in(props, "context")
    return RunOrder(
        agent=agent,
        thread_id=run_input.thread_id,
        run_id=run_input.run_id,
        payload=TurnPayload(agent, run_input, dialect.legacy_interrupts, depth),
        size=request.content.total_bytes,
        sent_config=parse(config, context, where="forwardedProps.config"),
        headers=headers_for_graph(request),
        if_busy=if_busy,
    )


async def submit(runs: Runs, access: ThreadAccess, run: AuthorizedRun) -> tuple[Run, bool]:
    """Return the run, and whether it is new. It is not if the request has been sent before."""
    payload, is_large = run.order.payload, run.order.size > _LARGE_INPUT
    assert isinstance(payload, TurnPayload)
    # With several messages the thread probably exists. A new one costs no read: the first write
    # finds out.
    if is_large or (payload.run_input.messages[1:] and not access.is_known_to_exist):
        await access.refresh()
    if is_large:
        await payload.checked.check_ahead(payload.agent, access.thread, payload.run_input)
    is_new = await runs.accept(access, run)
    return access.run(run.order.run_id), is_new


def _object_in(holder: Any, key: str) -> dict[str, Any]:
    """A client may use these names for props of its own, so another type is no mistake."""
    value = holder.get(key) if isinstance(holder, dict) else None
    return value if isinstance(value, dict) else {}
