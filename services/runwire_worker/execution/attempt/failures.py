"""Turns an agent's exception into what its log and its clients are told."""

import logging
import traceback

from runwire.agui import events as ev
from runwire.core.ending import store_full
from runwire.core.failure import Failure
from runwire.nats.connection import StoreFull
from runwire.project.importing import users_traceback
from runwire_worker.execution.attempt.ending import Outcome
from runwire_worker.graphs.interface import RunRefused, StepLimitReached
from runwire_worker.graphs.json_values import clean

log = logging.getLogger("runwire.worker")

_LONGEST_ERROR = 4000
_LONGEST_PART, _LONGEST_TRACEBACK = 16_000, 64_000


def failure_of(error: BaseException, path: list[str], *, show_errors: bool) -> Outcome:
    """The error's text can hold a key or a password, so by default only admins and the log get it.

    `path` is the node that raised it, as in `Failure`.
    """
    if isinstance(error, RunRefused):
        return Outcome(ev.RunError(code=error.code, message=f"{str(error)[:500]}."))
    if isinstance(error, StoreFull):
        return Outcome(store_full())
    if isinstance(error, StepLimitReached):
        too_long = ev.RunError(code="recursion_limit", message="The agent took too many steps.")
        failure = _for_admins(error.__cause__ or error, path)
        return Outcome(too_long, failure.type, failure=failure)
    failure = _for_admins(error, path)
    name, text = failure.type, failure.message[:_LONGEST_ERROR] if show_errors else None
    hidden = f"The agent failed with {name}. The worker's log has the details."
    message = hidden if text is None else f"{name}: {text}"
    return Outcome(ev.RunError(code="agent_error", message=message), name, text, failure)


def _for_admins(error: BaseException, path: list[str]) -> Failure:
    # A long message would crowd out the frames.
    parts = traceback.format_exception(type(error), error, users_traceback(error))
    lines = "".join(
        part if len(part) <= _LONGEST_PART else f"{part[:_LONGEST_PART]}\n" for part in parts
    )
    return Failure(
        type=type(error).__name__,
        message=clean(str(error)[:_LONGEST_PART]),
        traceback=clean(lines[-_LONGEST_TRACEBACK:]),
        path=path,
    )


def too_much_output(limit: int) -> ev.RunError:
    message = f"Over {limit} bytes of the run's custom events were waiting to be stored."
    return ev.RunError(code="too_much_output", message=message)


def log_failure(run_name: str, error: BaseException) -> None:
    """The frames of Runwire and LangGraph above the user's own show only at the debug level."""
    frames = error.__traceback__ if log.isEnabledFor(logging.DEBUG) else users_traceback(error)
    log.error("%s failed", run_name, exc_info=(type(error), error, frames))
