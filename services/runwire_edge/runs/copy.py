"""Copying a thread as its last ended run left it.

The checkpoints are copied first. One "imported" record then creates the new thread, so it either
exists whole or not at all.
"""

import secrets
import time
from typing import Any

from msgspec.structs import replace

from runwire.agui.view import View
from runwire.core.ending import imported
from runwire.core.plan import empty_position
from runwire.core.records import Accepted, Imported, RunRequest
from runwire.core.thread import Thread
from runwire.errors import Refusal, quote
from runwire.storage.copying import copy_checkpoints
from runwire.telemetry.spans import new_trace
from runwire_edge.access.project_auth import as_uuid, storable
from runwire_edge.nats_guard import store_full
from runwire_edge.runs.thread_access import ThreadAccess, watch_thread

_RUN = "copied"


async def copy_thread(access: ThreadAccess, thread_id: str) -> None:
    """It is safe to repeat with the same `thread_id`."""
    await access.refresh()
    edge, source = access.edge, access.existing_thread()
    details: dict[str, Any] = {"metadata": dict(source.metadata), "if_exists": "raise"}
    details["thread_id"] = as_uuid(thread_id)
    caller = await edge.authorize(access.caller, "create", details)
    async with watch_thread(edge, caller, access.agent, thread_id) as new:
        await new.refresh()
        if not new.watch.log.thread.runs:
            record = _record(source, new, storable(details["metadata"]))
            await _store(source, new, record)
        if not new.allowed or new.thread.copied_from != source.incarnation:
            raise Refusal(409, "thread_exists", f"The thread {quote(thread_id)} exists already.")


def _record(source: Thread, new: ThreadAccess, metadata: dict[str, Any]) -> Imported:
    thread_id, state, now = new.watch.log.thread.id, source.state, time.time()
    last = next((run for run in reversed(source.runs) if run.ended), source.runs[0])
    view = View(source.messages, state.values)
    position = replace(state.position, retry=None)
    if position.checkpoint_id and not position.seq:
        # The graph has a checkpointer of its own, which only a worker can reach.
        if state.interrupts:
            message = "This agent has its own checkpointer. Answer the thread, and then copy it."
            raise Refusal(409, "thread_waiting", message)
        position = empty_position(view)
    accepted = Accepted(
        run=_RUN,
        at=now,
        key=secrets.token_hex(6),
        request=RunRequest(
            tools=last.tools, context=last.context, props=last.props, config=last.config
        ),
        start_by=now,
        trace=new_trace(),
        identity=new.caller.identity or source.runs[0].accepted.identity,
        thread_metadata=metadata,
    )
    record = imported(source.agent, thread_id, accepted, view, state.interrupts, position)
    title = source.title if source.is_renamed or not source.messages else None
    return replace(record, title=title, copied_from=source.incarnation)


async def _store(source: Thread, new: ThreadAccess, record: Imported) -> None:
    edge, log, change = new.edge, new.watch.log, record.ended.change
    ids = log.thread.id, record.accepted.key
    assert change is not None
    if not await edge.capacity.fits(edge.threads.get(source.agent, source.id).size):
        raise store_full()
    appending = False
    try:
        if until := change.position.seq:
            seq = await copy_checkpoints(edge.bus, source, until, *ids, edge.nats.guard)
            if seq is None:
                message = "The thread's checkpoints are missing from NATS. Send it a message first."
                raise Refusal(409, "thread_damaged", message)
            change = replace(change, position=replace(change.position, seq=seq))
            record = replace(record, ended=replace(record.ended, change=change))
        async with edge.nats.guard():
            appending = True  # If this fails, the record may have been stored all the same.
            appending = bool(await log.append(lambda thread: None if thread.runs else record))
    finally:
        if not appending:
            unused = edge.bus.journal("checkpoints", source.agent, *ids)
            edge.tasks.start("remove an unused copy", unused.clear())
