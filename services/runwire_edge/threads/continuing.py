"""What a new run's record takes from the edge, and from the run whose work it continues."""

from typing import Any

from msgspec.structs import replace

from runwire.core.records import Accepted
from runwire.core.requests import Request, StateUpdate, Turn, goes_on
from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.settings import EdgeSettings
from runwire_edge.access.caller import API_KEY_PREFIX


def settings_of_edge(settings: EdgeSettings, now: float, assistant: str | None) -> dict[str, Any]:
    """By the field of `Accepted`."""
    return {
        "start_by": now + settings.queue_timeout,
        "metered": bool(settings.daily_tokens),
        "daily_tokens": settings.daily_tokens,
        "approval_timeout": settings.approval_timeout,
        "needs_approver": settings.approvers_tools,
        "notifies": bool(settings.webhook_url),
        "stores_values": settings.langgraph_api or assistant is not None,
    }


def in_name_of(asked: Run, accepted: Accepted, *, has_project_auth: bool) -> Accepted:
    kept = ("identity", "admin", "by_project", "user_id", "headers")
    theirs = {name: getattr(asked.accepted, name) for name in kept}
    if asked.is_import and asked.user:  # A copy or an import records only who its user is.
        is_key = asked.user.startswith(API_KEY_PREFIX) and not asked.accepted.by_project
        theirs |= {"by_project": has_project_auth and not is_key, "user_id": asked.user}
    return replace(accepted, **theirs)


def continues(request: Request, thread: Thread) -> bool:
    if isinstance(request, Turn):
        return bool(request.resume or request.retry or thread.state.interrupts)
    return goes_on(request)


def continued_run(thread: Thread) -> Run | None:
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
