"""What each language gives to the code that serves a graph. `python/` and `node/` implement these.

Configs, snapshots, commands and the parts of a stream have the types of LangGraph for Python,
whichever language the graph is in.
"""

from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Awaitable,
    Callable,
    Collection,
    Sequence,
    Set,
)
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, runtime_checkable

from langchain_core.runnables import RunnableConfig
from langgraph.errors import InvalidUpdateError
from langgraph.store.base import BaseStore
from langgraph.types import StateSnapshot, StreamMode
from langgraph.types import StateUpdate as NodeWrite

from runwire.rpc.worker_queries import Describe
from runwire_worker.graphs.interface import GraphShape, Permissions, PublicKeys
from runwire_worker.graphs.langgraph.callbacks import Callbacks
from runwire_worker.graphs.langgraph.own_checkpointer import Saver
from runwire_worker.persistence.checkpoint_log import CheckpointLog

Json = dict[str, Any]
Supersteps = Sequence[Sequence[NodeWrite]]
NodePath = tuple[str, ...]
"""The names of nodes, each nested in the one before."""


class WrongValue(InvalidUpdateError, ValueError):
    """An engine's update has a value that does not fit its key."""


class StateSchema(Protocol):
    """The keys and types of a graph's state."""

    keys: frozenset[str]
    """All keys, the private ones too."""
    public_keys: PublicKeys
    input_keys: list[str]
    """The keys of the graph's input that a client may set, apart from `messages`."""
    takes_messages: bool
    is_whole: bool
    """The graph takes and returns one value, as an entrypoint does, and has no keys."""
    whole_input_type: Any
    """The type of that value."""

    def json_schema(self, key: str) -> Json:
        """The schema that an edge checks a client's value against."""

    def needs_state(self, values: Json) -> bool:
        """Whether `with_types` needs the graph's state for these values. Reading it is costly."""

    def with_types(self, values: Json, state: Json) -> Json:
        """Apply a client's JSON values as edits of a state. Raises `InvalidInput`."""

    def typed(self, key: str, value: Any) -> Any:
        """A copy of a JSON value in the type of its key. Raises `InvalidInput`."""

    def overwrite(self, key: str, value: Any) -> Any:
        """The write that sets a key to a value, whatever its reducer does."""

    def takes(self, key: str, value: Any) -> bool:
        """Whether the state has this key, with a type that this value fits."""


@dataclass(frozen=True)
class Breakpoints:
    """The nodes that a graph stops before, and those that it stops after."""

    before: Literal["*"] | Sequence[str] = ()
    after: Literal["*"] | Sequence[str] = ()

    def __bool__(self) -> bool:
        return bool(self.before or self.after)

    def replaced_by(self, other: "Breakpoints") -> "Breakpoints":
        """Each list of `other` that is not empty takes the place of this one's."""
        return Breakpoints(other.before or self.before, other.after or self.after)


class Engine(Protocol):
    """A graph with a checkpointer of its own, for one session or one query."""

    def stream(
        self,
        graph_input: Any,
        config: RunnableConfig,
        *,
        context: Any,
        modes: Sequence[StreamMode],
        interrupt_before: Literal["*"] | Sequence[str] | None,
        with_task_inputs: bool,
    ) -> AsyncGenerator[Any, None]:
        """Run the graph, and yield the parts of its stream and those of its subgraphs.

        Each checkpoint is stored before the next step begins. Without `with_task_inputs`, an engine
        may leave out of a task's input all but its tool call.
        """

    def drain(self) -> None:
        """Make `stream` raise `GraphDrained` once the tasks of the current step have finished."""

    def stop_before(self, node: str, *, wanted: bool) -> None:
        """Add a breakpoint to the root graph, or remove it. It holds for a running stream too."""

    async def state(self, config: RunnableConfig, *, subgraphs: bool = False) -> StateSnapshot: ...

    def history(
        self, config: RunnableConfig, *, metadata: Json, before: RunnableConfig | None, limit: int
    ) -> AsyncIterator[StateSnapshot]:
        """The newest states whose metadata has these items."""

    async def update(self, config: RunnableConfig, supersteps: Supersteps) -> RunnableConfig:
        """Write values as if nodes had returned them, and name the new checkpoint."""

    async def set_values(self, config: RunnableConfig, values: dict[str, Any]) -> None:
        """Write to any keys of the state, as no node, so that no edge is followed."""

    def breakpoints_at(self, path: Sequence[str]) -> Breakpoints | None:
        """The breakpoints of the subgraph in these nested nodes, or None if it cannot be seen."""


class CompiledGraph(Protocol):
    """One graph, as it was built."""

    shape: GraphShape
    schema: StateSchema
    context_schema: Any
    """The class of `runtime.context`, or None if the graph checks its context itself."""
    own_saver: Saver | None
    """The graph's own checkpointer, if it has a durable one."""
    store: BaseStore | None
    tools: list[str]
    metadata: Json
    """What its author has told Runwire with `with_config(metadata=...)`."""
    callbacks: type[Callbacks]
    """In Python they apply the guards too. Node asks for those itself."""
    model_node: str
    """The name of the node in which an agent of this language calls its model."""
    result_key: str
    """The key in which an agent of this language keeps its structured output."""
    returns_state: bool
    """The run's result is the public state, and not the structured output."""
    breakpoints: Breakpoints
    has_breakpoints: bool
    """The graph or one of its subgraphs has any."""
    has_copilotkit_middleware: bool
    merges_messages_by_id: bool
    shares_writer: bool
    """In this language, a subgraph's custom values are streamed also with no `subgraphs`."""

    def new_saver(self, checkpoints: CheckpointLog) -> Saver: ...

    def new_engine(
        self, saver: Saver, breakpoints: Breakpoints, store: BaseStore | None
    ) -> Engine: ...

    def refuse_early(self, permissions: Permissions) -> Set[tuple[str, str | None]]:
        """Prepare to refuse calls before any middleware, and give the tools and ids of those."""

    def nodes_at(self, path: NodePath) -> Collection[str] | None:
        """The nodes of the subgraph in a node, or of the root. None if they cannot be seen."""

    def channels_at(self, path: NodePath) -> Collection[str]:
        """The channels of a graph whose nodes can be seen."""

    def code_of(self, path: NodePath) -> str | None:
        """A digest that changes with a node's code. None if that cannot be seen."""

    def gated_tools(self) -> dict[str, list[str]] | None:
        """The decisions that each gated tool allows, in any graph. None if they cannot be seen."""

    def output_of(self, state: Any) -> Any:
        """The part of a state that the graph returns."""

    def saved_values(self, streamed: Any) -> Json | None:
        """What a checkpoint holds of the values that the stream gave. None if that is not known."""

    def read_write(self, saved: Any) -> Any:
        """A write or a channel's value, from the value that the saver gives for it."""

    async def describe(self, agent: str, query: Describe) -> Any:
        """The graph's schemas, drawing or subgraphs, in the JSON of the LangGraph API."""

    def sync_tools(self) -> list[str]:
        """The tools that run in a thread, also those of subgraphs and subagents."""

    def replaced(self) -> list[str]:
        """The classes of the graph's own checkpointer and store, if Runwire does not use them."""


@dataclass(frozen=True)
class FactoryCall:
    config: RunnableConfig
    access: str
    """What the graph is built for, such as "threads.create_run" or "threads.read"."""
    user: Any = None
    store: BaseStore | None = None
    context: Json = field(default_factory=dict)


@dataclass(frozen=True)
class BuiltGraph:
    compiled: CompiledGraph
    release: Callable[[float], Awaitable[None]]
    """Releases what the factory opened, and waits at most this many seconds for that."""


@runtime_checkable
class GraphFactory(Protocol):
    """A project's function that builds a graph for each run."""

    async def build(self, call: FactoryCall) -> BuiltGraph: ...
