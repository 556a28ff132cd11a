"""Copying a thread as its last ended run left it.

The checkpoints are copied first. One "imported" record then creates the new thread, so it either
exists whole or not at all. `staging.py` removes what an edge that dies has left.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import msgspec
from msgspec.structs import replace

from runwire.agui.view import View
from runwire.core.ending import imported
from runwire.core.planning.turns import empty_position
from runwire.core.records import CallStarted, Imported
from runwire.core.requests import Turn
from runwire.core.summarizing import worth_keeping
from runwire.core.thread import Thread
from runwire.errors import Refusal
from runwire.nats.journal import Conflict
from runwire.storage.checkpoints.copying import copy_checkpoints
from runwire.storage.checkpoints.staging import Staging
from runwire_edge.nats_guard import unavailable
from runwire_edge.threads.creating import create_once, new_first_run
from runwire_edge.threads.service import Threads
from runwire_edge.threads.thread_access import (
    NewThread,
    ThreadAccess,
    hidden_by_filter,
    thread_exists,
)
from runwire_edge.threads.values import stored_values

_RUN = "copied"


async def copy_thread(threads: Threads, access: ThreadAccess, copy_id: str) -> None:
    """Copy a thread to a new id. It is safe to repeat with the same `copy_id`."""
    await access.refresh()
    source = access.own_thread()
    grant, new_thread = await threads.permit_new(access.caller, copy_id, source.metadata)
    if not grant.allows(new_thread.metadata):
        raise hidden_by_filter()
    async with threads.open(grant, source.agent, copy_id) as copy:
        await copy.refresh()
        if not copy.is_known_to_exist:
            if await threads.is_unbound(copy_id):
                raise thread_exists(copy_id)
            await _store(access, copy, _record(source, copy), new_thread)
        if not copy.allowed or copy.thread.copied_from != source.incarnation:
            raise thread_exists(copy_id)


def _record(source: Thread, copy: ThreadAccess) -> Imported:
    state = source.state
    last = next((run for run in reversed(source.runs) if run.ended), source.runs[0]).settings
    view = View(source.messages, state.values)
    position = replace(state.position, retry=None)
    if position.checkpoint_id and not position.seq:
        # The graph has a checkpointer of its own, which only a worker can reach.
        if state.interrupts:
            message = "This agent has its own checkpointer. Answer the thread, and then copy it."
            raise Refusal(409, "thread_waiting", message)
        position = empty_position(view)
    request = Turn(tools=last.tools, context=last.context, props=last.props, config=last.config)
    first = new_first_run(_RUN, request, copy.caller.identity or source.runs[0].accepted.identity)
    expiry = source.expiry.ttl.starting(first.at) if source.expiry else None
    first = replace(first, by_project=copy.caller.principal.by_project, expiry=expiry)
    record = imported(source.agent, copy.thread_id, first, view, state.interrupts, position)
    if position.seq and (values := stored_values(source)):
        record = replace(record, ended=replace(record.ended, values=values.stored_after(b"")))
    title = source.title if source.is_renamed or not source.messages else None
    # An approval that is not used yet stays the original's. The copy asks again.
    taken = [
        CallStarted(run=_RUN, at=record.at, call="", approval=decision.approval_name)
        for decision in position.decisions
        if decision.lets_run
    ]
    record = replace(record, call_starts=[*source.call_starts, *taken])
    users = sorted(source.holders)
    record = replace(
        record, copied_users=users, earlier_runs=worth_keeping(source, with_inputs=True)
    )
    return replace(record, title=title, copied_from=source.incarnation, version=state.version)


async def _store(
    original: ThreadAccess, copy: ThreadAccess, record: Imported, new_thread: NewThread
) -> None:
    resources, source, change = copy.resources, original.existing_thread(), record.ended.change
    bus, ids = resources.bus, (copy.thread_id, record.accepted.key)
    assert change is not None
    async with resources.nats.guard():
        await bus.capacity.admit_copy(len(msgspec.json.encode(record)))
    if not (until := change.position.seq):
        await create_once(copy, lambda _: record, new_thread)
        return
    note, is_settled = Staging(bus, source.agent, *ids), True

    @asynccontextmanager
    async def each_step() -> AsyncIterator[None]:
        try:
            async with resources.nats.guard():
                await note.keep_fresh()
                yield
        except Conflict:
            raise unavailable("The copy was held up for too long.") from None

    try:
        if (seq := await copy_checkpoints(bus, source, until, *ids, each_step)) is None:
            message = "The thread's checkpoints are missing from NATS. Send it a message first."
            raise Refusal(409, "thread_damaged", message)
        change = replace(change, position=replace(change.position, seq=seq))
        record = replace(record, ended=replace(record.ended, change=change))
        async with each_step():
            await note.renew()
        is_settled = False  # If the next line fails, NATS may still take the record.
        await create_once(copy, lambda _: record, new_thread)
        is_settled = True
    finally:
        if is_settled:
            resources.tasks.start("finish a copy", note.settle())
