"""Builds the records of a `Rewritten` thread from those of its log. No I/O."""

from collections.abc import Mapping

from msgspec.structs import replace

from runwire.agui.view import View
from runwire.core.chains import last_chain
from runwire.core.ending import cancelled, end_started, end_unstarted, imported
from runwire.core.records import (
    AbortAsked,
    Accepted,
    CallPaused,
    CallStarted,
    Ended,
    Imported,
    Patched,
    Pruned,
    Record,
    Rewritten,
    Scheduled,
    WebhookSet,
)
from runwire.core.requests import RunOptions, StateUpdate, Turn
from runwire.core.summarizing import worth_keeping
from runwire.core.thread import Thread, thread_from
from runwire.core.values import GraphValues

# A rewrite cuts the thread's viewers, who then reconnect. So it is not made for less.
LEAST_DROPPED = 16


def without_open_runs(agent: str, thread_id: str, records: list[Record]) -> list[Record]:
    """Add records that roll back each open run. The thread is then as its last ended run left it.

    The starts of approved calls stay, so that no approval gives a second execution.
    """
    thread, records = thread_from(agent, thread_id, records), list(records)
    at = thread.last_record_at
    for run in reversed(thread.pending.copy()):
        thread.apply(1, abort := AbortAsked(run=run.id, at=at, discard=True))
        if run.starts:
            view = View(thread.messages, thread.state.values)
            ended = end_started(thread, run, view, cancelled(thread, run), stored=0)
        else:
            ended = end_unstarted(thread, run, cancelled(thread, run))
        thread.apply(1, ended := replace(ended, at=at))
        records += [abort, ended]
    return records


def relocated(records: list[Record], key: str, seqs: Mapping[int, int]) -> list[Record]:
    """The same thread with the incarnation `key`, whose checkpoints are under that key.

    `seqs` has the new sequence of each checkpoint record. A position that it lacks was pruned. Such
    a position becomes negative, so that it stays apart from all others.
    """

    def moved(seq: int) -> int:
        return seqs.get(seq, -abs(seq))

    def at_new_position(ended: Ended) -> Ended:
        if not (change := ended.change):
            return ended
        position = replace(change.position, seq=moved(change.position.seq))
        return replace(ended, change=replace(change, position=position))

    def with_new_key(first: Accepted) -> Accepted:
        return replace(first, key=key, earlier_keys=[*first.earlier_keys, first.key])

    def relocate(record: Record, is_first: bool) -> Record:
        match record:
            case Accepted() if is_first:
                return with_new_key(record)
            case Imported():
                first = with_new_key(record.accepted)
                return replace(record, accepted=first, ended=at_new_position(record.ended))
            case Ended():
                return at_new_position(record)
            case Pruned() if record.key:
                return replace(record, key=key, seq=moved(record.seq), old_key="")
        return record

    return [relocate(record, number == 0) for number, record in enumerate(records)]


def without_old_runs(thread: Thread, records: list[Record], before: float) -> Rewritten | None:
    """Fold the runs that ended before a time into one "imported" record.

    None if that would drop fewer runs than it keeps, so that the cost of rewriting stays in line
    with what the thread stores. The last run of the graph stays, since an answer goes on as it.
    So does a chain that waits, unless it is long.
    """
    of_graph = (r for r in reversed(thread.runs) if not isinstance(r.request, StateUpdate))
    last = next((r for r in of_graph if r.ended and r.ended.change and not r.discard), None)
    most_runs, chain = last.number if last else 0, last_chain(thread)
    if thread.state.interrupts and len(chain.runs) < LEAST_DROPPED:
        most_runs = min(most_runs, chain.runs[0].number)
    cut, dropped = _last_cut(records, before, most_runs)
    if dropped < max(LEAST_DROPPED, len(thread.runs) - dropped):
        return None
    old = thread_from(thread.agent, thread.id, records[:cut])
    # A chain that is cut in the middle keeps its id and its webhooks.
    run_id = last_chain(old).runs[0].id if old.state.interrupts else f"pruned-{old.incarnation}"
    webhooks = [replace(w, at=old.updated) for w in old.webhooks.get(run_id, {}).values()]
    later = (_without_runs(record, old, run_id) for record in records[cut:])
    kept = [_as_one_record(old, run_id), *webhooks, *filter(None, later)]
    if thread.pruned and not any(isinstance(r, Pruned) and r.key for r in kept):
        return None  # Only that record says where the checkpoints are.
    return Rewritten(
        at=thread.last_record_at, records=kept, dropped_runs=thread.dropped_runs + dropped - 1
    )


def _last_cut(records: list[Record], before: float, most_runs: int) -> tuple[int, int]:
    """The last place with no open run that is old enough, and the count of the runs before it."""
    cut, runs, open_runs = (0, 0), 0, 0
    for number, record in enumerate(records):
        if record.at >= before:
            break
        runs += isinstance(record, Accepted | Imported)
        open_runs += isinstance(record, Accepted) - isinstance(record, Ended)
        if runs > most_runs:
            break
        if not open_runs and isinstance(record, Ended):
            cut = number + 1, runs
    return cut


def _without_runs(record: Record, old: Thread, kept_id: str) -> Record | None:
    """A later record, without what it says of a run that is left out."""
    if isinstance(record, Patched) and record.unlisted_run in old.by_id:
        return replace(record, unlisted_run=None)
    if isinstance(record, CallStarted | CallPaused | Scheduled):
        return record
    if isinstance(record, WebhookSet) and record.run == kept_id:
        return record
    return None if getattr(record, "run", None) in old.by_id else record


def _as_one_record(thread: Thread, run_id: str) -> Imported:
    state, settings = thread.state, thread.settings
    request = Turn(
        tools=settings.tools,
        context=settings.context,
        props=settings.props,
        config=settings.config,
        input=settings.input,
    )
    first = replace(
        thread.runs[0].accepted,
        run=run_id,
        request=request,
        options=RunOptions(),
        thread_metadata=thread.metadata,
        expiry=thread.expiry,
    )
    view = View(thread.messages, state.values)
    record = imported(thread.agent, thread.id, first, view, state.interrupts, state.position)
    # The next run's values are a difference from these, whichever run stored them.
    json = thread.values.json_before(len(thread.runs))
    values = (
        GraphValues(json) if state.values_run is None else thread.values.stored_by(state.values_run)
    )
    values = GraphValues(json, values.interrupts, values.not_output)
    ended = replace(
        record.ended, at=thread.updated, values=values.stored_after(b"") if json else None
    )
    return replace(
        record,
        at=thread.updated,
        ended=ended,
        title=thread.title if thread.is_renamed or not thread.messages else None,
        copied_from=thread.copied_from,
        copied_users=thread.copied_users,
        version=state.version,
        call_starts=thread.call_starts,
        earlier_runs=worth_keeping(thread, with_inputs=False),
    )
