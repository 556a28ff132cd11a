"""Turns an agent's exception into what its log and its clients are told."""

import logging

from runwire.agui import events as ev
from runwire.project.importing import users_traceback
from runwire_worker.graphs.interface import InvalidInput, StepLimitReached
from runwire_worker.graphs.json_values import clean

log = logging.getLogger("runwire.worker")

_LONGEST_ERROR = 4000


def error_event(error: BaseException, *, show_errors: bool) -> ev.RunError:
    """The error's text can hold a key or a password, so by default only the log has it."""
    if isinstance(error, InvalidInput):
        return ev.RunError(code="invalid_input", message=f"{str(error)[:500]}.")
    if isinstance(error, StepLimitReached):
        return ev.RunError(code="recursion_limit", message="The agent took too many steps.")
    name = type(error).__name__
    if show_errors:
        return ev.RunError(code="agent_error", message=clean(f"{name}: {error}"[:_LONGEST_ERROR]))
    message = f"The agent failed with {name}. The worker's log has the details."
    return ev.RunError(code="agent_error", message=message)


def exception_name(error: BaseException) -> str:
    """The class that the run's record names."""
    cause = error.__cause__ if isinstance(error, StepLimitReached) else None
    return type(cause or error).__name__


def log_failure(run_name: str, error: BaseException) -> None:
    """The frames of Runwire and LangGraph above the user's own show only at the debug level."""
    frames = error.__traceback__ if log.isEnabledFor(logging.DEBUG) else users_traceback(error)
    log.error("%s failed", run_name, exc_info=(type(error), error, frames))
