"""How a run ends: the "ended" record, and the reasons to end a run from outside."""

import copy
import time
from collections.abc import Sequence

from msgspec.structs import replace

from runwire.protocol import events as ev
from runwire.protocol.catchup import snapshots, state_snapshot
from runwire.protocol.closing import close_items, close_run
from runwire.protocol.plan import plan_run
from runwire.protocol.records import Change, Ended, Mark
from runwire.protocol.thread import Run, Thread
from runwire.protocol.view import View

# Seconds for the owner of a run to end it, and for whoever claimed it in order to end it.
OWNER_GRACE = 1.0
CLOSING_GRACE = 3.0


def cancelled(thread: Thread, run: Run) -> ev.RunFinished:
    return ev.RunFinished(thread_id=thread.id, run_id=run.id, outcome=ev.Cancelled())


def timed_out() -> ev.RunError:
    return ev.RunError(code="run_timeout", message="The run took longer than its time limit.")


def reason_to_end(thread: Thread, run: Run, now: float) -> ev.Terminal | None:
    """The terminal event of a run that must not go on."""
    if run.abort_at:
        return cancelled(thread, run)
    if run.end_by is not None and now >= run.end_by:
        return timed_out()
    if run.claim is None and now >= run.accepted.start_by:
        message = "No worker started the run within its time limit. Send it again."
        return ev.RunError(code="queue_timeout", message=message)
    return None


def overdue(thread: Thread, now: float) -> tuple[Run, ev.Terminal] | None:
    """A run that must end, and whose owner has had its chance to end it."""
    for run in thread.pending:
        terminal, claim = reason_to_end(thread, run, now), run.claim
        if terminal is None:
            continue
        if claim is None or run.released:
            return run, terminal
        due = run.abort_at or run.end_by or now
        if now >= (claim.at + CLOSING_GRACE if claim.lease is None else due + OWNER_GRACE):
            return run, terminal
    return None


def end_unstarted(thread: Thread, run: Run, terminal: ev.Terminal, stored: int = 0) -> Ended:
    """End a run that has no events to go by. It leaves the thread as it was."""
    return _ended(run, stored, [ev.run_started(thread.id, run.id), terminal], None)


def end_started(
    thread: Thread,
    run: Run,
    view: View,
    terminal: ev.Terminal,
    *,
    stored: int,
    unstored: Sequence[ev.Event] = (),
    mark: Mark | None = None,
) -> Ended:
    """End a run whose events, `unstored` included, fold to `view`.

    `mark` is where its checkpoints stand. Without one they do not count, and the next run
    rebuilds from the log what this one added.
    """
    view = view.fork()
    if run.discard:
        closing, change = _discard(thread, run, view)
        return _ended(run, stored, [*unstored, *closing], change)
    closing = close_run(view, terminal)
    before = {message.id for message in view.messages}
    view.apply_all(closing)
    if mark is None:
        mark = _mark_from_log(thread, run, view)
    else:
        late = [m.id for m in view.messages if m.for_model and m.id not in before]
        mark = replace(mark, messages=[*mark.messages, *late])
    change = thread.change_to(view, view.interrupts, mark)
    return _ended(run, stored, [*unstored, *closing], change)


def _discard(thread: Thread, run: Run, view: View) -> tuple[list[ev.Event], Change]:
    events = close_items(view)
    view.apply_all(events)
    undo = snapshots(view.messages, thread.messages)
    if view.state != thread.standing.state:
        undo += state_snapshot(thread.standing.state)
    view.apply_all(undo)
    view.unanswered = {}
    events += undo + close_run(view, cancelled(thread, run))
    return events, thread.change_to(view, thread.standing.interrupts, thread.standing.mark)


def _mark_from_log(thread: Thread, run: Run, view: View) -> Mark:
    plan = plan_run(thread, run)
    opened = View(thread.messages, thread.standing.state).apply_all(plan.opening)
    lacking = set(plan.mark.messages)
    changed = {key for key, value in view.state.items() if opened.state.get(key) != value}
    return replace(
        plan.mark,
        messages=[
            m.id for m in view.messages if m.for_model and (m.id in lacking or not opened.get(m.id))
        ],
        keys=sorted(changed.union(plan.mark.keys)),
        unsealed=plan.mark.unsealed or bool(thread.standing.interrupts),
    )


def _ended(run: Run, stored: int, closing: list[ev.Event], change: Change | None) -> Ended:
    now = time.time()
    terminal = copy.copy(closing[-1])
    terminal.timestamp = int(now * 1000)
    if isinstance(terminal, ev.RunError):
        # Most frontends show the message and nothing else.
        terminal.message += f" Trace id: {run.trace_id}."
        terminal.metadata = {"runwire": {"traceId": run.trace_id}}
    return Ended(
        run=run.id, at=now, stored=stored, closing=[*closing[:-1], terminal], change=change
    )
