"""Segments: packed copies of a long thread's log, which a cold process reads in a few requests.

A thread's records lie scattered over their stream, so NATS is slow to serve thousands of them. Each
segment holds the records that follow the segment before it. Segments are stored beside the thread's
checkpoints, and can be deleted at any time. They are used only if the thread log still has the
record that the last one ends with.
"""

import asyncio
import itertools
import zlib
from contextlib import suppress

import msgspec

from runwire.core.thread import Thread
from runwire.nats.headers import AFTER_HEADER, FORMAT_HEADER, PIECE_HEADER, WRITE_HEADER
from runwire.nats.journal import Assembler, Conflict, Journal, StoredMessage
from runwire.nats.positions import Position, is_lost
from runwire.storage.bus import Bus
from runwire.storage.threads.summary import summary_of

SEGMENTS = "segments"
SNAPSHOT = "snapshot"
"""The last tokens of two subjects beside a thread's checkpoints."""

_LAST_HEADER = "Runwire-Last"
"""The sequence and the write id of a segment's last record."""
_KEPT_HEADERS = (FORMAT_HEADER, AFTER_HEADER, WRITE_HEADER, PIECE_HEADER)

_decode = msgspec.msgpack.Decoder(list[tuple[int, dict[str, str], bytes]]).decode


def _journals(bus: Bus, thread: Thread) -> tuple[Journal, Journal]:
    ids = thread.agent, thread.id
    return bus.thread_log(*ids), bus.journal("checkpoints", *ids, thread.incarnation, SEGMENTS)


async def _end_of(log: Journal, headers: dict[str, str]) -> int | None:
    """The sequence that a segment ends at. None if the log has lost that record."""
    seq, write = headers[_LAST_HEADER].split()
    return None if await is_lost(log, Position(int(seq), write)) else int(seq)


async def pack_segment(bus: Bus, thread: Thread) -> None:
    """Pack the records that no segment has yet."""
    log, segments = _journals(bus, thread)
    last = await segments.last()
    packed = await _end_of(log, last.headers) if last and not last.unfinished else None
    if last and packed is None:
        await segments.clear()
        last = None
    records = await log.read(packed or 0)
    if not records or summary_of(records[-1]).incarnation != thread.incarnation:
        return
    # The records of a deleted thread with this id may not be purged yet.
    records = [record for record in records if summary_of(record).incarnation == thread.incarnation]
    slim = [
        (
            record.seq,
            {name: record.headers[name] for name in _KEPT_HEADERS if name in record.headers},
            record.data,
        )
        for record in records
    ]
    data = await asyncio.to_thread(zlib.compress, msgspec.msgpack.encode(slim), 1)
    headers = {_LAST_HEADER: f"{records[-1].seq} {records[-1].headers[WRITE_HEADER]}"}
    with suppress(Conflict):
        await segments.append(data, last.seq if last else 0, headers)


async def read_segments(bus: Bus, thread: Thread) -> list[StoredMessage]:
    """A thread's records from its first on, as far as they are packed."""
    (log, segments), assembler = _journals(bus, thread), Assembler()
    entries = [entry for stored in await segments.read(0) if (entry := assembler.feed(stored))]
    if not entries or await _end_of(log, entries[-1].headers) is None:
        return []
    records = [
        StoredMessage(seq, log.subject, headers, data)
        for entry in entries
        for seq, headers, data in _decode(zlib.decompress(entry.data))
    ]
    follow = all(int(b.headers[AFTER_HEADER]) == a.seq for a, b in itertools.pairwise(records))
    return records if follow else []
