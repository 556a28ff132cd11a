"""Which of a thread's runs the LangGraph API shows."""

from runwire.core.records import Scheduled
from runwire.core.requests import StateUpdate
from runwire.core.run import Run
from runwire.core.run_settings import RunSettings, settings_for
from runwire.errors import Refusal, quote
from runwire_edge.threads.thread_access import ThreadAccess


def is_listed(run: Run) -> bool:
    """Whether the LangGraph API shows a run. State updates and copies are no runs there."""
    is_made_up = run.number == 0 and run.claim is None and run.ended and run.ended.change
    is_gone = run.unlisted or (run.discard and run.ended)
    return not (is_made_up or is_gone or isinstance(run.request, StateUpdate))


def listed_run(access: ThreadAccess, run_id: str) -> Run:
    """A run for later is given as one that is queued."""
    if scheduled := access.existing_thread().scheduled.get(run_id):
        return as_queued(scheduled)
    if is_listed(run := access.run(run_id)):
        return run
    raise Refusal(404, "unknown_run", f"The thread has no run {quote(run_id)}.")


def as_queued(scheduled: Scheduled) -> Run:
    return Run(scheduled.accepted, -1, settings_for(scheduled.accepted.request, RunSettings()))
