"""The input and output of a graph that has one value and no keys, such as an entrypoint."""

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any, get_origin

from langchain_core.messages import AIMessage, BaseMessage
from pydantic import BaseModel
from typing_extensions import is_typeddict

from runwire_worker.graphs.langgraph.messages import items_of
from runwire_worker.graphs.langgraph.typed_values import to_type


def whole_input(kind: Any, messages: list[BaseMessage], values: dict[str, Any]) -> Any:
    """Build the input in the type that the graph takes.

    A list gets the new messages, and a string the text of the last one. Any other type gets the
    state's values, with the messages among them.
    """
    if (get_origin(kind) or kind) in (list, Sequence):
        return messages
    if kind is str:
        return str(messages[-1].text) if messages else ""
    typed = to_type(copy.deepcopy(values), kind, "state") if is_typeddict(kind) else None
    graph_input = (typed or copy.deepcopy(values)) | ({"messages": messages} if messages else {})
    return graph_input if typed is not None else to_type(graph_input, kind, "state")


def messages_in(value: Any) -> list[Any]:
    """The messages in a value that was returned."""
    if isinstance(value, dict):
        return items_of(value)
    items = value if isinstance(value, list | tuple) else [value]
    return [item for item in items if isinstance(item, BaseMessage)]


def as_state(value: Any, reply_id: str | None) -> dict[str, Any]:
    """A returned value as a state. With a `reply_id`, a text is the answer to a user's message."""
    if isinstance(value, str) and reply_id:
        return {"messages": [AIMessage(value, id=reply_id)]}
    if messages := [] if isinstance(value, dict) else messages_in(value):
        return {"messages": messages}
    return values_of(value)


def values_of(state: Any) -> dict[str, Any]:
    """A state as a dict. LangGraph gives either a dict, or an instance of the state's schema."""
    if isinstance(state, dict):
        return state if all(isinstance(key, str) for key in state) else {}
    if dataclasses.is_dataclass(state):
        return {field.name: getattr(state, field.name) for field in dataclasses.fields(state)}
    return vars(state) if isinstance(state, BaseModel) else {}
