"""Stores a snapshot of a thread's checkpoints on a subject beside their log.

A snapshot is a copy, and can be deleted at any time. It is used only if the log still has the very
record that it ends with.
"""

import asyncio
import zlib

import msgspec

from runwire.nats.headers import WRITE_HEADER
from runwire.nats.journal import Assembler, Journal
from runwire.storage.checkpoints.index import Snapshot
from runwire.storage.threads.segments import SNAPSHOT

SNAPSHOT_EVERY = 16
"""Runs. A cold worker reads at most this many runs' checkpoints one by one."""

_WRITE_AT_END = "Runwire-Last"

_decode = msgspec.msgpack.Decoder(Snapshot).decode


async def store_snapshot(log: Journal, snapshot: Snapshot) -> None:
    if last := await log.at(snapshot.seq):
        data = await asyncio.to_thread(zlib.compress, msgspec.msgpack.encode(snapshot), 1)
        headers = {_WRITE_AT_END: last.headers[WRITE_HEADER]}
        # A later delete of the thread could not reach the snapshot that this one replaces.
        await log.beside(SNAPSHOT).replace(data, headers, overwrites=True)


async def read_snapshot(log: Journal) -> tuple[Snapshot, int] | None:
    """The newest snapshot, and its size in bytes."""
    entries = map(Assembler().feed, await log.beside(SNAPSHOT).read(0))
    for entry in list(filter(None, entries))[-1:]:
        snapshot = _decode(data := zlib.decompress(entry.data))
        last = await log.at(snapshot.seq)
        if last and last.headers[WRITE_HEADER] == entry.headers[_WRITE_AT_END]:
            return snapshot, len(data)
    return None
