"""How a worker reaches a graph. No LangGraph type crosses this interface.

Leases, fencing and translation are written against it, so they do not depend on where a graph runs
or on its language. `graphs/python` is the implementation for LangGraph in Python. A graph in
another process needs an adapter, which makes the parts and saves to the `CheckpointLog`.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from runwire.agui.messages import Message
from runwire.core.records import CheckpointPosition
from runwire.core.thread import Run, Thread
from runwire.storage.agent_registry import AgentInfo
from runwire_worker.graphs.parts import GraphHistory, ModelCall, Namespace, Part, SavedWrite
from runwire_worker.persistence.checkpoint_log import CheckpointLog

SUBAGENT_TOOL = "task"
"""The tool with which a Deep Agent starts a subagent."""


class Drained(Exception):
    """The graph stopped between two steps, as `drain` asked. It can be continued."""


class StepLimitReached(Exception):
    """The graph took more steps than its recursion limit allows."""


class PromptRejected(Exception):
    """A model call failed in a way that its prompt can cause. `__cause__` is the error."""


class InvalidInput(Exception):
    """A client's value does not fit the graph. The text names it, and is safe to show."""


@dataclass(frozen=True)
class PublicKeys:
    """The state keys of a graph that viewers see, apart from `messages`."""

    own: tuple[str, ...]
    subagents: "dict[str, PublicKeys]"


@dataclass(frozen=True)
class GraphShape:
    """What translation needs to know of a graph."""

    keys: PublicKeys
    tool_nodes: frozenset[str]
    has_model_node: bool
    subgraphs: Mapping[tuple[str, ...], frozenset[str]]
    """For each subgraph that is a node, by its path, the keys that it shares with the root."""
    returns_state: bool
    """The graph's public state is its output, as when it declares an output schema."""

    def shared_keys(self, ns: Namespace) -> frozenset[str]:
        path = tuple(segment.partition(":")[0] for segment in ns)
        return self.subgraphs.get(path, frozenset())


@dataclass(frozen=True)
class Start:
    """Begin a turn with the messages of `history` that have these ids."""

    history: Sequence[Message]
    ids: Sequence[str]


@dataclass(frozen=True)
class Resume:
    """Answer interrupts, by their LangGraph ids, and set some state keys."""

    answers: dict[str, Any]
    update: dict[str, Any]


@dataclass(frozen=True)
class Omit:
    """Leave parts of some messages out of the history, and run the step that failed again."""

    attachments: frozenset[str] = frozenset()
    """The ids of the messages whose attachments are replaced by a note."""
    contents: frozenset[str] = frozenset()
    """Those whose whole content is."""
    messages: frozenset[str] = frozenset()
    """Those that are removed."""


GraphInput = Start | Resume | Omit | None
"""None continues from the last checkpoint."""


@dataclass(frozen=True)
class GraphState:
    values: dict[str, Any]
    history: GraphHistory
    invocation: str | None
    """The name of the invocation that wrote the last checkpoint."""
    before_model: bool
    """The graph's next step is its `model` node."""


@dataclass(frozen=True)
class ModelReply:
    """What a span records of a model's reply."""

    model: str | None
    finish_reason: str | None
    content: str | None


class CallObserver(Protocol):
    """Told of model and tool calls as they happen. `key` identifies a call.

    Prompts, replies, arguments and results are JSON text, and are given only if `wants_content`.
    """

    wants_content: bool

    def model_started(self, key: Hashable, call: ModelCall, prompt: str | None) -> None: ...

    def model_ended(self, key: Hashable, call: ModelCall, reply: ModelReply | None) -> None: ...

    def tool_started(
        self, key: Hashable, name: str, call: str | None, arguments: dict[str, Any]
    ) -> None: ...

    def tool_ended(
        self, key: Hashable, outcome: str, error: str | None = None, result: str | None = None
    ) -> None: ...


class GraphSession(Protocol):
    """A graph at work on one thread, for one attempt at a run."""

    async def invoke(
        self,
        given: GraphInput,
        name: str,
        receive: Callable[[Part], None],
        observer: CallObserver | None,
        *,
        pause_before_model: bool = False,
    ) -> None:
        """Run until the graph finishes or is interrupted. Cancel the task to cancel the graph.

        If the last checkpoint was written under `name`, a `Start` is ignored and the graph
        continues. So the same call both starts an invocation and takes it over. `receive` is
        called on the event loop.
        """

    def drain(self) -> None:
        """Make `invoke` raise `Drained` once the tasks of the current step have finished."""

    async def read_state(self) -> GraphState: ...

    def check_state(self, values: dict[str, Any]) -> None:
        """Raise `InvalidInput` unless each value can have the type of its key."""

    async def update_state(self, values: dict[str, Any]) -> None:
        """Replace the values of some public keys. This drops any open interrupt."""

    async def seal(self) -> None:
        """Keep the results of the tasks that finished, and drop the tasks that did not."""

    async def position(self) -> CheckpointPosition:
        """The last checkpoint, once it is stored."""

    async def rewind(self, position: CheckpointPosition) -> None:
        """Make an earlier checkpoint the last one."""

    async def writes_since(self, position: CheckpointPosition) -> list[SavedWrite]:
        """The saved writes to `messages` since a checkpoint, oldest first."""


class Graph(Protocol):
    """The graph of one agent."""

    @property
    def name(self) -> str: ...

    @property
    def shape(self) -> GraphShape: ...

    @property
    def takes_frontend_tools(self) -> bool: ...

    def describe(self) -> AgentInfo: ...

    def open(self, thread: Thread, run: Run, checkpoints: CheckpointLog) -> GraphSession: ...

    async def has_foreign_thread(self, thread: Thread) -> bool:
        """Whether the graph's own checkpointer has a conversation with this id, unknown to us."""

    async def purge_deleted(self, thread: Thread) -> None:
        """Remove from the graph's own checkpointer the deleted thread that had this id."""
