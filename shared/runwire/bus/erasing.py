"""Removing what a deleted thread left. Anyone may, at any time, and more than once.

The log says where the rest is, so its records go last.
"""

import asyncio
from collections.abc import Sequence

from runwire.bus import names
from runwire.bus.jetstream import Bus
from runwire.bus.journal import Assembler, Journal
from runwire.bus.listing import Listing
from runwire.protocol.records import Accepted, Imported, decode_record
from runwire.protocol.thread import Run, Thread

_AT_ONCE = 64


async def erase(bus: Bus, agent: str, thread_id: str, tombstone: int) -> None:
    """Remove all that precedes a tombstone. A later thread with the same id is left alone."""
    log = Journal(bus, "threads", bus.names.subject("threads", agent, thread_id))
    earlier, assembler = [s for s in await log.read(0) if s.seq < tombstone], Assembler()
    for entry in filter(None, map(assembler.feed, earlier)):
        record = decode_record(entry.data)
        first = record.accepted if isinstance(record, Imported) else record
        if isinstance(first, Accepted):
            await _erase_events(bus, agent, thread_id, first)
            if first.listed:
                await _erase_checkpoints(bus, agent, thread_id, first.key)
                await Listing(bus, agent).remove(first.listed)
    await _delete(log, [stored.seq for stored in earlier])


async def erase_late_writes(bus: Bus, thread: Thread, run: Run) -> None:
    """For whoever held a run while its thread was deleted. A first write meets no fence."""
    await _erase_events(bus, thread.agent, thread.id, run.accepted)
    await _erase_checkpoints(bus, thread.agent, thread.id, thread.incarnation)


async def _erase_events(bus: Bus, agent: str, thread_id: str, run: Accepted) -> None:
    journal = Journal(bus, "events", bus.names.subject("events", agent, thread_id, run.run))
    after, more = 0, True
    while more:
        page, more = await journal.page(after, bodies=False)
        await _delete(journal, [s.seq for s in page if s.headers[names.KEY] == run.key])
        after = page[-1].seq if page else after


async def _erase_checkpoints(bus: Bus, agent: str, thread_id: str, incarnation: str) -> None:
    subject = bus.names.subject("checkpoints", agent, thread_id, incarnation)
    await Journal(bus, "checkpoints", subject).clear()


async def _delete(journal: Journal, seqs: Sequence[int]) -> None:
    """By sequence, because these streams have durable consumers."""
    for start in range(0, len(seqs), _AT_ONCE):
        await asyncio.gather(*map(journal.delete, seqs[start : start + _AT_ONCE]))
