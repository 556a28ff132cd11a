"""Turns an agent's exception into what its log and its clients are told."""

import logging

from runwire.agui import events as ev
from runwire.core.ending import store_full
from runwire.nats.connection import StoreFull
from runwire.project.importing import users_traceback
from runwire_worker.execution.attempt.ending import Outcome
from runwire_worker.graphs.interface import InvalidInput, StepLimitReached, ValueRefused
from runwire_worker.graphs.json_values import clean

log = logging.getLogger("runwire.worker")

_LONGEST_ERROR = 4000


def failure_of(error: BaseException, *, show_errors: bool) -> Outcome:
    """The error's text can hold a key or a password, so by default only the log has it."""
    if isinstance(error, InvalidInput):
        code = "invalid_value" if isinstance(error, ValueRefused) else "invalid_input"
        return Outcome(ev.RunError(code=code, message=f"{str(error)[:500]}."))
    if isinstance(error, StoreFull):
        return Outcome(store_full())
    if isinstance(error, StepLimitReached):
        too_long = ev.RunError(code="recursion_limit", message="The agent took too many steps.")
        return Outcome(too_long, type(error.__cause__ or error).__name__)
    name = type(error).__name__
    if show_errors:
        text = clean(str(error)[:_LONGEST_ERROR])
        return Outcome(ev.RunError(code="agent_error", message=f"{name}: {text}"), name, text)
    message = f"The agent failed with {name}. The worker's log has the details."
    return Outcome(ev.RunError(code="agent_error", message=message), name)


def too_much_output(limit: int) -> ev.RunError:
    message = f"Over {limit} bytes of the run's custom events were waiting to be stored."
    return ev.RunError(code="too_much_output", message=message)


def log_failure(run_name: str, error: BaseException) -> None:
    """The frames of Runwire and LangGraph above the user's own show only at the debug level."""
    frames = error.__traceback__ if log.isEnabledFor(logging.DEBUG) else users_traceback(error)
    log.error("%s failed", run_name, exc_info=(type(error), error, frames))
