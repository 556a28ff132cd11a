"""A plan: what a run's request means for its thread. There is one type for each thing to do."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from runwire.agui import events as ev
from runwire.agui.approvals import CheckedAnswers
from runwire.agui.messages import Interrupt
from runwire.core.records import CheckpointPosition, RetryPoint
from runwire.core.requests import GraphCommand, GraphInput, StateUpdate, goes_on
from runwire.core.run import Run


@dataclass(frozen=True)
class _Plan:
    opening: list[ev.Event]
    """The first events of the run."""
    position: CheckpointPosition
    """The checkpoint that the graph starts from, and what it lacks of the opening."""


@dataclass(frozen=True)
class Refuse(_Plan):
    """End the run with an error, and change nothing."""

    reason: str


@dataclass(frozen=True)
class Show(_Plan):
    """Store the opening, and run no graph."""

    still_open: list[Interrupt] = field(default_factory=list)
    """The interrupts that stay open, because the answers were refused."""


@dataclass(frozen=True)
class GraphPlan(_Plan):
    """The base of the plans that need the graph."""

    answers: CheckedAnswers | None = field(default=None, kw_only=True)
    """What people have decided about the interrupts that the graph goes on from."""

    @property
    def resumes(self) -> bool:
        """Whether the run answers interrupts, or retries a run that did."""
        return self.answers is not None

    @property
    def needs_checkpoint(self) -> bool:
        """Whether it continues a step, so that it cannot run if the checkpoint is lost."""
        return self.answers is not None

    def messages_name(self, run: Run) -> str:
        """The name of the invocation that gives the graph its messages.

        After answers it needs another name than theirs, or LangGraph would ignore its input.
        """
        return f"{run.key}:held" if self.resumes else run.id

    def retry_point(self, run: Run, missing: Sequence[str], *, from_head: bool) -> RetryPoint:
        """How a later run can go on with this one. `missing` is what the graph may still lack."""
        return RetryPoint(
            messages=[m for m in self.position.missing_messages if m in missing],
            delivered_by=self._deliverers(run),
            resumes=self.resumes,
            from_head=from_head,
        )

    def _deliverers(self, run: Run) -> list[str]:
        return [self.messages_name(run)]


@dataclass(frozen=True)
class StartTurn(GraphPlan):
    """Give the graph the messages and the state that it lacks."""


@dataclass(frozen=True)
class AnswerInterrupts(GraphPlan):
    """Give the graph the answers, and then any messages that were waiting for those."""

    command: GraphCommand | None = None
    """The command that brought the answers. Its `update` and `goto` go with them."""


@dataclass(frozen=True)
class Retry(GraphPlan):
    """Go on with the last run, which failed or was stopped."""

    point: RetryPoint

    @property
    def resumes(self) -> bool:
        return self.point.resumes

    def _deliverers(self, run: Run) -> list[str]:
        return [*self.point.delivered_by, self.messages_name(run)]


@dataclass(frozen=True)
class RunAsSent(GraphPlan):
    """Give the graph the request as it is."""

    request: GraphInput | GraphCommand
    forks: bool = False
    """It starts from the checkpoint that the request names, and not from the last one."""

    @property
    def needs_checkpoint(self) -> bool:
        return goes_on(self.request)

    def retry_point(self, run: Run, missing: Sequence[str], *, from_head: bool) -> RetryPoint:
        """A run with no input can fail before it writes, and its retry must not start anew."""
        point = super().retry_point(run, missing, from_head=from_head)
        return replace(point, resumes=point.resumes or goes_on(self.request))


@dataclass(frozen=True)
class UpdateState(GraphPlan):
    """Write values to a checkpoint, and run no node."""

    request: StateUpdate
    forks: bool = False


TurnPlan = StartTurn | AnswerInterrupts | Retry
Plan = Refuse | Show | TurnPlan | RunAsSent | UpdateState
