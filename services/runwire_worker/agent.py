"""A graph as Runwire serves it."""

import logging
from dataclasses import dataclass
from typing import Any, get_type_hints

import msgspec
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from pydantic import PydanticUserError, TypeAdapter

from runwire.bus.agents import AgentInfo
from runwire.protocol.errors import SetupError, quote

log = logging.getLogger("runwire.worker")

Graph = Pregel[Any, Any, Any, Any]

# A file without text content is saved without complaint, and fails every run that reads it.
_FILES = {
    "type": "object",
    "additionalProperties": {
        "type": "object",
        "required": ["content"],
        "properties": {"content": {"type": "string"}, "encoding": {"enum": ["utf-8", "base64"]}},
    },
}

_CAPABILITIES = {
    "transport": {"streaming": True, "resumable": True},
    "tools": {"supported": True, "parallelCalls": True},
    "state": {"snapshots": True, "deltas": True, "persistentState": True},
    "reasoning": {"supported": True, "streaming": True},
    "humanInTheLoop": {
        "supported": True,
        "approvals": True,
        "interrupts": True,
        "approveWithEdits": True,
    },
}


@dataclass(frozen=True)
class Agent:
    name: str
    graph: Graph
    keys: tuple[str, ...]
    """The public state keys other than `messages`."""
    types: dict[str, Any]
    tool_nodes: frozenset[str]
    own_saver: BaseCheckpointSaver[Any] | None
    own_store: BaseStore | None

    def describe(self) -> AgentInfo:
        tools = {
            name
            for node in self.graph.nodes.values()
            if isinstance(node.bound, ToolNode)
            for name in node.bound.tools_by_name
        }
        capabilities = _CAPABILITIES | {
            "identity": {"name": self.name, "type": "langgraph"},
            "multiAgent": {"supported": "task" in tools, "delegation": "task" in tools},
        }
        state = {key: self._schema(key) for key in self.keys}
        return AgentInfo(name=self.name, state=state, capabilities=capabilities)

    def holds_files(self, key: str) -> bool:
        return key == "files" and "FileData" in str(self.types.get(key))

    def _schema(self, key: str) -> dict[str, Any]:
        if self.holds_files(key):
            return _FILES
        kind = self.types.get(key, Any)
        try:
            return msgspec.json.schema(kind)
        except (TypeError, NameError):
            try:
                return TypeAdapter(kind).json_schema()
            except PydanticUserError:
                return {}


def serve_as(name: str, graph: Graph) -> Agent:
    if "messages" not in graph.channels:
        raise SetupError(
            f"The graph of {quote(name)} has no `messages` in its state. Runwire serves"
            " conversations: base the state on LangGraph's MessagesState."
        )
    saver = graph.checkpointer if isinstance(graph.checkpointer, BaseCheckpointSaver) else None
    store = graph.store
    if isinstance(saver, InMemorySaver):
        log.info("%s: its in-memory checkpointer is replaced by the one on JetStream", quote(name))
        saver = None
    if isinstance(store, InMemoryStore):
        log.info("%s: its in-memory store is replaced by the one on JetStream", quote(name))
        store = None
    outputs = graph.output_channels
    public = [outputs] if isinstance(outputs, str) else outputs
    tool_nodes = {key for key, node in graph.nodes.items() if isinstance(node.bound, ToolNode)}
    keys = tuple(key for key in public if key != "messages" and not key.startswith("_"))
    return Agent(name, graph, keys, _types(graph), frozenset({"tools", *tool_nodes}), saver, store)


def _types(graph: Graph) -> dict[str, Any]:
    """A channel knows its type only in part, so it is read from the state's own class."""
    if not isinstance(graph, CompiledStateGraph):
        return {}
    return get_type_hints(graph.builder.state_schema)
