"""The ways in which an attempt ends, as values. `run_writer.py` stores them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from runwire.agui import events as ev
from runwire.agui import reports
from runwire.core.failure import Failure
from runwire.core.records import CheckpointPosition, ProviderWait
from runwire.core.values import GraphValues
from runwire_worker.graphs.interface import StepGone
from runwire_worker.translation.transcript import Transcript


@dataclass(frozen=True)
class Outcome:
    """A run's terminal event, and the exception behind it if the agent's code raised one."""

    terminal: ev.Terminal
    exception: str | None = None
    exception_text: str | None = None
    failure: Failure | None = None

    @property
    def lacks_step(self) -> bool:
        """Whether this version could not go on from where the thread stands."""
        return isinstance(self.terminal, ev.RunError) and self.terminal.code == StepGone.code


@dataclass(frozen=True)
class Unstarted:
    """The run has shown nothing, or its events are lost. The thread stays as it was."""

    outcome: Outcome


@dataclass(frozen=True)
class EndedBefore:
    """An earlier owner stored all these events, and NATS has lost its "ended" record."""

    events: list[ev.Event]


@dataclass(frozen=True)
class Unchanged:
    """The run has stored events, and still leaves the thread as it was."""

    outcome: Outcome
    transcript: Transcript


@dataclass(frozen=True)
class Changed:
    """The thread gets what the run has shown."""

    outcome: Outcome
    transcript: Transcript
    position: CheckpointPosition | None
    """None if the run's checkpoints cannot be trusted, and are set aside."""
    model_calls: Sequence[reports.ModelCall] = ()
    raised_calls: Collection[str] = ()
    """The ids of the tool calls that raised an exception."""
    values: GraphValues | None = None
    """The graph's values at `position`, if the run is to store them."""


@dataclass(frozen=True)
class HandOver:
    """The run goes on with another worker."""

    unstored: Sequence[ev.Event] = ()
    wait: ProviderWait | None = None


Ending = Unstarted | EndedBefore | Unchanged | Changed | HandOver


class GraphEnd(Enum):
    DONE = auto()
    """It finished, or reached an interrupt."""
    DISMISSED = auto()
    DRAINED = auto()
    FAILED = auto()
    """It raised an exception, or was cancelled."""
    STILL_RUNNING = auto()
    """It did not react to being cancelled."""


class Conclusion(Enum):
    FINISH = auto()
    """End the run with the graph's own outcome."""
    STOP = auto()
    """End it as aborted or timed out, and keep the work that finished."""
    ABANDON = auto()
    """End it likewise, but ignore its checkpoints, since the graph may still be writing."""
    DISMISS = auto()
    """End it as cancelled."""
    FAIL = auto()
    HAND_OVER = auto()
    """Release it, for another worker to continue."""


def conclude(end: GraphEnd, *, must_stop: bool, giving_up: bool) -> Conclusion:
    """`must_stop` means an abort or a timeout, and `giving_up` that the worker is about to exit."""
    if end is GraphEnd.DONE:
        return Conclusion.FINISH
    if end is GraphEnd.STILL_RUNNING:
        return Conclusion.ABANDON if must_stop else Conclusion.HAND_OVER
    if must_stop:
        return Conclusion.STOP
    if giving_up or end is GraphEnd.DRAINED:
        return Conclusion.HAND_OVER
    return Conclusion.DISMISS if end is GraphEnd.DISMISSED else Conclusion.FAIL
