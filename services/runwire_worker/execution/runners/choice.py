"""Chooses the runner for a plan."""

from runwire.core.planning.plans import GraphPlan, RunAsSent, TurnPlan, UpdateState
from runwire_worker.execution.runners.as_sent import AsSentRunner, UpdateRunner
from runwire_worker.execution.runners.runner import Runner, RunnerInputs
from runwire_worker.execution.runners.turn_runner import TurnRunner


def runner_for(plan: TurnPlan | RunAsSent | UpdateState, inputs: RunnerInputs) -> Runner[GraphPlan]:
    match plan:
        case RunAsSent():
            return AsSentRunner(plan, inputs)
        case UpdateState():
            return UpdateRunner(plan, inputs)
    return TurnRunner(plan, inputs)
