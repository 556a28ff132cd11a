"""The messages of LangGraph's `messages` mode, as a client that asked for them expects them."""

from collections.abc import Container, Iterator
from typing import Any

from langchain_core.messages import BaseMessage, messages_from_dict

from runwire_worker.graphs.langgraph import internals
from runwire_worker.graphs.langgraph.whole_values import values_of

Json = dict[str, Any]


def as_message(message: BaseMessage | Json) -> BaseMessage:
    """A `RemoteGraph` passes on the JSON that its server sent."""
    if isinstance(message, BaseMessage):
        return message
    return messages_from_dict([{"type": message["type"], "data": message}])[0]


class SubgraphReplies:
    """Finds the messages that a node's subgraph has made, for a client that asked for no subgraphs.

    LangGraph gives such a client those messages whole, as the node ends. But Runwire always
    streams with subgraphs, so LangGraph takes them to be sent already.
    """

    def __init__(self, sent: Container[str | None]) -> None:
        """`sent` has the ids of the messages that the client has been sent."""
        self._sent = sent
        self._state: Any = None
        self._started: dict[str, Json] = {}
        """The metadata of each of the root's tasks that is running."""
        self._with_subgraph: set[str] = set()

    def take(self, part: Any) -> Iterator[tuple[BaseMessage, Json]]:
        kind, ns, data = part["type"], part["ns"], part["data"]
        if ns:
            self._with_subgraph.add(ns[0].rpartition(":")[2])
        elif kind == "values":
            self._state = data
        elif kind == "tasks" and "input" in data:
            self._started[data["id"]] = (data.get("metadata") or {}) | {
                "langgraph_node": data["name"],
                "langgraph_triggers": data["triggers"],
                "langgraph_checkpoint_ns": f"{data['name']}:{data['id']}",
            }
        elif kind == "tasks":
            metadata = self._started.pop(data["id"], {})
            if data["id"] in self._with_subgraph:
                self._with_subgraph.remove(data["id"])
                given = {message.id for message in _messages_in(values_of(self._state))}
                for message in _messages_in(data["result"]):
                    if message.id not in given and message.id not in self._sent:
                        yield message, metadata


def _messages_in(values: Json) -> Iterator[BaseMessage]:
    for value in values.values():
        for write in internals.split_writes(value) or [value]:
            items = write if isinstance(write, list | tuple) else [write]
            yield from (item for item in items if isinstance(item, BaseMessage))
