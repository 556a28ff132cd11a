"""What Runwire reads off a compiled Python graph."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Collection
from functools import cache
from itertools import chain
from typing import Any

from langgraph.channels import UntrackedValue
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore

from runwire.errors import SetupError, quote
from runwire.project.config import cannot_encrypt
from runwire.rpc.worker_queries import Describe
from runwire_worker.graphs.interface import GraphShape, Permissions
from runwire_worker.graphs.json_values import dump_json
from runwire_worker.graphs.langgraph import copilotkit, internals
from runwire_worker.graphs.langgraph.callbacks import Callbacks
from runwire_worker.graphs.langgraph.description import About
from runwire_worker.graphs.langgraph.frontend import MIDDLEWARE_NAME
from runwire_worker.graphs.langgraph.internals import AnyPregel
from runwire_worker.graphs.langgraph.language import Breakpoints, NodePath, StateSchema
from runwire_worker.graphs.langgraph.own_checkpointer import Saver
from runwire_worker.graphs.langgraph.whole_values import values_of
from runwire_worker.graphs.python.code_digest import code_digest
from runwire_worker.graphs.python.describing import describe_graph
from runwire_worker.graphs.python.engine import PythonEngine, breakpoints_of, subgraph_at
from runwire_worker.graphs.python.guarded_callbacks import GuardedCallbacks, refuse_early
from runwire_worker.graphs.python.mends import mend_langgraph
from runwire_worker.graphs.python.state_schema import PythonSchema, shared_keys
from runwire_worker.persistence.checkpoint_log import CheckpointLog
from runwire_worker.persistence.saver import JetStreamSaver
from runwire_worker.persistence.store.scoping import ScopedStore
from runwire_worker.persistence.store.store import JetStreamStore

log = logging.getLogger("runwire.worker")

_A_TOOL = {"name": "tool", "description": "", "parameters": {}}


class PythonGraph:
    """Implements `CompiledGraph`."""

    callbacks: type[Callbacks] = GuardedCallbacks
    model_node = internals.MODEL_NODE
    result_key = "structured_response"
    shares_writer = False

    def __init__(
        self, about: About, graph: AnyPregel, store: JetStreamStore | None, *, per_run: bool
    ) -> None:
        """`store` is used unless the graph has a durable one. `per_run` says it has a factory."""
        mend_langgraph()
        self.graph = graph
        self.context_schema: Any = graph.context_schema
        self.breakpoints = breakpoints_of(graph)
        self.own_saver = _durable_saver(about.name, graph)
        self._serde = _serializer(about, graph, has_own_saver=self.own_saver is not None)
        self.store = _store_for(about.name, graph, store)
        self.schema: StateSchema = PythonSchema(graph)
        graphs = internals.all_graphs(graph)
        copilotkit.keep_context_attributes(graphs)
        self.has_breakpoints = any(map(breakpoints_of, graphs))
        self.has_copilotkit_middleware = internals.has_hook(
            graphs, copilotkit.MIDDLEWARE_NAME, "after_model"
        )
        self.returns_state = internals.declares_output(graph) or "messages" not in graph.channels
        self.merges_messages_by_id = internals.merges_messages_by_id(graph)
        self.tools = sorted(internals.tools_of(graph))
        self.metadata = dict((graph.config or {}).get("metadata", {}))
        self._code: dict[NodePath, str | None] = {}
        self.shape = self._shape(graphs, about.code + about.version, per_run)

    def sync_tools(self) -> list[str]:
        tools = (tool for graph in self._graphs() for tool in internals.tools_of(graph).values())
        return sorted(
            {
                t.name
                for t in tools
                if getattr(t, "func", None) and not getattr(t, "coroutine", None)
            }
        )

    def replaced(self) -> list[str]:
        own = self.graph.checkpointer, self.graph.store
        return [
            type(storage).__name__
            for storage in own
            if isinstance(storage, InMemorySaver | InMemoryStore)
        ]

    def new_saver(self, checkpoints: CheckpointLog) -> Saver:
        return self.own_saver or JetStreamSaver(checkpoints, self._serde)

    def refuse_early(self, permissions: Permissions) -> set[tuple[str, str | None]]:
        if not (permissions.deployed and any(rule.refusal for rule in permissions.calls)):
            return set()
        graphs = self._graphs()
        for graph in graphs:
            for node in internals.tool_nodes(graph).values():
                internals.wrap_tool_calls(node, refuse_early)
        # A gate that is still there applies an edit, which comes after `refuse_early`.
        gated = {
            tool for gate in internals.approval_middleware(graphs) for tool in gate.interrupt_on
        }
        rules = permissions.calls
        edited = {(r.tool, r.call_id) for r in rules if not r.refusal and r.tool in gated}
        return {(rule.tool, rule.call_id) for rule in rules} - edited

    def new_engine(
        self, saver: Saver, breakpoints: Breakpoints, store: BaseStore | None
    ) -> PythonEngine:
        return PythonEngine(self.graph, saver, store, breakpoints)

    async def describe(self, agent: str, query: Describe) -> Any:
        return await describe_graph(self.graph, agent, query)

    def nodes_at(self, path: NodePath) -> Collection[str] | None:
        return None if (graph := subgraph_at(self.graph, path)) is None else graph.nodes.keys()

    def channels_at(self, path: NodePath) -> Collection[str]:
        return () if (graph := subgraph_at(self.graph, path)) is None else graph.channels.keys()

    def code_of(self, path: NodePath) -> str | None:
        if path not in self._code:
            graph = subgraph_at(self.graph, path[:-1])
            node = graph.nodes.get(path[-1]) if graph else None
            self._code[path] = code_digest(internals.function_of(node)) if node else None
        return self._code[path]

    def gated_tools(self) -> dict[str, list[str]]:
        decisions: defaultdict[str, set[str]] = defaultdict(set)
        for gate in internals.approval_middleware(self._graphs()):
            for tool, gating in gate.interrupt_on.items():
                decisions[tool].update(gating["allowed_decisions"])
        return {tool: sorted(allowed) for tool, allowed in decisions.items()}

    def output_of(self, state: Any) -> Any:
        if self.schema.is_whole:
            return state
        keys = internals.output_keys(self.graph)
        return {key: value for key, value in values_of(state).items() if key in keys}

    def saved_values(self, streamed: Any) -> dict[str, Any] | None:
        if self.schema.is_whole or not isinstance(streamed, dict):
            return None
        channels = self.graph.channels
        return {
            k: v for k, v in streamed.items() if not isinstance(channels.get(k), UntrackedValue)
        }

    def read_write(self, saved: Any) -> Any:
        return saved

    def _graphs(self) -> list[AnyPregel]:
        return [*internals.all_graphs(self.graph), *chain(*_subagents(self.graph).values())]

    def _shape(self, graphs: list[AnyPregel], code: str, per_run: bool) -> GraphShape:
        graph, schema = self.graph, self.schema
        agents = {None: graphs} | _subagents(graph)
        gates = {name: internals.approval_middleware(some) for name, some in agents.items()}
        structure = [
            [
                [list(g.nodes), sorted(internals.tools_of(g))]
                for some in agents.values()
                for g in some
            ],
            [[internals.mode_of(gate), gate.interrupt_on] for gate in chain(*gates.values())],
        ]
        conditional = (
            gating.get("when")
            for some in gates.values()
            for gate in some
            for gating in gate.interrupt_on.values()
        )
        is_agent = internals.is_agent(graph.config or {})
        return GraphShape(
            keys=schema.public_keys,
            tool_nodes=frozenset({"tools", *internals.tool_nodes(graph)}),
            has_model_node=internals.MODEL_NODE in graph.nodes,
            is_agent=is_agent and internals.MODEL_NODE in graph.nodes,
            subgraphs=shared_keys(graph),
            takes_messages=schema.takes_messages,
            takes_frontend_tools=(
                internals.has_hook(graphs, MIDDLEWARE_NAME, "before_model")
                or self.has_copilotkit_middleware
                or any(key in graph.channels for key in copilotkit.INPUT_KEYS)
                or schema.takes("tools", [_A_TOOL])
            ),
            # An agent's middleware can drop a key from its input, so its state is updated instead.
            input_keys=frozenset(() if is_agent else schema.public_keys.among(schema.input_keys)),
            gates={name: _asked_first(some) for name, some in gates.items()},
            gates_vary=per_run or any(conditional),
            fingerprint=hashlib.sha256((code + dump_json(structure)).encode()).hexdigest()[:12],
        )


def _subagents(graph: AnyPregel) -> dict[str | None, list[AnyPregel]]:
    subagents: dict[str | None, list[AnyPregel]] = {}
    for name, subagent in internals.subagents_of(graph).items():
        subagents |= _subagents(subagent) | {name: [subagent]}
    return subagents


def _asked_first(gates: list[Any]) -> frozenset[str]:
    """The tools that are always asked about, before their step. Other gates ask within it."""
    batched = (gate.interrupt_on for gate in gates if internals.mode_of(gate) == "batched")
    return frozenset(tool for some in batched for tool, how in some.items() if not how.get("when"))


@cache
def _note_replaced(name: str, what: str) -> None:
    log.info("%s: its in-memory %s is replaced by the one on JetStream", quote(name), what)


def _durable_saver(name: str, graph: AnyPregel) -> Saver | None:
    saver = graph.checkpointer
    if isinstance(saver, InMemorySaver):
        _note_replaced(name, "checkpointer")
        return None
    if not isinstance(saver, BaseCheckpointSaver):
        return None
    if type(saver).aget_tuple is BaseCheckpointSaver.aget_tuple:
        raise SetupError(
            f"The checkpointer of {quote(name)}, a {type(saver).__name__}, has no async methods."
            " Use its async form, such as AsyncPostgresSaver, or give the graph none."
        )
    return saver


def _serializer(
    about: About, graph: AnyPregel, *, has_own_saver: bool
) -> JsonPlusSerializer | None:
    """The serializer for checkpoints in NATS: the project's, or that of a replaced checkpointer."""
    own = getattr(graph.checkpointer, "serde", None)
    if isinstance(own, EncryptedSerializer) and not has_own_saver:
        raise cannot_encrypt(f"The in-memory checkpointer of {quote(about.name)} encrypts")
    if about.serde is None:
        # Another class of serializer might not read what a thread has stored already.
        return own if isinstance(own, JsonPlusSerializer) else None
    if has_own_saver:
        raise SetupError(
            f"`checkpointer.serde` cannot apply to the own checkpointer of {quote(about.name)}."
            " Give that a JsonPlusSerializer with those options, and remove the key."
        )
    options = about.serde.model_dump(exclude_unset=True)
    # In the file, `false` allows no module. The serializer wants None for that.
    closed = [name for name, value in options.items() if value is False and "modules" in name]
    options.update(dict.fromkeys(closed))
    return JsonPlusSerializer(**options)


def _store_for(name: str, graph: AnyPregel, ours: JetStreamStore | None) -> BaseStore | None:
    if isinstance(graph.store, ScopedStore):  # A factory has passed on its `runtime.store`.
        return graph.store.whole
    if not isinstance(graph.store, InMemoryStore):
        return graph.store or ours
    _note_replaced(name, "store")
    index = graph.store.index_config
    return ours.configured(index, ours.ttl_config) if ours and index else ours
