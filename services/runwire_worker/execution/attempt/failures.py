"""Turns an agent's exception into what its log and its clients are told."""

import logging

from runwire.agui import events as ev
from runwire.project.importing import users_traceback
from runwire_worker.execution.attempt.ending import Outcome
from runwire_worker.graphs.interface import InvalidInput, StepLimitReached
from runwire_worker.graphs.json_values import clean

log = logging.getLogger("runwire.worker")

_LONGEST_ERROR = 4000


def failure_of(error: BaseException, *, show_errors: bool) -> Outcome:
    """The error's text can hold a key or a password, so by default only the log has it."""
    if isinstance(error, InvalidInput):
        return Outcome(ev.RunError(code="invalid_input", message=f"{str(error)[:500]}."))
    if isinstance(error, StepLimitReached):
        too_long = ev.RunError(code="recursion_limit", message="The agent took too many steps.")
        return Outcome(too_long, type(error.__cause__ or error).__name__)
    name = type(error).__name__
    if show_errors:
        text = clean(str(error)[:_LONGEST_ERROR])
        return Outcome(ev.RunError(code="agent_error", message=f"{name}: {text}"), name, text)
    message = f"The agent failed with {name}. The worker's log has the details."
    return Outcome(ev.RunError(code="agent_error", message=message), name)


def log_failure(run_name: str, error: BaseException) -> None:
    """The frames of Runwire and LangGraph above the user's own show only at the debug level."""
    frames = error.__traceback__ if log.isEnabledFor(logging.DEBUG) else users_traceback(error)
    log.error("%s failed", run_name, exc_info=(type(error), error, frames))
