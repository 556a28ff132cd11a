"""Copies a thread's checkpoints to another thread.

`persistence/checkpoint_index.py` in the worker defines the records. Only two of their fields matter
here: the id of the thread, and the sequence that a revert goes back to.
"""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

import msgspec

from runwire.core.thread import Thread
from runwire.nats.headers import EPOCH_HEADER, KEY_HEADER
from runwire.nats.journal import Assembler, Entry, Journal
from runwire.storage.bus import Bus
from runwire.storage.threads.checkpoints import checkpoint_journal

_WRITE_BYTES = 512 << 10

Guard = Callable[[], AbstractAsyncContextManager[None]]
"""A caller's time limit for each request to NATS."""


async def copy_checkpoints(
    bus: Bus, source: Thread, until: int, thread_id: str, incarnation: str, each_step: Guard
) -> int | None:
    """Copy the records up to a sequence, and return the last new one. None if they are lost."""
    entries = await _read(checkpoint_journal(bus, source), until, each_step)
    if not entries or entries[-1].seq != until:
        return None
    records = [(entry, msgspec.msgpack.decode(entry.data)) for entry in entries]
    targets = {change["to"] for _, changes in records for change in changes if "to" in change}
    journal = bus.journal("checkpoints", source.agent, thread_id, incarnation)
    headers = {KEY_HEADER: incarnation, EPOCH_HEADER: "0"}
    moved, last, size = {0: 0}, 0, 0
    batch: list[dict[str, Any]] = []
    for entry, changes in records:
        for change in changes:
            if change.get("thread") == source.id:
                change["thread"] = thread_id
            if "to" in change:
                change["to"] = moved.get(change["to"], 0)
        batch, size = batch + changes, size + len(entry.data)
        if entry.seq in targets or entry.seq == until or size > _WRITE_BYTES:
            async with each_step():
                last = await journal.append(msgspec.msgpack.encode(batch), last, headers)
            moved[entry.seq], batch, size = last, [], 0
    return last


async def _read(journal: Journal, until: int, each_step: Guard) -> list[Entry]:
    entries: list[Entry] = []
    assembler, read, more = Assembler(), 0, True
    while more and read < until:
        async with each_step():
            page, more = await journal.page(read)
        entries += [e for e in map(assembler.feed, page) if e and e.data and e.seq <= until]
        read = page[-1].seq if page else read
    return entries
