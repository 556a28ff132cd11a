"""Turns an AG-UI input into an order for a run, and submits it."""

from typing import Any

from aiohttp import web

from runwire.agui.input import RunInput
from runwire.core.config import RunConfig
from runwire.core.requests import Turn
from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.storage.catalog.agents import AgentInfo
from runwire_edge.api.agui.dialect import Dialect
from runwire_edge.api.agui.input_checks import CheckedState, turn_of
from runwire_edge.api.http.params import CALLER, EDGE, headers_for_graph
from runwire_edge.runs.orders import AuthorizedRun, IfBusy, RunOrder
from runwire_edge.threads.thread_access import ThreadAccess

_LARGE_INPUT = 128 << 10


class Submission:
    def __init__(
        self,
        request: web.Request,
        agent: AgentInfo,
        run_input: RunInput,
        if_busy: IfBusy,
        dialect: Dialect,
    ) -> None:
        self.run_input = run_input
        self._edge = edge = request.app[EDGE]
        self._dialect = dialect
        self._checked = CheckedState()
        self.order = RunOrder(
            agent=agent,
            thread_id=run_input.thread_id,
            run_id=run_input.run_id,
            build_request=self._turn,
            size=request.content.total_bytes,
            config=edge.guards.client_keys.config_of(run_input.forwarded_props, request[CALLER]),
            headers=headers_for_graph(request),
            if_busy=if_busy,
            shown_input=self._shown_input,
        )

    async def submit(self, access: ThreadAccess, authorized: AuthorizedRun) -> tuple[Run, bool]:
        """Return the run, and whether it is new. It is not if the request has been sent before."""
        is_large = self.order.size > _LARGE_INPUT
        # With several messages the thread probably exists. A new one costs no read: the first write
        # finds out.
        if is_large or (self.run_input.messages[1:] and not access.is_known_to_exist):
            await access.refresh()
        if is_large:
            await self._checked.check_ahead(self.order.agent, access.thread, self.run_input)
        is_new = await self._edge.runs.accept(access, authorized)
        return access.run(self.order.run_id), is_new

    def _turn(self, thread: Thread, config: RunConfig | None) -> Turn:
        legacy, depth = self._dialect.legacy_interrupts, self._edge.settings.max_depth
        agent, run_input = self.order.agent, self.run_input
        return turn_of(agent, thread, run_input, config, legacy, depth, self._checked)

    def _shown_input(self) -> dict[str, Any]:
        """The handlers get all of it, since any message and any key of the state can be new."""
        messages = [{"role": m.role, "content": m.text} for m in self.run_input.messages]
        state = self.run_input.state if isinstance(self.run_input.state, dict) else {}
        return state | {"messages": messages}
