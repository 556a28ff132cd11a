"""A run, as the records of its thread's log describe it. `lifecycle.py` has its phases."""

from dataclasses import dataclass, field
from typing import Any, Literal

from runwire.agui import events as ev
from runwire.agui.messages import Interrupt, Message
from runwire.agui.reports import Waiting
from runwire.core.records import Accepted, CheckpointPosition, Claimed, Ended, ProviderWait, Rated
from runwire.core.requests import Request, RunOptions
from runwire.core.run_settings import RunSettings

RunStatus = Literal["queued", "running", "success", "interrupted", "cancelled", "error"]


@dataclass(frozen=True, slots=True)
class ThreadState:
    """What a thread holds between two runs, apart from its messages."""

    values: dict[str, Any] = field(default_factory=dict)
    """The AG-UI state."""
    interrupts: list[Interrupt] = field(default_factory=list)
    position: CheckpointPosition = field(default_factory=CheckpointPosition)
    last_message: str | None = None
    values_run: int | None = None
    """The number of the run that stored the graph's values at `position`, if any did."""
    version: str | None = None
    """The version of the agent that last wrote a checkpoint."""


@dataclass(slots=True, eq=False)
class Run:
    accepted: Accepted
    number: int
    """Its place among the runs of the thread, in the order accepted."""
    settings: RunSettings
    version: str | None = None
    """The version of the agent that ran it last."""
    earlier_version: str | None = None
    """The version that ran it before that one, if another did."""
    has_prompts: bool = False
    """One of its workers has recorded its prompts."""
    claim: Claimed | None = None
    first_epoch: int = 0
    epoch: int = 0
    """The sequence of its latest claim, or 0."""
    released: bool = False
    wait: ProviderWait | None = None
    """Set from a release for a busy provider, through the attempt that follows it."""
    asked: list[Interrupt] = field(default_factory=list)
    """The interrupts that were open when it was accepted. Its sender can have seen no others."""
    descendants: frozenset[str] = frozenset()
    """The threads that it has started, at any depth, if no other run has started it."""
    stops_children: bool = False
    counted_attempts: int = 0
    """How many workers have claimed it, except after a release or a loss that it was spared."""
    losses: int = 0
    """How many times it was claimed from an owner that had died."""
    endings: int = 0
    """How many times it was claimed only to be ended."""
    starts: list[float] = field(default_factory=list)
    """When each worker began on it."""
    end_by: float | None = None
    abort_at: float | None = None
    abort_reason: str | None = None
    discard: bool = False
    """A later run asked for a rollback, so this run must leave no trace in the thread."""
    ended: Ended | None = None
    feedback: Rated | None = None
    unlisted: bool = False
    """A client deleted it from the list of runs. What it did to the thread stays."""
    is_import: bool = False
    """It only stands for the history that its thread began with. No graph ran."""
    is_rewritten: bool = False
    """It came in a "rewritten" record. If its events are missing, nobody is to store them again."""
    before: ThreadState = field(default_factory=ThreadState)
    after: ThreadState = field(default_factory=ThreadState)
    replaced: list[Message] = field(default_factory=list)
    """The end of the history that its change overwrote."""

    @property
    def id(self) -> str:
        return self.accepted.run

    @property
    def key(self) -> str:
        return self.accepted.key

    @property
    def request(self) -> Request:
        return self.accepted.request

    @property
    def options(self) -> RunOptions:
        return self.accepted.options

    @property
    def user(self) -> str | None:
        """The user who sent the run, if the edge authenticated one."""
        return self.accepted.identity.sub if self.accepted.identity else None

    @property
    def trace_id(self) -> str:
        return self.accepted.trace["traceparent"].split("-")[1]

    @property
    def waiting(self) -> Waiting | None:
        """Set while no worker has it, because its provider is busy."""
        return self.wait.shown if self.wait and self.released and not self.ended else None

    @property
    def terminal(self) -> ev.Terminal | None:
        last = self.ended.closing[-1] if self.ended else None
        return last if isinstance(last, ev.Terminal) else None

    @property
    def event_count(self) -> int | None:
        """How many events the run has in all, once it has ended."""
        return self.ended.stored + len(self.ended.closing) if self.ended else None

    @property
    def status(self) -> RunStatus:
        if terminal := self.terminal:
            return status_of(terminal)
        return "running" if self.claim else "queued"


def status_of(terminal: ev.Terminal) -> RunStatus:
    match terminal:
        case ev.RunFinished(outcome=ev.Success()):
            return "success"
        case ev.RunFinished(outcome=ev.Interrupted()):
            return "interrupted"
        case ev.RunFinished():
            return "cancelled"
    return "error"
