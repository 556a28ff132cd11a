"""Whose run it is when an admin answers or retries another user's work.

It goes on as that user, so that a tool never gets the rights of the admin who approved it. A user
of a project's `auth` always runs as themselves, as on LangGraph's server.
"""

from msgspec.structs import replace

from runwire.core.records import Accepted
from runwire.core.requests import StateUpdate, Turn, goes_on
from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire_edge.access.caller import API_KEY_PREFIX


def as_asked_user(accepted: Accepted, thread: Thread, *, has_project_auth: bool) -> Accepted:
    """The record of a new run, in the name of the user whose work it continues."""
    sender = accepted.identity
    if sender is None or not accepted.admin or accepted.by_project:
        return accepted
    asked = _continued_run(thread) if _continues(accepted, thread) else None
    if asked is None or asked.user in (None, sender.sub):
        return accepted
    kept = ("identity", "admin", "by_project", "user_id", "headers")
    theirs = {name: getattr(asked.accepted, name) for name in kept}
    if asked.is_import:  # A copy or an import records only who its user is.
        is_key = str(asked.user).startswith(API_KEY_PREFIX) and not asked.accepted.by_project
        theirs |= {"by_project": has_project_auth and not is_key, "user_id": asked.user}
    return replace(accepted, **theirs, approver=sender.sub)


def _continues(accepted: Accepted, thread: Thread) -> bool:
    if isinstance(request := accepted.request, Turn):
        return bool(request.resume or request.retry or thread.state.interrupts)
    return goes_on(request)


def _continued_run(thread: Thread) -> Run | None:
    """While runs are still open, any of them may yet ask. Then one that is no admin's counts."""
    newest_first = (r for r in reversed(thread.runs) if not isinstance(r.request, StateUpdate))
    candidates = [run for run in thread.pending if not isinstance(run.request, StateUpdate)]
    if thread.state.interrupts or not candidates:
        candidates[:0] = filter(None, [next(filter(_ran_the_graph, newest_first), None)])
    return min(candidates, key=lambda run: run.accepted.admin, default=None)


def _ran_the_graph(run: Run) -> bool:
    if run.ended is None or run.discard:
        return False
    before, after = run.before.position, run.after.position
    has_moved = (before.seq, before.checkpoint_id) != (after.seq, after.checkpoint_id)
    return run.is_import or has_moved or before.retry != after.retry
