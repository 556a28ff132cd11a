"""Storing a new run."""

import secrets
import time
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from runwire.bus.agents import AgentInfo
from runwire.bus.listing import Listing
from runwire.bus.threads import ThreadLog
from runwire.protocol.errors import Refusal, quote
from runwire.protocol.input import RunInput
from runwire.protocol.records import Accepted
from runwire.protocol.thread import Run, Thread
from runwire.settings import EdgeSettings
from runwire_edge.access.caller import Caller
from runwire_edge.admission import admit
from runwire_edge.dialect import Dialect
from runwire_edge.reading import intact, unknown_thread

IfBusy = Literal["enqueue", "reject", "interrupt", "rollback"]


@dataclass(frozen=True)
class Proposal:
    """A run that a caller asks for."""

    agent: AgentInfo
    given: RunInput
    dialect: Dialect
    if_busy: IfBusy
    caller: Caller
    trace: dict[str, str]
    fits: bool
    """The store has room for it."""


async def accept(log: ThreadLog, proposal: Proposal, settings: EdgeSettings) -> tuple[Run, bool]:
    """Give the run with this id, and whether this call stored it."""
    key, run_id = secrets.token_hex(6), proposal.given.run_id
    refusal: Refusal | None = None
    first: Accepted | None = None

    def decide(thread: Thread) -> Accepted | None:
        nonlocal refusal
        refusal = None
        try:
            if not proposal.caller.sees(thread):
                raise unknown_thread(thread.id)
            if not intact(thread).runs:
                return first
            return None if run_id in thread.by_id else _record(thread, key, proposal, settings)
        except Refusal as refused:
            refusal = refused
            return None

    listing = Listing(log.bus, log.thread.agent)
    while True:
        first = None
        if not (log.thread.runs or (await log.refresh()).runs or log.thread.damaged):
            first = _record(log.thread, key, proposal, settings)
            listed = await listing.add(log.thread.id, first, first.request.messages)
            first = replace(first, listed=listed)
        await log.append(decide)
        thread = log.thread
        run = thread.by_id.get(run_id) if proposal.caller.sees(thread) else None
        if first and not (thread.runs and thread.runs[0].accepted.listed == first.listed):
            await listing.remove(first.listed)
        if run:
            return run, run.key == key
        if refusal:
            raise refusal


def _record(thread: Thread, key: str, proposal: Proposal, settings: EdgeSettings) -> Accepted:
    if_busy = proposal.if_busy
    if thread.pending and if_busy == "reject":
        message = (
            f"The thread is busy with run {quote(thread.pending[0].id)}. Wait for it, or set"
            " `if_busy` to enqueue, interrupt or rollback."
        )
        raise Refusal(409, "thread_busy", message)
    queued = sum(run.claim is None and not run.abort_at for run in thread.pending)
    if if_busy == "enqueue" and queued >= settings.max_queued:
        message = f"{queued} runs wait on this thread, which is the limit (--max-queued)."
        raise Refusal(429, "too_many_queued", message)
    if not proposal.fits:
        message = (
            "The store of NATS is full, but for the room that running work needs."
            " Delete threads, or give JetStream more storage."
        )
        raise Refusal(503, "store_full", message, retry_after=30)
    now = time.time()
    return Accepted(
        run=proposal.given.run_id,
        at=now,
        key=key,
        request=admit(proposal.agent, thread, proposal.given, proposal.dialect, settings.max_depth),
        start_by=now + settings.queue_timeout,
        trace=proposal.trace,
        supersedes=if_busy if if_busy in ("interrupt", "rollback") else None,
        identity=proposal.caller.identity,
    )
