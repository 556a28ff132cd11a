"""A compiled LangGraph graph, served as an agent."""

import copy
import logging

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore

from runwire.core.thread import Run, Thread
from runwire.errors import SetupError, quote
from runwire.storage.agent_registry import AgentInfo
from runwire_worker.graphs.interface import SUBAGENT_TOOL, GraphShape
from runwire_worker.graphs.json_values import to_json
from runwire_worker.graphs.python import copilotkit, internals, own_checkpointer
from runwire_worker.graphs.python.frontend import MIDDLEWARE_NAME
from runwire_worker.graphs.python.internals import AnyPregel
from runwire_worker.graphs.python.own_checkpointer import Saver
from runwire_worker.graphs.python.session import PythonSession
from runwire_worker.graphs.python.state_schema import StateSchema, shared_keys
from runwire_worker.persistence.checkpoint_log import CheckpointLog

log = logging.getLogger("runwire.worker")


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


class PythonGraph:
    """Implements `Graph`. `store` is used unless the graph has a durable store of its own."""

    def __init__(self, name: str, graph: AnyPregel, store: BaseStore | None = None) -> None:
        if "messages" not in graph.channels:
            raise SetupError(
                f"The graph of {quote(name)} has no `messages` in its state. Runwire serves"
                " conversations: base the state on LangGraph's MessagesState."
            )
        self.name = name
        self.compiled = graph
        self.own_saver = _durable_saver(name, graph)
        self.schema = StateSchema(graph)
        self.has_copilotkit_middleware = internals.has_hook(
            graph, copilotkit.MIDDLEWARE_NAME, "after_model"
        )
        self.takes_frontend_tools = (
            internals.has_hook(graph, MIDDLEWARE_NAME, "before_model")
            or self.has_copilotkit_middleware
            or any(key in graph.channels for key in copilotkit.INPUT_KEYS)
            or self.schema.takes("tools", [{"name": "a", "description": "", "parameters": {}}])
        )
        self.shape = GraphShape(
            keys=self.schema.public_keys,
            tool_nodes=frozenset({"tools", *internals.tool_nodes(graph)}),
            has_model_node=internals.MODEL_NODE in graph.nodes,
            subgraphs=shared_keys(graph),
            returns_state=internals.declares_output(graph),
        )
        self._store = _durable_store(name, graph) or store

    def describe(self) -> AgentInfo:
        tools = internals.tools_of(self.compiled)
        delegates = SUBAGENT_TOOL in tools
        capabilities = _CAPABILITIES | {
            "tools": {
                "supported": True,
                "parallelCalls": True,
                "clientProvided": self.takes_frontend_tools,
            },
            "identity": {"name": self.name, "type": "langgraph"},
            "multiAgent": {"supported": delegates, "delegation": delegates},
        }
        if suggestions := (self.compiled.config or {}).get("metadata", {}).get("suggestions"):
            capabilities["custom"] = {"suggestions": to_json(suggestions)}
        state = {key: self.schema.json_schema(key) for key in self.shape.keys.own}
        return AgentInfo(
            name=self.name, state=state, tools=sorted(tools), capabilities=capabilities
        )

    def open(self, thread: Thread, run: Run, checkpoints: CheckpointLog) -> PythonSession:
        graph = copy.copy(self.compiled)
        graph.store = self._store
        return PythonSession(
            graph,
            self.schema,
            self.own_saver,
            thread,
            run,
            checkpoints,
            self.has_copilotkit_middleware,
        )

    async def has_foreign_thread(self, thread: Thread) -> bool:
        return self.own_saver is not None and await own_checkpointer.is_foreign(
            self.own_saver, thread
        )

    async def purge_deleted(self, thread: Thread) -> None:
        if self.own_saver:
            await own_checkpointer.purge_deleted(self.own_saver, thread)


def _durable_saver(name: str, graph: AnyPregel) -> Saver | None:
    saver = graph.checkpointer
    if isinstance(saver, InMemorySaver):
        log.info("%s: its in-memory checkpointer is replaced by the one on JetStream", quote(name))
        return None
    if not isinstance(saver, BaseCheckpointSaver):
        return None
    if type(saver).aget_tuple is BaseCheckpointSaver.aget_tuple:
        raise SetupError(
            f"The checkpointer of {quote(name)}, a {type(saver).__name__}, has no async methods."
            " Use its async form, such as AsyncPostgresSaver, or give the graph none."
        )
    return saver


def _durable_store(name: str, graph: AnyPregel) -> BaseStore | None:
    if isinstance(graph.store, InMemoryStore):
        log.info("%s: its in-memory store is replaced by the one on JetStream", quote(name))
        return None
    return graph.store
