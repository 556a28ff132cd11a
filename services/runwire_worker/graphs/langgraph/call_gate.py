"""Decides whether a tool call may start. It does no I/O, and serves both languages.

The first rule that applies wins:

1. A person has refused the call: it gets that as its result.
2. It has started before, and has no approval that is still unused: the person is asked again. A
   call with a saved result never starts again, so this is all that needs to be known.
3. Its tool needs an approver, and none has approved it with these arguments: the run ends.
4. It has an approval, or its tool may run at most once: its start is recorded first.
5. Otherwise it just starts.

A subagent goes on from its own checkpoints, so rules 2 and 4 leave it out.
"""

import hashlib
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from runwire.agui.approvals import MAY_HAVE_RUN
from runwire.core.graph_interrupts import MAY_HAVE_RUN_MARK
from runwire.core.records import CallStarted
from runwire.core.thread import without_last_start
from runwire_worker.graphs.interface import SUBAGENT_TOOL, CallRule


@dataclass(frozen=True)
class ToolCall:
    id: str | None
    """None if a node has invoked the tool itself, with no call of a model."""
    tool: str
    args: Any
    """As JSON."""
    task: str = ""
    at_most_once: bool = False
    within: Hashable = None
    """The key of what has started it, such as another tool."""


@dataclass(frozen=True)
class Refused:
    result: str


@dataclass(frozen=True)
class AskAgain:
    id: str
    value: dict[str, Any]
    """It has the form of a gate's request, so that every frontend can show and answer it."""


@dataclass(frozen=True)
class LacksApprover:
    pass


@dataclass(frozen=True)
class RecordFirst:
    call: str
    approval: str | None


Verdict = Refused | AskAgain | LacksApprover | RecordFirst | None


def refusal_for(rules: Sequence[CallRule], call_id: str | None, tool: str, args: Any) -> str | None:
    return next((r.refusal for r in _rules_for(rules, call_id, tool, args) if r.refusal), None)


def _rules_for(
    rules: Sequence[CallRule], call_id: str | None, tool: str, args: Any
) -> list[CallRule]:
    """Arguments only tell apart the rules for one id, since a middleware may have changed them."""
    matching = [rule for rule in rules if rule.tool == tool and rule.call_id == call_id]
    matching += [r for r in rules if r.tool == tool and r.call_id is None and r.args == args]
    return [rule for rule in matching if rule.args == args] or matching


class CallGate:
    def __init__(
        self,
        rules: Sequence[CallRule],
        starts: Iterable[CallStarted] = (),
        needs_approver: Collection[str] = (),
        gated: Collection[str] = (),
    ) -> None:
        """`gated` is the tools that the run may approve with answers that Runwire has not read."""
        self._rules, self._starts = rules, list(starts)
        self._needs_approver, self._gated = needs_approver, gated
        self._new: Counter[tuple[str | None, str]] = Counter()
        """The calls that a model has made in this attempt, and that have not started."""
        self._invoked: Counter[tuple[str, str]] = Counter()

    @property
    def is_needed(self) -> bool:
        """Whether it must see every call, and not only those that may run at most once."""
        return bool(self._rules or self._starts or self._needs_approver or self._gated)

    def begin(self) -> None:
        """Call this before each invocation."""
        self._invoked.clear()

    def note_reply(self, calls: Collection[tuple[str | None, str]]) -> None:
        """Take the ids and tools of a model's calls. An old rule does not hold for a new call."""
        if not calls:
            return
        self._new.update(calls)
        tools = {name for _, name in calls}
        self._rules = [
            rule
            for rule in self._rules
            if (rule.call_id, rule.tool) not in calls
            and (rule.call_id is not None or rule.tool not in tools)
        ]

    def refusal(self, tool: str, call_id: str | None, args: Any) -> str | None:
        return None if call_id is None else refusal_for(self._rules, call_id, tool, args)

    def decide(self, call: ToolCall) -> Verdict:
        """After `RecordFirst`, the call counts as started."""
        rules, name = self._rules_of(call), self._name_of(call)
        can_refuse = call.id is not None or call.at_most_once
        if can_refuse and (refusal := next((r.refusal for r in rules if r.refusal), None)):
            return Refused(refusal)
        approvals, used = [r for r in rules if r.approval], {s.approval for s in self._starts}
        unused = [rule for rule in approvals if rule.approval not in used]
        earlier = sum(start.call == name for start in self._starts)
        if is_new := self._new[call.id, call.tool] > 0:
            self._new[call.id, call.tool] -= 1
        if not unused and (approvals or (earlier and not is_new)):
            return _asking_again(call, f"{name} {earlier}")
        if call.tool in self._needs_approver:
            unused = [rule for rule in unused if rule.by_approver and rule.args == call.args]
            if not unused:
                return LacksApprover()
        is_guarded = unused or call.at_most_once or call.tool in self._gated
        if not is_guarded or call.tool == SUBAGENT_TOOL:
            return None
        approval = unused[0].approval if unused else None
        self._starts.append(CallStarted(run="", at=0, call=name, approval=approval))
        return RecordFirst(name, approval)

    def note_pause(self, call: str) -> None:
        self._starts = without_last_start(self._starts, call)

    def _rules_of(self, call: ToolCall) -> list[CallRule]:
        if call.id is None:
            return [r for r in self._rules if (r.tool, r.args) == (call.tool, call.args)]
        return _rules_for(self._rules, call.id, call.tool, call.args)

    def _name_of(self, call: ToolCall) -> str:
        """A call with no id is known by its place among the calls of its task."""
        place: Any = call.id
        if place is None:
            self._invoked[call.task, call.tool] += 1
            place = call.task, self._invoked[call.task, call.tool]
        return _digest(msgspec.json.encode([place, call.tool, call.args], order="sorted"))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _asking_again(call: ToolCall, occasion: str) -> AskAgain:
    description = f"{MAY_HAVE_RUN} Run {call.tool} again?"
    request = {
        "action_requests": [{"name": call.tool, "args": call.args, "description": description}],
        "review_configs": [{"action_name": call.tool, "allowed_decisions": ["approve", "reject"]}],
    }
    return AskAgain(_digest(occasion.encode()), request | MAY_HAVE_RUN_MARK)
