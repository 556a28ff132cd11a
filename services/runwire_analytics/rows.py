"""A finished run's events as rows. No I/O."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_args

import msgspec

from runwire.agui import events as ev
from runwire.agui import reports
from runwire.agui.closing import stand_in_id
from runwire.agui.view import result_message
from runwire.core.run import status_of
from runwire.prices import Prices

Row = dict[str, Any]

_DELTAS = get_args(ev.Delta)


@dataclass(frozen=True, slots=True)
class FinishedRun:
    agent: str
    thread_id: str
    run_id: str
    trace_id: str
    accepted_at: int
    events: Sequence[ev.Event]
    complete: bool
    """None of its events had expired."""
    user_id: str | None = None
    agent_version: str | None = None
    exception_type: str | None = None


def rows_of(run: FinishedRun, prices: Prices, *, content: bool) -> dict[str, list[Row]]:
    reader = _Reader(content, prices, run.accepted_at)
    for event in run.events:
        if content or not isinstance(event, _DELTAS):
            reader.read(event)
    tables = {
        "runs": [reader.run_row(run)],
        "model_calls": reader.model_calls,
        "tool_calls": list(reader.tool_calls.values()),
        "subagents": list(reader.subagents.values()),
        "approvals": reader.approvals,
    }
    ids = {"agent": run.agent, "thread_id": run.thread_id, "run_id": run.run_id}
    who = {"user_id": run.user_id, "agent_version": run.agent_version}
    common = {**ids, **who, "run_ended_at": run.events[-1].timestamp}
    return {table: [common | row for row in rows] for table, rows in tables.items()}


def _between(start: int | None, end: int | None) -> int | None:
    return None if start is None or end is None else max(0, end - start)


class _Reader:
    def __init__(self, content: bool, prices: Prices, accepted_at: int) -> None:
        self._prices, self._accepted_at = prices, accepted_at
        self.model_calls: list[Row] = []
        self.tool_calls: dict[str, Row] = {}
        """By id: a call that a takeover repeats has one row, of its last execution."""
        self.subagents: dict[str, Row] = {}
        self.approvals: list[Row] = []
        self._content = content
        self._run: Row = {"takeovers": 0}
        self._names: dict[str, str] = {}
        self._started: dict[str, int | None] = {}
        self._statuses: dict[str, str] = {}
        self._texts: dict[str, list[str]] = defaultdict(list)
        self._answer: str | None = None
        self._first_token: int | None = None

    def read(self, event: ev.Event) -> None:
        match event:
            case ev.TextMessageContent():
                self._texts[event.message_id].append(event.delta)
            case ev.ToolCallArgs():
                self._texts[event.tool_call_id].append(event.delta)
            case ev.TextMessageStart() | ev.ReasoningStart() | ev.ToolCallStart():
                self._begin(event)
            case ev.Custom():
                self._report(event)
            case ev.ToolCallResult():
                self._result(event)
            case ev.SubagentStarted():
                self.subagents[event.subagent_run_id] = {
                    "subagent_run_id": event.subagent_run_id,
                    "parent_subagent_run_id": event.parent_subagent_run_id,
                    "name": event.name,
                    "started_at": event.timestamp,
                    "task": event.description if self._content else None,
                }
            case ev.SubagentFinished() | ev.SubagentError():
                self._end_subagent(event)
            case ev.RunStarted():
                self._run["started_at"] = event.timestamp
                if self._content and event.input:
                    questions = (m.text for m in reversed(event.input.messages) if m.role == "user")
                    self._run["input"] = next(questions, None)

    def run_row(self, run: FinishedRun) -> Row:
        terminal = run.events[-1]
        assert isinstance(terminal, ev.Terminal)
        # What the end of the run closed has no time of its own.
        for row in (*self.tool_calls.values(), *self.subagents.values()):
            ended = row.pop("ended_at", None) or terminal.timestamp
            row["duration_ms"] = _between(row["started_at"], ended)
        outcome = terminal.outcome if isinstance(terminal, ev.RunFinished) else None
        return self._run | {
            "trace_id": run.trace_id,
            "status": status_of(terminal),
            "error_code": terminal.code if isinstance(terminal, ev.RunError) else None,
            "accepted_at": run.accepted_at,
            "duration_ms": _between(run.accepted_at, terminal.timestamp),
            "queue_ms": _between(run.accepted_at, self._run.get("started_at")),
            "first_token_ms": _between(run.accepted_at, self._first_token),
            "interrupts": len(outcome.interrupts) if isinstance(outcome, ev.Interrupted) else 0,
            **{key: sum(call[key] or 0 for call in self.model_calls) for key in reports.COUNTS},
            "complete": run.complete,
            "exception_type": run.exception_type,
            "cost_usd": self._cost(),
            "output": self._text(self._answer),
        }

    def _cost(self) -> float | None:
        """The cost of some model calls, or None if any has no price.

        A call that failed before it reported tokens is left out.
        """
        costs = [c["cost_usd"] for c in self.model_calls if c["total_tokens"] or not c["error"]]
        return None if None in costs else sum(costs)

    def _text(self, item: str | None) -> str | None:
        return "".join(self._texts[item]) if item in self._texts else None

    def _begin(self, event: ev.TextMessageStart | ev.ReasoningStart | ev.ToolCallStart) -> None:
        self._first_token = self._first_token or event.timestamp
        if isinstance(event, ev.ToolCallStart):
            self._names[event.tool_call_id] = event.tool_call_name
            self._texts.pop(event.tool_call_id, None)
        elif isinstance(event, ev.TextMessageStart) and event.subagent_run_id is None:
            self._answer = event.message_id

    def _report(self, event: ev.Custom) -> None:
        match event.name:
            case ev.MODEL_CALL:
                call = msgspec.convert(event.value, reports.ModelCall)
                cost = self._prices.cost(call, call.started_at or self._accepted_at)
                own = {"subagent_run_id": event.subagent_run_id, "cost_usd": cost}
                self.model_calls.append(msgspec.structs.asdict(call) | own)
            case ev.TOOL_STARTED:
                self._started[event.value["toolCallId"]] = event.timestamp
                self._statuses.pop(event.value["toolCallId"], None)
            case ev.TOOL_RAISED:
                self._statuses[event.value["toolCallId"]] = "error"
            case ev.TAKEOVER:
                self._run["takeovers"] += 1
            case ev.CONTINUES:
                self._continue(msgspec.convert(event.value, reports.Continues))

    def _continue(self, earlier: reports.Continues) -> None:
        self._names |= {call.tool_call_id: call.name for call in earlier.calls}
        for call_id in self._names.keys() & self.tool_calls.keys():
            self.tool_calls[call_id]["tool_name"] = self._names[call_id]
        for answer in earlier.answers:
            if answer.tool_call_id and answer.decision in ("reject", "respond"):
                self._statuses[answer.tool_call_id] = "rejected"
            self.approvals.append(
                {
                    "interrupt_id": answer.interrupt_id,
                    "tool_call_id": answer.tool_call_id,
                    "tool_name": answer.name,
                    "decision": answer.decision,
                    "wait_ms": answer.waited_ms,
                }
            )

    def _result(self, event: ev.ToolCallResult) -> None:
        call_id, message = event.tool_call_id, result_message(event)
        failure = "cancelled" if event.message_id == stand_in_id(call_id) else "error"
        status = self._statuses.get(call_id) or (failure if message.failed else "success")
        self.tool_calls[call_id] = {
            "subagent_run_id": event.subagent_run_id,
            "tool_call_id": call_id,
            "tool_name": self._names.get(call_id),
            "started_at": self._started.get(call_id),
            "ended_at": event.timestamp,
            "status": status,
            "error": status == "error",
            "arguments": self._text(call_id),
            "result": message.text if self._content else None,
        }

    def _end_subagent(self, event: ev.SubagentFinished | ev.SubagentError) -> None:
        if isinstance(event, ev.SubagentError):
            status = "cancelled" if event.code == "CANCELLED" else "error"
        else:
            status = "success" if isinstance(event.outcome, ev.Success) else "interrupted"
        if row := self.subagents.get(event.subagent_run_id):
            row |= {"status": status, "ended_at": event.timestamp}
