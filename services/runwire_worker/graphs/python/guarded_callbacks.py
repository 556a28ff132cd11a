"""Applies a session's guards in Python, from within the callbacks that report its calls.

They share one handler, because each further one would add to the cost of every token.

A middleware can carry out a call itself, as for a remote tool, and then no tool starts. So after a
deploy, a call is also refused before any middleware.
"""

import asyncio
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from langchain_core.messages import ToolMessage
from langgraph.errors import GraphDrained, GraphInterrupt
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Interrupt

from runwire_worker.graphs.json_values import to_json
from runwire_worker.graphs.langgraph import internals
from runwire_worker.graphs.langgraph.call_gate import (
    AskAgain,
    LacksApprover,
    Refused,
    ToolCall,
    Verdict,
)
from runwire_worker.graphs.langgraph.callbacks import Callbacks
from runwire_worker.graphs.langgraph.gatekeeper import AT_MOST_ONCE, tool_call

Json = dict[str, Any]

# A graph whose model calls are refused this often catches the refusal in a loop.
_MOST_REFUSALS = 1000
_FROM_GUARD = "_runwire_from_guard"


@contextmanager
def _as_guard() -> Iterator[None]:
    """An error in here reaches the graph. LangChain only logs any other error of a callback."""
    try:
        yield
    except Exception as error:
        setattr(error, _FROM_GUARD, True)
        raise


def _handles_guards_error() -> bool:
    return hasattr(sys.exception(), _FROM_GUARD)


logging.getLogger("langchain_core.callbacks.manager").addFilter(
    lambda _: not _handles_guards_error()
)


class GuardedCallbacks(Callbacks):
    @property
    def raise_error(self) -> bool:  # type: ignore[override]
        return _handles_guards_error()

    @property
    def ignore_chain(self) -> bool:  # type: ignore[override]
        return not self.brakes.busy

    @property
    def on_tool_start(self) -> Callable[..., Any]:
        return self._async_tool_starts if internals.callback_is_awaited() else self._tool_starts

    def on_chat_model_start(self, *given: Any, **about: Any) -> None:
        brakes = self.brakes
        if brakes.limits.has_budget:
            with _as_guard():
                if not brakes.admits(about["run_id"], about.get("metadata") or {}):
                    is_loop = brakes.refusals > _MOST_REFUSALS
                    raise asyncio.CancelledError if is_loop else GraphDrained("budget")
        super().on_chat_model_start(*given, **about)

    def on_chain_error(self, error: BaseException, **about: Any) -> None:
        if internals.is_node_run(about.get("tags")) and self.brakes.waits_out(error):
            with _as_guard():
                raise GraphDrained("busy provider") from error

    async def _async_tool_starts(self, tool: Json, text: str, **about: Any) -> None:
        with _as_guard():
            if call := self._call_to_check(tool, text, about):
                _raise_for(await self.keeper.admit(about["run_id"], call))
        super().on_tool_start(tool, text, **about)

    def _tool_starts(self, tool: Json, text: str, **about: Any) -> None:
        with _as_guard():
            if call := self._call_to_check(tool, text, about):
                _raise_for(self.keeper.admit_blocking(about["run_id"], call))
        super().on_tool_start(tool, text, **about)

    def _call_to_check(self, tool: Json, text: str, about: Json) -> ToolCall | None:
        metadata = about.get("metadata") or {}
        if not (self.keeper.gate.is_needed or metadata.get(AT_MOST_ONCE)):
            return None
        args = {"input": text} if about.get("inputs") is None else about["inputs"]
        call_id, within = about.get("tool_call_id"), about.get("parent_run_id")
        return tool_call(call_id, tool["name"], args, metadata, within)


def _raise_for(verdict: Verdict) -> None:
    match verdict:
        case Refused(result):
            raise internals.CallRefused(result)
        case AskAgain(interrupt_id, value):
            # Its answer is not given to the graph, and so cannot be taken for one to the tool.
            raise GraphInterrupt([Interrupt(value, interrupt_id)])
        case LacksApprover():
            raise GraphDrained("no approver")


def refuse_early(request: ToolCallRequest) -> ToolMessage | None:
    """The result of a call that the gatekeeper of its run refuses before any middleware."""
    call, callbacks = request.tool_call, request.runtime.config.get("callbacks")
    tool, call_id = call["name"], call["id"]
    for handler in getattr(callbacks, "handlers", ()):
        keeper = handler.keeper if isinstance(handler, GuardedCallbacks) else None
        if keeper and keeper.early & {(tool, call_id), (tool, None)}:
            refusal = keeper.gate.refusal(tool, call_id, to_json(call["args"]))
            if refusal:
                return ToolMessage(refusal, name=tool, tool_call_id=call_id, status="error")
    return None
