"""Whose output a part of the stream is: the agent's, a subagent's, or nobody's to see."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from runwire.protocol import events as ev
from runwire.protocol.messages import model_call_id, parse_args
from runwire_worker.translation.parts import Namespace
from runwire_worker.translation.transcript import Transcript

_MIDDLEWARE = re.compile(r"\.(before|after)_(agent|model)$")
SUBAGENT_TOOL = "task"


@dataclass(frozen=True, slots=True)
class Scope:
    owner: str | None = None
    """The subagent. Its id is that of the call that started it."""
    hidden: bool = False
    """Inside a graph that a tool or a middleware runs for itself."""
    call: str | None = None
    """The visible tool call that a hidden graph runs in."""


def is_middleware(node: str) -> bool:
    return bool(_MIDDLEWARE.search(node)) or node.startswith("__")


class Scopes:
    def __init__(self, out: Transcript, tool_nodes: Collection[str]) -> None:
        self.calls: dict[str, str] = {}
        """By task, the model's id of the tool call that it runs."""
        self._out = out
        self._tool_nodes = tool_nodes
        self._known: dict[Namespace, Scope] = {(): Scope()}

    def speaks(self, node: str, task: str) -> bool:
        """Whether a model that a task calls is the agent's own."""
        return not (node in self._tool_nodes or task in self.calls or is_middleware(node))

    def waiting_call(self, owner: str | None, model_id: str | None) -> str | None:
        """The id that viewers know an unanswered call by."""
        for call_id, issuer in self._out.view.unanswered.items():
            if issuer == owner and model_call_id(call_id) == model_id:
                return call_id
        return None

    def of(self, ns: Namespace) -> Scope:
        """A subagent is announced here, at its first part: its call may have finished before."""
        scope = self._known.get(ns)
        if scope is None:
            scope = self._known[ns] = self._enter(self.of(ns[:-1]), ns[-1])
        return scope

    def _enter(self, outer: Scope, segment: str) -> Scope:
        node, _, task = segment.rpartition(":")
        if outer.hidden or not node or self.speaks(node, task):
            return outer
        call_id = self.waiting_call(outer.owner, self.calls.get(task))
        view = self._out.view
        call = view.call(call_id) if call_id else None
        if call is None or call.function.name != SUBAGENT_TOOL:
            return Scope(outer.owner, hidden=True, call=call_id)
        if call.id not in view.subagents:
            arguments, issuer = parse_args(call.function.arguments), view.issuer(call.id)
            description = arguments.get("description")
            self._out.emit(
                ev.SubagentStarted(
                    subagent_run_id=call.id,
                    name=str(arguments.get("subagent_type", SUBAGENT_TOOL)),
                    description=description if isinstance(description, str) else None,
                    parent_subagent_run_id=outer.owner,
                    parent_tool_call_id=call.id,
                    parent_message_id=issuer.id if issuer else None,
                )
            )
        return Scope(call.id)
