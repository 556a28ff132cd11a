"""Asks `call_gate.py` as each tool starts, and stores the starts that it wants recorded."""

import asyncio
import threading
import time
from collections.abc import Hashable, Set
from typing import Any

from runwire.core.records import CallPaused, CallStarted
from runwire_worker.graphs.guards import RunGuards
from runwire_worker.graphs.json_values import to_json
from runwire_worker.graphs.langgraph import internals
from runwire_worker.graphs.langgraph.call_gate import (
    CallGate,
    LacksApprover,
    RecordFirst,
    ToolCall,
    Verdict,
)

AT_MOST_ONCE = "at_most_once"
"""The key in a tool's metadata."""


class Gatekeeper:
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

    def admit_blocking(self, key: Hashable, call: ToolCall) -> Verdict:
        """As `admit`, for a sync tool."""
        verdict = self._decide(key, call)
        if isinstance(verdict, RecordFirst):
            if threading.get_ident() != self._thread:
                asyncio.run_coroutine_threadsafe(self._record(verdict), self._loop).result()
            else:  # An async node has called `invoke`, which blocks the loop that would store this.
                self._writes.append(asyncio.create_task(self._record(verdict)))
        return verdict

    def tool_ended(self, key: Hashable, error: BaseException | None) -> None:
        _, call = self._running.pop(key, (None, None))
        # The class of an error from JavaScript has only the name in common with Python's.
        if call and type(error).__name__ in ("GraphInterrupt", "NodeInterrupt"):
            self.gate.note_pause(call)
            self._paused.append(call)

    async def end_invocation(self) -> None:
        await asyncio.gather(*self._writes)
        while self._paused:
            record = CallPaused(run=self._run_id, at=time.time(), call=self._paused.pop())
            await self._guards.note_call(record)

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
