"""The conventions of graphs that were written for CopilotKit or `ag-ui-langgraph`.

Those packages give a graph the frontend's tools and context in its state, and read hints from the
metadata of its model calls. Each has its own spelling. Their events are in `dispatched.py`.
"""

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from langchain_core.messages import AIMessage
from langgraph.channels import LastValue

from runwire.project.user import AttributeDict
from runwire_worker.graphs.json_values import to_json
from runwire_worker.graphs.langgraph.frontend import Frontend
from runwire_worker.graphs.langgraph.internals import AnyPregel
from runwire_worker.graphs.parts import Display

MIDDLEWARE_NAME = "CopilotKitMiddleware"

INPUT_KEYS = ("copilotkit", "ag-ui")
"""These state keys carry a run's input. Viewers do not see them."""

_A2UI_SCHEMA = "A2UI Component Schema"


def frontend_state(frontend: Frontend, props: Any) -> dict[str, Any]:
    """The state keys that carry the frontend's tools and context, for a graph that has them."""
    tools = [
        {"name": t.name, "description": t.description or "", "parameters": t.parameters or {}}
        for t in frontend.tools
    ]
    context, extra = [], {}
    for item in frontend.context:
        if (item.description or "").startswith(_A2UI_SCHEMA):
            extra["a2ui_schema"] = item.value
        else:
            context.append({"description": item.description or "", "value": item.value})
    if isinstance(props, dict) and "injectA2UITool" in props:
        extra["inject_a2ui_tool"] = props["injectA2UITool"]
    return copy.deepcopy(
        {
            "tools": tools,
            "ag-ui": _with_attributes({"tools": tools, "context": context, **extra}),
            "copilotkit": {"actions": tools, "context": context},
        }
    )


def _with_attributes(value: Any) -> Any:
    """`ag-ui-langgraph` gives a context's items as objects, and its JavaScript twin as dicts."""
    if not isinstance(value, dict) or not isinstance(items := value.get("context"), list):
        return value
    return value | {"context": [AttributeDict(i) if type(i) is dict else i for i in items]}


class _AguiChannel(LastValue[Any]):
    def from_checkpoint(self, checkpoint: Any) -> Self:
        return super().from_checkpoint(_with_attributes(checkpoint))

    def update(self, values: Sequence[Any]) -> bool:
        return super().update([_with_attributes(value) for value in values])


def keep_context_attributes(graphs: Iterable[AnyPregel]) -> None:
    """A checkpoint gives the items of the `ag-ui` context back as plain dicts. Restore them."""
    for graph in graphs:
        if type(channel := graph.channels.get("ag-ui")) is LastValue:
            graph.channels["ag-ui"] = _AguiChannel(channel.typ, channel.key)


def display_of(metadata: Mapping[str, Any]) -> Display:
    def hint(name: str) -> Any:
        return metadata.get(f"copilotkit:{name}", metadata.get(name, True))

    calls = hint("emit-tool-calls")
    calls = [calls] if isinstance(calls, str) else calls
    wanted = metadata.get("copilotkit:emit-intermediate-state") or metadata.get("predict_state")
    predictions = to_json(wanted) if isinstance(wanted, list | tuple) else []
    return Display(
        text=hint("emit-messages") is not False,
        calls=calls if isinstance(calls, list | tuple) else calls is not False,
        predictions=[prediction for prediction in predictions if isinstance(prediction, dict)],
    )


def with_intercepted_calls(messages: list[Any], values: Mapping[str, Any]) -> list[Any]:
    """Put back the frontend calls that `CopilotKitMiddleware` keeps aside until its agent ends."""
    kit = values.get("copilotkit")
    if not isinstance(kit, dict) or not (calls := kit.get("original_tool_calls")):
        return messages
    return [
        message.model_copy(update={"tool_calls": calls})
        if isinstance(message, AIMessage) and message.id == kit.get("original_ai_message_id")
        else message
        for message in messages
    ]


class UnlistedKeys(dict[str, Any]):
    """A context with extra keys that can be looked up, but are not listed.

    `CopilotKitMiddleware` writes all the items of a context into the system prompt. The identity
    and the props that Runwire adds must not go there.
    """

    def __init__(self, listed: Mapping[str, Any], unlisted: Mapping[str, Any]) -> None:
        super().__init__(listed)
        self._unlisted = unlisted

    def __missing__(self, key: str) -> Any:
        return self._unlisted[key]

    def __contains__(self, key: object) -> bool:
        return super().__contains__(key) or key in self._unlisted

    def __bool__(self) -> bool:
        return True

    def get(self, key: str, default: Any = None) -> Any:
        return super().get(key, self._unlisted.get(key, default))
