"""Decides whose output a part is: the agent's, a subagent's, or hidden from viewers."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from runwire.agui import events as ev
from runwire.agui.messages import model_call_id, parse_args
from runwire_worker.graphs.interface import SUBAGENT_TOOL
from runwire_worker.graphs.json_values import to_json
from runwire_worker.graphs.parts import Namespace
from runwire_worker.translation.transcript import Transcript

_MIDDLEWARE = re.compile(r"\.(before|after)_(agent|model)$")


@dataclass(frozen=True, slots=True)
class Scope:
    subagent_id: str | None = None
    """The subagent. Its id is that of the call that started it."""
    hidden: bool = False
    """Inside a graph that a tool or a middleware runs for itself."""
    call: str | None = None
    """The visible tool call that a hidden graph runs in."""


def is_middleware(node: str) -> bool:
    return bool(_MIDDLEWARE.search(node)) or node.startswith("__")


class Scopes:
    def __init__(self, transcript: Transcript, tool_nodes: Collection[str]) -> None:
        self.calls: dict[str, tuple[str, Any]] = {}
        """By task, the model's id of the tool call that it runs, and the call's arguments."""
        self._transcript = transcript
        self._tool_nodes = tool_nodes
        self._known: dict[Namespace, Scope] = {(): Scope()}

    def is_visible_node(self, node: str, task: str) -> bool:
        """Whether a task works for the agent itself, and not for a tool or middleware."""
        return not (node in self._tool_nodes or task in self.calls or is_middleware(node))

    def waiting_call(
        self, subagent_id: str | None, model_id: str | None, task: str = ""
    ) -> str | None:
        """The id that viewers know an unanswered call by. `task` tells apart calls with one id."""
        view = self._transcript.view
        candidates = [
            call
            for call_id, issuer in view.open_calls.items()
            if issuer == subagent_id
            and model_call_id(call_id) == model_id
            and (call := view.call(call_id))
        ]
        if len(candidates) > 1 and task in self.calls:
            arguments = to_json(self.calls[task][1])
            candidates.sort(key=lambda call: parse_args(call.function.arguments) != arguments)
        return candidates[0].id if candidates else None

    def call_of_task(self, subagent_id: str | None, task: str) -> str | None:
        return (
            self.waiting_call(subagent_id, self.calls[task][0], task)
            if task in self.calls
            else None
        )

    def of(self, ns: Namespace) -> Scope:
        """Return a namespace's scope. The first part from a subagent emits SUBAGENT_STARTED."""
        scope = self._known.get(ns)
        if scope is None:
            scope = self._known[ns] = self._enter(self.of(ns[:-1]), ns[-1])
        return scope

    def _enter(self, outer: Scope, segment: str) -> Scope:
        node, _, task = segment.rpartition(":")
        if outer.hidden or not node or self.is_visible_node(node, task):
            return outer
        call_id = self.call_of_task(outer.subagent_id, task)
        view = self._transcript.view
        call = view.call(call_id) if call_id else None
        if call is None or call.function.name != SUBAGENT_TOOL:
            return Scope(outer.subagent_id, hidden=True, call=call_id)
        if call.id not in view.subagents:
            arguments, issuer = parse_args(call.function.arguments), view.issuer(call.id)
            description = arguments.get("description")
            self._transcript.emit(
                ev.SubagentStarted(
                    subagent_run_id=call.id,
                    name=str(arguments.get("subagent_type", SUBAGENT_TOOL)),
                    description=description if isinstance(description, str) else None,
                    parent_subagent_run_id=outer.subagent_id,
                    parent_tool_call_id=call.id,
                    parent_message_id=issuer.id if issuer else None,
                )
            )
        return Scope(call.id)
