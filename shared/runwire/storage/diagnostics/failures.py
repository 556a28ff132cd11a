"""The log of the exceptions that have failed a thread's runs."""

from contextlib import suppress

import msgspec

from runwire.core.failure import Failure
from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.nats.connection import StoreFull
from runwire.nats.headers import KEY_HEADER
from runwire.nats.journal import Conflict, Journal
from runwire.storage.bus import Bus
from runwire.storage.diagnostics.journals import FAILURES, diagnostics_journal, has_expired


def _journal(bus: Bus, thread: Thread) -> Journal:
    return diagnostics_journal(bus, thread.agent, thread.id, thread.incarnation, FAILURES)


async def store_failure(bus: Bus, thread: Thread, run: Run, failure: Failure) -> int | None:
    """Return its sequence, or None if the store has no room to spare."""
    journal, data = _journal(bus, thread), msgspec.json.encode(failure)
    with suppress(StoreFull):
        await bus.capacity.admit_item(len(data))
        while True:
            last = await journal.last()
            with suppress(Conflict):
                return await journal.append(data, last.seq if last else 0, {KEY_HEADER: run.key})
    return None


async def read_failure(bus: Bus, thread: Thread, run: Run) -> Failure | None:
    if run.ended is None or run.ended.failure_seq is None or has_expired(bus, run):
        return None
    journal = _journal(bus, thread)
    stored = await journal.at(run.ended.failure_seq)
    # After NATS has lost data, the sequence can stand for another message.
    if stored is None or stored.headers.get(KEY_HEADER) != run.key:
        return None
    entry = await journal.whole(stored)
    return msgspec.json.decode(entry.data, type=Failure) if entry else None
