"""What becomes of the runs of a graph process that died.

The rules:

1. The death counts against a run only with evidence: it was alone in the process, or it was the
   only one executing. All other runs are spared, so the death uses none of their attempts.
2. A run is normally given back to the queue, where any free process takes it at once.
3. The prime suspect is the run that began executing last. It is retried in a process of its own if
   it has been lost before, or if the process crashed or stalled with other runs in it.
4. Runs that have been lost twice before are retried apart as well, in two groups.

A harmful run that leaves no evidence is therefore in a group that halves with each death, until it
is alone and rule 1 applies. A run that does no harm stops dying once it is apart from that run.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from runwire_worker.supervisor.messages import Hold

_LOSSES_BEFORE_ISOLATION = 2


@dataclass(frozen=True)
class LostRun:
    hold: Hold
    executing_since: float | None


@dataclass
class Verdict:
    blamed: Hold | None = None
    given_back: list[Hold] = field(default_factory=list)
    isolated: list[list[Hold]] = field(default_factory=list)
    """Each group gets a new process."""


def judge(runs: Sequence[LostRun], *, crashed: bool) -> Verdict:
    """`crashed` is false for a kill from outside, such as an operator's or the kernel's."""
    executing = [run for run in runs if run.executing_since is not None]
    prime = max(executing, key=lambda run: run.executing_since or 0).hold if executing else None
    verdict = Verdict(runs[0].hold if len(runs) == 1 else prime if len(executing) == 1 else None)
    crowded, repeated = len(runs) > 1, []
    for hold in (run.hold for run in runs):
        if hold is verdict.blamed and hold.last_attempt:
            verdict.given_back.append(hold)  # Whoever takes it only ends it.
        elif hold is prime and (hold.losses or (crashed and crowded)):
            verdict.isolated.append([hold])
        elif hold.losses >= _LOSSES_BEFORE_ISOLATION:
            repeated.append(hold)
        else:
            verdict.given_back.append(hold)
    verdict.isolated += filter(None, [repeated[::2], repeated[1::2]])
    return verdict
