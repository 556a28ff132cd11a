"""Answers what `child/guarding.mjs` asks before a call starts, and after a node has failed."""

from typing import Any

from runwire_worker.graphs.langgraph.call_gate import AskAgain, LacksApprover, Refused
from runwire_worker.graphs.langgraph.callbacks import Callbacks
from runwire_worker.graphs.langgraph.gatekeeper import tool_call
from runwire_worker.graphs.node.values import Decoder

Json = dict[str, Any]

_DRAINED = {"drained": True}


class NodeGuards:
    def __init__(self, callbacks: Callbacks, values: Decoder) -> None:
        self._keeper, self._brakes, self._values = callbacks.keeper, callbacks.brakes, values

    @property
    def options(self) -> Json:
        """Which calls Node must ask about. Each question takes a round trip."""
        return {"gated": self._keeper.gate.is_needed, "budgeted": self._brakes.limits.has_budget}

    async def answer(self, subject: str, key: str, about: Json) -> Json:
        """An empty answer lets the graph go on."""
        if subject == "model":
            return {} if self._brakes.admits(key, about) else _DRAINED
        if subject == "failure":
            return _DRAINED if self._brakes.waits_out(self._values.error(about)) else {}
        call = tool_call(
            about.get("id"), about["name"], about["args"], about["metadata"], about.get("within")
        )
        match await self._keeper.admit(key, call):
            case Refused(result):
                return {"refusal": result}
            case AskAgain(interrupt_id, value):
                return {"interrupt": {"id": interrupt_id, "value": _with_own_keys(value)}}
            case LacksApprover():
                return _DRAINED
        return {}


def _with_own_keys(request: Json) -> Json:
    """Give a request for approval the keys that it has in JavaScript too."""
    reviews = [
        {"actionName": review["action_name"], "allowedDecisions": review["allowed_decisions"]}
        for review in request["review_configs"]
    ]
    return request | {"actionRequests": request["action_requests"], "reviewConfigs": reviews}
