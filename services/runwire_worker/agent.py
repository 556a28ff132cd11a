"""A graph as Runwire serves it."""

import inspect
import logging
from dataclasses import dataclass, is_dataclass
from functools import cached_property
from typing import Any, get_type_hints

import msgspec
from langchain_core.tools import BaseTool
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from pydantic import BaseModel, PydanticUserError, TypeAdapter

from runwire.bus.agents import AgentInfo
from runwire.protocol.errors import SetupError, quote
from runwire_worker.middleware import FrontendMiddleware
from runwire_worker.translation.states import PublicKeys
from runwire_worker.translation.values import to_json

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
    "multimodal": {"input": dict.fromkeys(("image", "audio", "video", "pdf", "file"), True)},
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
    keys: PublicKeys
    types: dict[str, Any]
    tool_nodes: frozenset[str]
    own_saver: BaseCheckpointSaver[Any] | None
    own_store: BaseStore | None

    def describe(self) -> AgentInfo:
        tools = _tools(self.graph)
        capabilities = _CAPABILITIES | {
            "tools": {
                "supported": True,
                "parallelCalls": True,
                "clientProvided": self.has_frontend,
            },
            "identity": {"name": self.name, "type": "langgraph"},
            "multiAgent": {"supported": "task" in tools, "delegation": "task" in tools},
        }
        if suggestions := (self.graph.config or {}).get("metadata", {}).get("suggestions"):
            capabilities["custom"] = {"suggestions": to_json(suggestions)}
        state = {key: self._schema(key) for key in self.keys.own}
        return AgentInfo(
            name=self.name, state=state, tools=sorted(tools), capabilities=capabilities
        )

    @cached_property
    def has_frontend(self) -> bool:
        graphs = (self.graph, *(inner for _, inner in self.graph.get_subgraphs(recurse=True)))
        nodes = (name for graph in graphs if isinstance(graph, Pregel) for name in graph.nodes)
        return f"{FrontendMiddleware.NAME}.before_model" in nodes

    def context(self, **given: Any) -> Any:
        """The runtime context of a run. A schema that is a class gets the fields that it has."""
        schema = self.graph.context_schema
        if isinstance(schema, type) and (issubclass(schema, BaseModel) or is_dataclass(schema)):
            fields = inspect.signature(schema).parameters
            required = {n for n, field in fields.items() if field.default is field.empty}
            # LangGraph starts a run with no context, but not with half of one.
            return {n: v for n, v in given.items() if n in fields} if required <= {*given} else None
        return given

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
    if saver and type(saver).aget_tuple is BaseCheckpointSaver.aget_tuple:
        raise SetupError(
            f"The checkpointer of {quote(name)}, a {type(saver).__name__}, has no async methods."
            " Use its async form, such as AsyncPostgresSaver, or give the graph none."
        )
    if isinstance(store, InMemoryStore):
        log.info("%s: its in-memory store is replaced by the one on JetStream", quote(name))
        store = None
    tool_nodes = {key for key, node in graph.nodes.items() if isinstance(node.bound, ToolNode)}
    keys = _public_keys(graph)
    return Agent(name, graph, keys, _types(graph), frozenset({"tools", *tool_nodes}), saver, store)


def _tools(graph: Graph) -> dict[str, BaseTool]:
    nodes = (node.bound for node in graph.nodes.values() if isinstance(node.bound, ToolNode))
    return {name: tool for node in nodes for name, tool in node.tools_by_name.items()}


def _public_keys(graph: Graph) -> PublicKeys:
    outputs = graph.output_channels
    public = [outputs] if isinstance(outputs, str) else outputs
    own = tuple(key for key in public if key != "messages" and not key.startswith("_"))
    # Deep Agents keep their subagents in the closure of the `task` tool, and nowhere else.
    task = getattr(_tools(graph).get("task"), "coroutine", None)
    closure = inspect.getclosurevars(task).nonlocals if inspect.isfunction(task) else {}
    subagents = closure.get("subagent_graphs", {}).items()
    return PublicKeys(
        own, {n: _public_keys(sub) for n, sub in subagents if isinstance(sub, Pregel)}
    )


def _types(graph: Graph) -> dict[str, Any]:
    """A channel knows its type only in part, so it is read from the state's own class."""
    if not isinstance(graph, CompiledStateGraph):
        return {}
    return get_type_hints(graph.builder.state_schema)
