"""What a run asks for, as it is stored. There is one type for each kind of request.

An API translates its own requests into these, and a worker goes only by their type.

| Type           | Means                                                                         |
|----------------|-------------------------------------------------------------------------------|
| `Turn`         | What a chat client has that the thread lacks: messages, answers, state        |
| `GraphInput`   | An input that the graph gets as it is, so that its reducers apply             |
| `GraphCommand` | A LangGraph `Command`: an answer, an update, a jump, or several of those      |
| `StateUpdate`  | Values to write as if nodes had returned them. No node runs                   |
"""

from typing import Any, Literal

from runwire.agui.input import Answer, Context, Tool
from runwire.agui.messages import Message
from runwire.core.config import RunConfig
from runwire.core.stored import Stored

Nodes = Literal["*"] | list[str]

PROTOCOL_MODE = "protocol"
"""The stream mode whose frames are the events of LangGraph's command protocol."""


class RunOptions(Stored, frozen=True, kw_only=True):
    """How a run is carried out and reported, whatever it asks for."""

    assistant_id: str | None = None
    """None if the client named the agent itself, and no assistant."""
    interrupt_before: Nodes = []
    interrupt_after: Nodes = []
    """These two replace the graph's own breakpoints, unless they are empty."""
    stream_modes: list[str] = []
    """LangGraph's stream modes. A run that has any stores frames beside its events."""
    subgraphs: bool = False
    """The frames cover subgraphs too."""
    strategy: str = "enqueue"
    """The client's `multitask_strategy`, only to report it. `Accepted.supersedes` acts on it."""
    webhook: str | None = None


class _Request(Stored, frozen=True, kw_only=True, tag_field="kind"):
    messages: list[Message] = []
    """The new messages, which viewers are shown before the graph runs."""
    config: RunConfig | None = None


class SeenMessage(Stored, frozen=True, kw_only=True):
    """The newest message of the thread that a client holds."""

    id: str
    whole: bool
    """The client holds all of its text, and not just a part that had streamed."""


class Turn(_Request, frozen=True, kw_only=True, tag="turn"):
    """The part of a chat client's input that the thread did not have when the run was accepted."""

    seen: SeenMessage | None = None
    state: dict[str, Any] = {}
    resume: list[Answer] = []
    partial: bool = False
    """The answers may leave other interrupts open."""
    tools: list[Tool] | None = None
    """None means the same as in the previous run. So it does for `context`."""
    context: list[Context] | None = None
    props: Any = None
    input: dict[str, Any] = {}
    """The values that the graph takes as input, and that viewers are not shown."""
    invokes: bool = False
    """The graph runs even with no new message, because it does not work on messages."""
    retry: bool = False
    edit: bool = False
    """The last message is an edit, even if it had this content before."""


class _AtCheckpoint(_Request, frozen=True, kw_only=True):
    checkpoint: dict[str, Any] = {}
    """The checkpoint to start from. By default it is the thread's last."""


class GraphInput(_AtCheckpoint, frozen=True, kw_only=True, tag="input"):
    input: Any = None
    """None makes the graph go on from its checkpoint."""
    message_ids: list[str | None] = []
    """For each of the input's messages, its id in `messages`. None if it is not among those."""
    answered_calls: list[str] = []
    """The tool calls that the input brings results for."""


class GraphCommand(_AtCheckpoint, frozen=True, kw_only=True, tag="command"):
    resume: Any = None
    update: Any = None
    goto: Any = None

    def parts(self) -> dict[str, Any]:
        """The fields that the client has set."""
        parts = {"resume": self.resume, "update": self.update, "goto": self.goto}
        return {name: part for name, part in parts.items() if part is not None}


class NodeUpdate(Stored, frozen=True, kw_only=True):
    values: Any = None
    as_node: str | None = None


class StateUpdate(_AtCheckpoint, frozen=True, kw_only=True, tag="update"):
    supersteps: list[list[NodeUpdate]]


Request = Turn | GraphInput | GraphCommand | StateUpdate


def goes_on(request: Request) -> bool:
    """Whether a request continues the graph from its checkpoint, with no input of its own."""
    return isinstance(request, GraphCommand) or (
        isinstance(request, GraphInput) and request.input is None
    )
