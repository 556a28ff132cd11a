"""Keeps a call from running if a person refused it, whatever the graph's gates now say.

A call is refused as its tool starts. But a middleware can carry out a call itself, as for a remote
tool, and then none starts. So after a deploy, a call is also refused before any middleware.
"""

from collections.abc import Sequence, Set
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import ToolMessage
from langchain_core.outputs import LLMResult
from langgraph.prebuilt.tool_node import ToolCallRequest

from runwire_worker.graphs.interface import CallRule
from runwire_worker.graphs.json_values import to_json
from runwire_worker.graphs.langgraph.internals import CallRefused


def refusal_for(rules: Sequence[CallRule], call_id: str | None, tool: str, args: Any) -> str | None:
    """Arguments only tell apart the rules for one id, since a middleware may have changed them."""
    matching = [rule for rule in rules if rule.tool == tool and rule.call_id == call_id]
    matching += [r for r in rules if r.tool == tool and r.call_id is None and r.args == args]
    exact = [rule for rule in matching if rule.args == args]
    return next((rule.refusal for rule in exact or matching if rule.refusal), None)


class Gatekeeper(BaseCallbackHandler):
    run_inline = True
    raise_error = True
    ignore_chain = True

    def __init__(
        self, rules: Sequence[CallRule], early: Set[tuple[str, str | None]] = frozenset()
    ) -> None:
        """`early` is the tools and call ids of the rules that `refuse_early` applies."""
        self._rules = rules
        self.early = early

    def refusal(self, tool: str, call_id: str | None, args: Any) -> str | None:
        return None if call_id is None else refusal_for(self._rules, call_id, tool, to_json(args))

    def on_tool_start(
        self, serialized: dict[str, Any], input_str: str, *, inputs: Any = None, **kwargs: Any
    ) -> None:
        if refusal := self.refusal(serialized["name"], kwargs.get("tool_call_id"), inputs or {}):
            raise CallRefused(refusal)

    def on_llm_end(self, response: LLMResult, **kwargs: Any) -> None:
        """Drop the rules for ids that a model uses again. Such a new call meets the gates."""
        messages = (
            getattr(made, "message", None) for some in response.generations for made in some
        )
        new = {(c["id"], c["name"]) for m in messages for c in getattr(m, "tool_calls", ())}
        tools = {name for _, name in new}
        self._rules = [
            rule
            for rule in self._rules
            if (rule.call_id, rule.tool) not in new
            and (rule.call_id is not None or rule.tool not in tools)
        ]


def refuse_early(request: ToolCallRequest) -> ToolMessage | None:
    """The result of a call that the gatekeeper of its run refuses before any middleware."""
    call, callbacks = request.tool_call, request.runtime.config.get("callbacks")
    tool, call_id = call["name"], call["id"]
    for keeper in getattr(callbacks, "handlers", ()):
        if isinstance(keeper, Gatekeeper) and keeper.early & {(tool, call_id), (tool, None)}:
            refusal = keeper.refusal(tool, call_id, call["args"])
            if refusal:
                return ToolMessage(refusal, name=tool, tool_call_id=call_id, status="error")
    return None
