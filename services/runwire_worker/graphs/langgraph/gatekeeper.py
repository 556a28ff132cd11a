"""Carries out the verdicts of `call_gate.py`, as each tool starts.

But a middleware can carry out a call itself, as for a remote tool, and then none starts. So after a
deploy, a call is also refused before any middleware.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Hashable, Set
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import ToolMessage
from langchain_core.outputs import LLMResult
from langgraph.errors import GraphDrained, GraphInterrupt
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Interrupt

from runwire.core.records import CallPaused, CallStarted
from runwire_worker.graphs.guards import RunGuards
from runwire_worker.graphs.json_values import to_json
from runwire_worker.graphs.langgraph import internals
from runwire_worker.graphs.langgraph.call_gate import (
    AskAgain,
    CallGate,
    LacksApprover,
    RecordFirst,
    Refused,
    ToolCall,
    Verdict,
)

AT_MOST_ONCE = "at_most_once"
"""The key in a tool's metadata."""

# LangChain warns of every error that a callback raises. These three raise theirs on purpose.
logging.getLogger("langchain_core.callbacks.manager").addFilter(
    lambda record: (
        not isinstance(record.args, tuple)
        or record.args[:1] not in (("Gatekeeper",), ("BeforeModel",), ("AfterNode",))
    )
)


class Gatekeeper(BaseCallbackHandler):
    run_inline = raise_error = True
    ignore_chain = ignore_chat_model = True

    def __init__(
        self, gate: CallGate, run_id: str, guards: RunGuards, early: Set[tuple[str, str | None]]
    ) -> None:
        """`early` is the tools and call ids of the rules that `refuse_early` applies."""
        self.gate, self.early = gate, early
        self.has_stopped_run = False
        self._run_id, self._guards = run_id, guards
        self._loop, self._thread = asyncio.get_running_loop(), threading.get_ident()
        self._running: dict[Hashable, tuple[str, str]] = {}
        """The tool and the name of each recorded call that is under way."""
        self._paused: list[str] = []
        self._writes: list[asyncio.Future[None]] = []

    async def admit(self, key: Hashable, call: ToolCall) -> Verdict:
        """Decide on a call, and record its start if need be. It works on any event loop."""
        verdict = self._decide(key, call)
        if isinstance(verdict, RecordFirst):
            recording = asyncio.run_coroutine_threadsafe(self._record(verdict), self._loop)
            await asyncio.wrap_future(recording)
        return verdict

    async def end_invocation(self) -> None:
        await asyncio.gather(*self._writes)
        while self._paused:
            record = CallPaused(run=self._run_id, at=time.time(), call=self._paused.pop())
            await self._guards.note_call(record)

    @property
    def on_tool_start(self) -> Callable[..., Any]:
        return self._async_tool_starts if internals.callback_is_awaited() else self._tool_starts

    def on_tool_end(self, output: Any, *, run_id: Any, **kwargs: Any) -> None:
        self._running.pop(run_id, None)

    def on_tool_error(self, error: BaseException, *, run_id: Any, **kwargs: Any) -> None:
        # The class of an error from JavaScript has only the name in common with Python's.
        asks = type(error).__name__ in ("GraphInterrupt", "NodeInterrupt")
        _, call = self._running.pop(run_id, (None, None))
        if call and asks:
            self.gate.note_pause(call)
            self._paused.append(call)

    def on_llm_end(self, response: LLMResult, **kwargs: Any) -> None:
        replies = (getattr(made, "message", None) for some in response.generations for made in some)
        self.gate.note_reply(
            [(call["id"], call["name"]) for m in replies for call in getattr(m, "tool_calls", ())]
        )

    async def _async_tool_starts(self, tool: dict[str, Any], text: str, **about: Any) -> None:
        if call := self._call_to_check(tool, text, about):
            _raise_for(await self.admit(about["run_id"], call))

    def _tool_starts(self, tool: dict[str, Any], text: str, **about: Any) -> None:
        call = self._call_to_check(tool, text, about)
        verdict = self._decide(about["run_id"], call) if call else None
        if not isinstance(verdict, RecordFirst):
            _raise_for(verdict)
        elif threading.get_ident() != self._thread:
            asyncio.run_coroutine_threadsafe(self._record(verdict), self._loop).result()
        else:  # An async node has called `invoke`, which blocks the loop that would store this.
            self._writes.append(asyncio.create_task(self._record(verdict)))

    def _call_to_check(
        self, tool: dict[str, Any], text: str, about: dict[str, Any]
    ) -> ToolCall | None:
        metadata = about.get("metadata") or {}
        if not (self.gate.is_needed or metadata.get(AT_MOST_ONCE)):
            return None
        args = {"input": text} if about.get("inputs") is None else about["inputs"]
        return tool_call(
            about.get("tool_call_id"), tool["name"], args, metadata, about.get("parent_run_id")
        )

    def _decide(self, key: Hashable, call: ToolCall) -> Verdict:
        if self._running.get(call.within, (None,))[0] == call.tool:
            return None  # A tool wraps another of the same name, and both are one execution.
        verdict = self.gate.decide(call)
        if isinstance(verdict, RecordFirst):
            self._running[key] = call.tool, verdict.call
        elif isinstance(verdict, LacksApprover):
            self.has_stopped_run = True
            self._guards.limits.lacks_approver(call.tool)
        return verdict

    async def _record(self, start: RecordFirst) -> None:
        await self._guards.note_call(
            CallStarted(run=self._run_id, at=time.time(), call=start.call, approval=start.approval)
        )


def tool_call(
    call_id: str | None, tool: str, args: Any, metadata: dict[str, Any], within: Hashable
) -> ToolCall:
    task, once = internals.task_id_of(metadata), bool(metadata.get(AT_MOST_ONCE))
    return ToolCall(call_id, tool, to_json(args), task, once, within)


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
    for keeper in getattr(callbacks, "handlers", ()):
        if isinstance(keeper, Gatekeeper) and keeper.early & {(tool, call_id), (tool, None)}:
            refusal = keeper.gate.refusal(tool, call_id, to_json(call["args"]))
            if refusal:
                return ToolMessage(refusal, name=tool, tool_call_id=call_id, status="error")
    return None
