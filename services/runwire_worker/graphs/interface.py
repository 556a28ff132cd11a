"""How a worker reaches a graph. No LangGraph type crosses this interface.

Leases, fencing and translation are written against it, so they do not depend on where a graph runs
or on its language. `graphs/langgraph` implements it for both languages.
"""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any, Protocol

from runwire.agui.messages import Message
from runwire.core.records import CheckpointPosition
from runwire.core.requests import GraphCommand, GraphInput, StateUpdate
from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.core.values import GraphValues
from runwire.rpc.worker_queries import WorkerQuery
from runwire.storage.catalog.agents import AgentInfo
from runwire_worker.graphs.guards import RunGuards
from runwire_worker.graphs.parts import GraphHistory, ModelCall, Namespace, Part, SavedWrite
from runwire_worker.persistence.checkpoint_log import CheckpointLog

SUBAGENT_TOOL = "task"
"""The tool with which a Deep Agent starts a subagent."""


class Drained(Exception):
    """The graph stopped between two steps, as `drain` asked. It can be continued."""


class StepLimitReached(Exception):
    """The graph took more steps than its recursion limit allows."""


class PromptRejected(Exception):
    """A model call that was given attachments failed in a way that they can cause.

    `__cause__` is the error.
    """

    def __init__(self, *, by_provider: bool) -> None:
        self.by_provider = by_provider
        """The provider refused the request. Otherwise the model's integration raised the error."""


class RunRefused(Exception):
    """Runwire itself does not let the run go on. The text says why, and is safe to show."""

    code: str
    """The code of the `RUN_ERROR`."""


class InvalidInput(RunRefused):
    """A client's value does not fit the graph."""

    code = "invalid_input"


class StepGone(InvalidInput):
    """The thread stands at a node that this version of the graph does not have."""

    code = "step_gone"


class UpdateRefused(InvalidInput):
    """The graph refused a state update, so the thread stays as it was."""


class ValueRefused(UpdateRefused):
    """A value of the update has a type that its key does not take."""

    code = "invalid_value"


@dataclass(frozen=True)
class PublicKeys:
    """The state keys of a graph that viewers see, apart from `messages`."""

    own: tuple[str, ...] | None
    """None if the graph returns a value with no declared keys, so that all are public."""
    subagents: "dict[str, PublicKeys]"

    def among(self, keys: Collection[str]) -> list[str]:
        if self.own is None:
            return [key for key in keys if key != "messages" and not key.startswith("_")]
        return [key for key in self.own if key in keys]


@dataclass(frozen=True)
class GraphShape:
    """What translation needs to know of a graph."""

    keys: PublicKeys
    tool_nodes: frozenset[str]
    has_model_node: bool
    is_agent: bool
    """It comes from `create_agent`, so it can be stopped before its model and given a message."""
    subgraphs: Mapping[tuple[str, ...], frozenset[str]]
    """For each subgraph that is a node, by its path, the keys that it shares with the root."""
    takes_messages: bool
    takes_frontend_tools: bool
    input_keys: frozenset[str]
    """The public keys that a turn's input can set."""
    gates: Mapping[str | None, frozenset[str]]
    """The tools that are asked about before their step, for the agent and for each subagent."""
    gates_vary: bool
    """Whether a call is gated can differ from one run to the next."""
    fingerprint: str
    """It changes with the graph's code, nodes, tools and gates."""

    def shared_keys(self, ns: Namespace) -> frozenset[str]:
        path = tuple(segment.partition(":")[0] for segment in ns)
        return self.subgraphs.get(path, frozenset())


@dataclass(frozen=True)
class Start:
    """Begin a turn with the messages of `history` that have these ids."""

    history: Sequence[Message]
    ids: Sequence[str]
    state: dict[str, Any]
    """New values for some of `GraphShape.input_keys`."""


@dataclass(frozen=True)
class Resume:
    """Answer interrupts, by their LangGraph ids, and set some state keys. Either may be empty."""

    answers: dict[str, Any]
    update: dict[str, Any]
    command: GraphCommand | None = None
    """The command that brought the answers. Its own `update` and `goto` go with them."""


@dataclass(frozen=True)
class AsSent:
    """Give the graph a request as its client sent it.

    The messages of `history` that have these ids go before the request's own.
    """

    request: GraphInput | GraphCommand
    history: Sequence[Message]
    ids: Sequence[str]
    state: dict[str, Any]
    """As in `Start`."""
    forks: bool
    """It starts from the checkpoint that the request names."""


SessionInput = Start | Resume | AsSent


@dataclass(frozen=True)
class CallRule:
    """Whether a call that was made before this run may run in it."""

    call_id: str | None
    """The model's id of the call, if it is known."""
    tool: str
    args: dict[str, Any]
    refusal: str | None
    """The result that the call gets in place of running. None if it may run."""
    approval: str | None = None
    """The name of the approval that lets it run, once."""
    by_approver: bool = False


@dataclass(frozen=True)
class Permissions:
    calls: Sequence[CallRule] = ()
    breakpoints: Collection[str] = ()
    """The ids of the breakpoints that the graph may go on from."""
    deployed: bool = False
    """The agent's code has changed since the calls were decided."""


@dataclass(frozen=True)
class GraphState:
    values: dict[str, Any]
    history: GraphHistory
    invocation: str | None
    """The name of the invocation that wrote the last checkpoint."""
    before_model: bool
    """The graph's next step is its `model` node."""


@dataclass(frozen=True)
class StepChanges:
    """How a graph differs from the one that stopped, in the step that it is to go on with."""

    gone_nodes: Sequence[str] = ()
    """The nodes of that step which this graph does not have."""
    has_no_step: bool = False
    """It finds no task there."""
    asking_code: Mapping[str, str] | None = None
    """As in `CheckpointPosition`, but for this graph. None if the code was not compared."""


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


class FrameSink(Protocol):
    """Takes the frames of a run that has stream modes. Call it on the event loop."""

    def add(self, event: str, data: bytes, *, urgent: bool = False) -> None: ...

    def replace(self, key: str, event: str, data: Callable[[], bytes]) -> None:
        """Add a frame that makes the unwritten one with the same key needless."""


class PromptSink(Protocol):
    def add(self, prompt: bytes, lane: str) -> None:
        """Take what a model call is sent, as JSON. The calls of one conversation share a `lane`."""


class GraphSession(Protocol):
    """A graph at work on one thread, for one attempt at a run."""

    @property
    def shape(self) -> GraphShape: ...

    def restrict(self, permissions: Permissions) -> None:
        """Hold the invocations to these permissions. Call it before the first."""

    def steer(self, *, wanted: bool) -> None:
        """Have an agent's invocations end before its own next model call, or take that back."""

    def stream_to(self, frames: FrameSink, *, show_errors: bool, takes_over: bool) -> None:
        """Have the invocations that follow give the stream modes that the run asks for.

        With `takes_over`, clients are first told that what was in progress begins again.
        """

    def record_prompts(self, prompts: PromptSink) -> None:
        """Report the model calls of the invocations that follow, on the event loop."""

    def path_of_failure(self, error: BaseException) -> list[str]:
        """The node that raised an error of the last invocation, after those it is nested in."""

    async def step_changes(self) -> StepChanges:
        """Compare the step that is next at the last checkpoint with this graph."""

    async def asking_code(self) -> dict[str, str]:
        """For each interrupt of the last checkpoint, a digest of the code of the node that asked.

        It is by LangGraph's id. A node whose code cannot be seen is left out.
        """

    def end_stream(self) -> None:
        """Say that the last invocation's interrupts stand."""

    async def message_ids_at(self, checkpoint: dict[str, Any]) -> Sequence[str]:
        """The ids of a checkpoint's messages. Raises `InvalidInput` if it does not exist."""

    def result(self, state: dict[str, Any]) -> Any:
        """The output of the invocation that has finished with this public state, as JSON."""

    async def close(self, timeout: float) -> None:
        """Release what a factory opened, and wait at most `timeout` seconds for that.

        The release goes on after the timeout. A second call waits for it again.
        """

    async def has_foreign_thread(self) -> bool:
        """Whether the graph's own checkpointer has a conversation with this id, unknown to us."""

    async def invoke(
        self,
        session_input: SessionInput,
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

    async def values(self, *, finished: bool) -> GraphValues:
        """The whole state at the last checkpoint. `finished` says that no task is left there."""

    async def check_state(self, values: dict[str, Any]) -> None:
        """Raise `InvalidInput` unless these values and the run's input fit their keys' types."""

    def leave_out_attachments(self, ids: Set[str]) -> None:
        """From now on, the graph gets a note in place of each attachment of these messages."""

    async def write_notes(self) -> None:
        """Put those notes into the messages that the graph has. This drops any unfinished task.

        An invocation that goes on with such a task does that by itself.
        """

    async def insert_results(self, history: Sequence[Message], ids: Sequence[str]) -> None:
        """Put the tool results of `history` that have these ids right behind their calls."""

    async def update_state(self, values: dict[str, Any]) -> None:
        """Replace the values of some public keys. This drops any open interrupt."""

    async def apply_update(
        self, update: StateUpdate, name: str, receive: Callable[[Part], None], *, forks: bool
    ) -> dict[str, Any] | None:
        """Write an update under an invocation's `name`, unless the last checkpoint has that name.

        `receive` gets the state before and after it, as in a step. The result names the new
        checkpoint. Raises `UpdateRefused`.
        """

    async def repeat_after_model(self) -> None:
        """Make the steps that follow an agent's `model` node the next ones."""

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
    def version(self) -> str: ...

    async def describe(self) -> AgentInfo: ...

    async def open(
        self, thread: Thread, run: Run, checkpoints: CheckpointLog, guards: RunGuards
    ) -> GraphSession:
        """Raises `InvalidInput` for a context that does not fit, and what a factory raises."""

    async def purge_deleted(self, thread: Thread) -> None:
        """Remove from the graph's own checkpointer the deleted thread that had this id."""

    async def answer(
        self, query: WorkerQuery, checkpoints: CheckpointLog | None, *, show_errors: bool
    ) -> bytes:
        """Answer in the JSON of the LangGraph API, or raise `Refusal`. It changes no thread."""
