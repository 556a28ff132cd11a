"""The phases of a run, and what a worker or an edge does next.

| Phase    | Entered by                 | A worker                        | An edge             |
|----------|----------------------------|---------------------------------|---------------------|
| QUEUED   | "accepted"                 | claims it                       | ends it if overdue  |
| RUNNING  | "claimed", with a lease    | claims it if its owner is dead  | ends it if overdue  |
| RELEASED | "released"                 | claims it, after any wait       | ends it if overdue  |
| ENDING   | "claimed", with no lease   | waits, then treats it as dead   | waits, then ends it |
| ENDED    | "ended"                    | stores its closing events       | waits, then does so |
| CLOSED   | its terminal event, stored |                                 |                     |

A worker acts only on a thread's oldest open run, and ends it instead of claiming it if it must not
go on. A run is overdue once it must not go on and its owner has had time to end it.

`next_step` is the whole decision. Its callers carry out the step and ask again. Every step that
writes is a compare-and-swap, so a decision that was made on a stale thread has no effect.
"""

from collections.abc import Container
from dataclasses import dataclass
from enum import Enum, auto

from runwire.agui import events as ev
from runwire.core.ending import cancelled
from runwire.core.records import Claimed
from runwire.core.run import Run
from runwire.core.thread import Thread

OWNER_GRACE = 1.0
"""Seconds that an edge leaves a run's owner to end it, or to store its closing events."""
_ENDING_GRACE, _MOST_DOUBLINGS = 3.0, 6


def ending_grace(run: Run) -> float:
    """Seconds for a process that has claimed a run only in order to end it.

    That takes longer the more the run has stored. So each such process gets twice as long as the
    one before it, or they could take the run from each other for ever.
    """
    return _ENDING_GRACE * (1 << min(max(0, run.endings - 1), _MOST_DOUBLINGS))


class RunPhase(Enum):
    QUEUED = auto()
    RUNNING = auto()
    RELEASED = auto()
    ENDING = auto()
    ENDED = auto()
    CLOSED = auto()


def phase_of(thread: Thread, run: Run) -> RunPhase:
    if run.ended:
        return RunPhase.ENDED if run in thread.unclosed else RunPhase.CLOSED
    if run.claim is None:
        return RunPhase.QUEUED
    if run.released:
        return RunPhase.RELEASED
    return RunPhase.ENDING if run.claim.lease is None else RunPhase.RUNNING


@dataclass(frozen=True, slots=True)
class Probe:
    """Whether the owner that claimed `run` at `epoch` still holds it."""

    run: Run
    epoch: int
    holds_run: bool
    spared: bool = False
    """The owner's process died, and that does not count against this run."""


@dataclass(frozen=True, slots=True)
class AsWorker:
    """A worker that holds a delivery for the thread."""

    delivery: int
    """The delivery's stream sequence."""
    max_attempts: int
    stopping: bool = False
    probe: Probe | None = None
    """The result of the step before, if that was `ProbeOwner`."""
    users_at_share: Container[str] = ()
    """The users who may start no further run on this worker."""
    children_only: bool = False
    """Its only free slots are those that waiting parents have lent."""


@dataclass(frozen=True, slots=True)
class AsEdge:
    """An edge that watches the thread."""


@dataclass(frozen=True, slots=True)
class CloseRun:
    """Store the closing events of an ended run."""

    run: Run


@dataclass(frozen=True, slots=True)
class ForceEnd:
    """End a run without its graph."""

    run: Run
    terminal: ev.Terminal


@dataclass(frozen=True, slots=True)
class ProbeOwner:
    """Find out whether a run's owner still holds it."""

    run: Run


@dataclass(frozen=True, slots=True)
class Claim:
    """Become a run's owner, and run its graph."""

    run: Run
    spared: bool = False


@dataclass(frozen=True, slots=True)
class Postpone:
    """The run waits for a provider, so the delivery must come again at this time."""

    until: float


class Leave(Enum):
    """Nothing is left to do. A worker is also told what to do with its delivery."""

    IDLE = auto()
    ACKNOWLEDGE = auto()
    KEEP_DELIVERY = auto()
    """It must come again: it is the lease of a live owner, or the run needs another worker."""
    GIVE_BACK = auto()
    DEFER = auto()
    """The run must wait for a slot that it may use, so the delivery comes again later."""


Step = CloseRun | ForceEnd | ProbeOwner | Claim | Postpone | Leave


def next_step(thread: Thread, now: float, actor: AsWorker | AsEdge) -> Step:
    if isinstance(actor, AsWorker):
        return _worker_step(thread, now, actor)
    return _edge_step(thread, now)


def reason_to_end(thread: Thread, run: Run, now: float) -> ev.Terminal | None:
    """Return the terminal event for a run that was aborted or is past a time limit."""
    if run.abort_at:
        return cancelled(thread, run)
    if run.end_by is not None and now >= run.end_by:
        return ev.RunError(code="run_timeout", message="The run took longer than its time limit.")
    if run.claim is None and now >= run.accepted.start_by:
        message = "No worker started the run within its time limit. Send it again."
        return ev.RunError(code="queue_timeout", message=message)
    return None


def _worker_step(thread: Thread, now: float, worker: AsWorker) -> Step:
    if thread.unclosed:
        return CloseRun(thread.unclosed[0])
    if not thread.pending or worker.delivery in thread.spent_leases:
        return Leave.ACKNOWLEDGE
    run, probe = thread.pending[0], worker.probe
    phase, spared = phase_of(thread, run), False
    if phase in (RunPhase.RUNNING, RunPhase.ENDING):
        if probe is None or probe.run is not run or probe.epoch != run.epoch:
            return ProbeOwner(run)
        if probe.holds_run:
            is_lease = run.claim is not None and run.claim.lease == worker.delivery
            return Leave.KEEP_DELIVERY if is_lease else Leave.ACKNOWLEDGE
        spared = probe.spared
    if terminal := reason_to_end(thread, run, now):
        return ForceEnd(run, terminal)
    if not (spared or run.released) and run.counted_attempts >= worker.max_attempts:
        message = (
            f"The run was lost with its worker {run.counted_attempts} times, so it was given up."
        )
        return ForceEnd(run, ev.RunError(code="too_many_attempts", message=message))
    if phase is RunPhase.RELEASED and run.wait and now < run.wait.until:
        return Postpone(min(run.wait.until, run.end_by or run.wait.until))
    at_share = (
        phase is RunPhase.QUEUED and run.user is not None and run.user in worker.users_at_share
    )
    if (at_share or worker.children_only) and not run.accepted.is_child:
        return Leave.DEFER
    return Leave.GIVE_BACK if worker.stopping else Claim(run, spared)


def _edge_step(thread: Thread, now: float) -> Step:
    for run in thread.pending:
        terminal = reason_to_end(thread, run, now)
        if terminal and now >= _grace_ends(thread, run):
            return ForceEnd(run, terminal)
    for run in thread.unclosed:
        if run.ended and now > run.ended.at + OWNER_GRACE:
            return CloseRun(run)
    return Leave.IDLE


def _grace_ends(thread: Thread, run: Run) -> float:
    """When an edge stops waiting for the owner of a run that must end."""
    match phase_of(thread, run), run.claim:
        case RunPhase.RUNNING, _:
            return (run.abort_at or run.end_by or 0) + OWNER_GRACE
        case RunPhase.ENDING, Claimed(at=claimed_at):
            return claimed_at + ending_grace(run)
    return 0
