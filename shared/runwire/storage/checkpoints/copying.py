"""Copies a thread's checkpoints to another thread, one page at a time.

`index.py` defines the records. Only two of their fields matter here: the id of the thread, and the
sequence that a revert goes back to.
"""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any

import msgspec

from runwire.core.thread import Thread
from runwire.nats.headers import EPOCH_HEADER, KEY_HEADER
from runwire.nats.journal import Assembler, Entry, Journal
from runwire.storage.bus import Bus
from runwire.storage.checkpoints.journals import checkpoint_journal

_WRITE_BYTES = 512 << 10

Guard = Callable[[], AbstractAsyncContextManager[None]]
"""A caller's time limit for each request to NATS."""


class _MaybeRevert(msgspec.Struct):
    to: int | None = None


_decode_reverts = msgspec.msgpack.Decoder(list[_MaybeRevert]).decode


async def copy_checkpoints(
    bus: Bus, source: Thread, until: int, thread_id: str, incarnation: str, each_step: Guard
) -> int | None:
    """Copy the records up to a sequence, and return the last new one. None if they are lost."""
    original = checkpoint_journal(bus, source)
    targets, total, newest = set[int | None](), 0, 0
    async for entry in entries_of(original, until, each_step):
        targets.update(change.to for change in _decode_reverts(entry.data))
        total, newest = total + len(entry.data), entry.seq
    if newest != until:
        return None
    async with each_step():
        await bus.capacity.admit_copy(total)
    journal = bus.journal("checkpoints", source.agent, thread_id, incarnation)
    headers = {KEY_HEADER: incarnation, EPOCH_HEADER: "0"}
    moved, last, size = {0: 0}, 0, 0
    batch: list[dict[str, Any]] = []
    async for entry in entries_of(original, until, each_step):
        for change in msgspec.msgpack.decode(entry.data):
            if change.get("thread") == source.id:
                change["thread"] = thread_id
            if "to" in change:
                change["to"] = moved.get(change["to"], 0)
            batch.append(change)
        size, total = size + len(entry.data), total - len(entry.data)
        if entry.seq in targets or entry.seq == until or size > _WRITE_BYTES:
            async with each_step():
                last = await journal.append(msgspec.msgpack.encode(batch), last, headers)
            moved[entry.seq], batch, size = last, [], 0
    return None if total else last  # The original can be deleted meanwhile.


def with_moved_reverts(data: bytes, moved: Mapping[int, int]) -> bytes:
    """A record for another log. `moved` has the new sequences of the records before it."""
    if all(change.to is None for change in _decode_reverts(data)):
        return data
    changes = msgspec.msgpack.decode(data)
    for change in filter(lambda change: "to" in change, changes):
        change["to"] = moved.get(change["to"], 0)
    return msgspec.msgpack.encode(changes)


async def entries_of(
    journal: Journal, until: int, each_step: Guard = nullcontext
) -> AsyncIterator[Entry]:
    """The records of a checkpoint log up to a sequence, without its fences."""
    assembler, read, more = Assembler(), 0, True
    while more and read < until:
        async with each_step():
            page, more = await journal.page(read)
        for entry in map(assembler.feed, page):
            if entry and entry.data and entry.seq <= until:
                yield entry
        read = page[-1].seq if page else read
