"""Storing a new run."""

import secrets
import time
from collections.abc import Callable
from typing import Literal

from msgspec.structs import replace

from runwire.bus.listing import Listing
from runwire.bus.threads import ThreadLog
from runwire.protocol.errors import Refusal, quote
from runwire.protocol.records import Accepted, Request
from runwire.protocol.thread import Run, Thread
from runwire.settings import EdgeSettings

IfBusy = Literal["enqueue", "reject", "interrupt", "rollback"]


async def accept(
    log: ThreadLog,
    run_id: str,
    admit: Callable[[Thread], Request],
    if_busy: IfBusy,
    settings: EdgeSettings,
    trace: dict[str, str],
) -> tuple[Run, bool]:
    """Give the run with this id, and whether this call stored it."""
    key, refusal, listed = secrets.token_hex(6), None, 0

    def record(thread: Thread) -> Accepted:
        if thread.pending and if_busy == "reject":
            raise _busy(thread.pending[0])
        now = time.time()
        return Accepted(
            run=run_id,
            at=now,
            key=key,
            request=admit(thread),
            start_by=now + settings.queue_timeout,
            trace=trace,
            supersedes=if_busy if if_busy in ("interrupt", "rollback") else None,
        )

    def decide(thread: Thread) -> Accepted | None:
        nonlocal refusal
        if not thread.runs:
            return replace(first, listed=listed) if first else None
        try:
            return None if run_id in thread.by_id else record(thread)
        except Refusal as refused:
            refusal = refused
            return None

    listing = Listing(log.bus, log.thread.agent)
    while True:
        first = None
        if not (log.thread.runs or (await log.refresh()).runs):
            first = record(log.thread)
            listed = await listing.add(log.thread.id, first)
        await log.append(decide)
        runs = log.thread.runs
        if first and runs and runs[0].accepted.listed != listed:
            await listing.remove(listed)
        if run := log.thread.by_id.get(run_id):
            return run, run.key == key
        if refusal:
            raise refusal


def _busy(current: Run) -> Refusal:
    message = (
        f"The thread is busy with run {quote(current.id)}. Wait for it, or set `if_busy` to"
        " enqueue, interrupt or rollback."
    )
    return Refusal(409, "thread_busy", message)
