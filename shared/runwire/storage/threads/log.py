"""The thread log: one subject that is a thread's lock, its queue of runs and its history.

The rules:

1. A record is appended by compare-and-swap on the subject's last sequence. It is built from the
   thread as of that sequence, and built again after a conflict.
2. Runs start one at a time, in the order of their "accepted" records.
3. Workers consume this same stream, so storing "accepted" also queues the run.
4. A run ends in this order: the "ended" record, its closing events, the acknowledgement of its
   delivery. Whoever finds "ended" with no terminal event stores that before the next claim.

This is enough because all processes see the records in one order, and each record was decided with
knowledge of all before it. Accepting a run is a single write, so no crash can separate the lock
from the job. A crash during step 4 leaves a delivery unacknowledged, and the worker that gets it
finishes the rest. The history is the sum of the "ended" records, so it outlives the events.
"""

import asyncio
import random
from collections.abc import Callable

from runwire.core.formats import decode_record, encode_record
from runwire.core.records import (
    Claimed,
    Deleted,
    Ended,
    Imported,
    Note,
    Patched,
    Record,
    Rewritten,
    Scheduled,
    records_in,
)
from runwire.core.thread import Thread
from runwire.nats.fast_client import Incoming, Unsubscribe
from runwire.nats.headers import AFTER_HEADER, escape_header
from runwire.nats.journal import Assembler, Conflict, StoredMessage, format_of, republished
from runwire.nats.positions import START, Bookmark, Position
from runwire.storage.bus import Bus
from runwire.storage.headers import (
    AGENT_HEADER,
    DUE_HEADER,
    SUMMARY_HEADER,
    THREAD_HEADER,
    WAKE_HEADER,
)
from runwire.storage.threads.audit import queues_checked
from runwire.storage.threads.segments import read_segments
from runwire.storage.threads.summary import summary_after
from runwire.telemetry.metrics import count_record

# What a thread counts for in a cache before its records. It limits the number of small threads.
_THREAD_OVERHEAD = 64 << 10

Decision = Callable[[Thread], Record | None]


class ThreadLog:
    """A thread in memory, kept current by reading only the records that it lacks."""

    def __init__(
        self,
        bus: Bus,
        agent: str,
        thread_id: str,
        on_resize: "Callable[[ThreadLog], None] | None" = None,
    ) -> None:
        self._on_resize = on_resize
        self.bus = bus
        self.thread = Thread(agent, thread_id)
        self.size = _THREAD_OVERHEAD
        self.behind = False
        """NATS is known to hold records that this copy lacks."""
        self._journal = bus.thread_log(agent, thread_id)
        self._bookmark = Bookmark(self._journal)
        self._headers = {
            AGENT_HEADER: escape_header(agent),
            THREAD_HEADER: escape_header(thread_id),
        }
        self._assembler = Assembler()
        self._appending = asyncio.Lock()
        self._listeners: list[Callable[[], None]] = []

    @property
    def seq(self) -> int:
        """The sequence of the last record that this copy has."""
        return self._bookmark.position.seq

    def offer(self, stored: StoredMessage) -> None:
        """Apply a record that NATS pushed to this process, if it is the next one."""
        is_checked = not self._bookmark.needs_check
        if is_checked and stored.seq <= self.seq:
            return
        if is_checked and int(stored.headers[AFTER_HEADER]) == self.seq:
            self._absorb(stored)
        else:
            self.behind = True
            self._notify()

    async def refresh(self) -> Thread:
        """The thread with every record that was stored before this call."""
        if self._bookmark.needs_check:
            await self.check_history()
        self.behind = False
        try:
            more, is_cold = True, len(self.thread.runs) <= 1
            while more:
                page, more = await self._journal.page(self.seq, 0 if is_cold else 1000)
                self._absorb_new(page)
                if more and is_cold and self.thread.runs:
                    self._absorb_new(await read_segments(self.bus, self.thread))
                is_cold = False
        except BaseException:
            self.behind = True
            raise
        return self.thread

    async def append(self, decide: Decision) -> int | None:
        """Store the record that `decide` builds from the thread, and return its sequence.

        The first try uses the cached thread, since a stale one only fails the compare-and-swap. If
        `decide` returns None for a freshly read thread, nothing is stored.
        """
        async with self._appending:
            fresh = self.behind or self._bookmark.needs_check
            if fresh:
                await self.refresh()
            while True:
                record = decide(self.thread)
                if record is None and fresh:
                    return None
                after = self.seq
                if record is not None:
                    try:
                        return await self._store(record, after)
                    except Conflict:
                        if fresh:
                            await asyncio.sleep(random.uniform(0, 0.02))
                await self.refresh()
                if record is not None and self.seq == after:
                    await self.check_history()
                    await self.refresh()
                fresh = True

    async def follow(self, changed: Callable[[], None]) -> Unsubscribe:
        """Call `changed` on each new record. Pushes can be lost, so also `refresh` at times."""

        def reconnected() -> None:
            self.behind = True
            changed()

        async def stop() -> None:
            self.bus.on_reconnect.discard(reconnected)
            self._listeners.remove(changed)
            await unsubscribe()

        subject = self.bus.subjects.of("log", self.thread.agent, self.thread.id)
        unsubscribe = await self.bus.subscribe(subject, self._receive)
        self._listeners.append(changed)
        self.bus.on_reconnect.add(reconnected)
        return stop

    async def _receive(self, message: Incoming) -> None:
        self.offer(republished(message))

    async def _store(self, record: Record, after: int) -> int:
        headers = self._headers | ({WAKE_HEADER: "1"} if self._wakes(record) else {})
        if isinstance(record, Scheduled):
            headers[DUE_HEADER] = str(record.due)
        headers[SUMMARY_HEADER] = str(summary_after(self.thread, record))
        data, thread = encode_record(record), self.thread
        await queues_checked(self.bus, thread.agent)
        seq = await self._journal.append(data, after, headers)
        if self.seq < seq:
            self._bookmark.position = Position(seq, self._journal.last_write)
            self._apply(seq, record, len(data))
        count_record(thread, record)
        return seq

    def _wakes(self, record: Record) -> bool:
        """Whether a worker must act on the thread when the record is delivered."""
        if isinstance(record, Claimed):
            # A claim without a lease leaves nothing to redeliver if its owner dies.
            return record.lease is None
        if isinstance(record, Imported | Patched | Note | Rewritten):
            return False
        if isinstance(record, Ended):
            claim = self.thread.by_id[record.run].claim
            return len(self.thread.pending) > 1 or claim is None or claim.lease is None
        return True

    def _absorb_new(self, messages: list[StoredMessage]) -> None:
        for stored in messages:
            if stored.seq > self.seq:
                self._absorb(stored)

    def _absorb(self, stored: StoredMessage) -> None:
        entry = self._assembler.feed(stored)
        record = decode_record(entry.data, format_of(entry)) if entry else None
        if (after := int(stored.headers[AFTER_HEADER])) != self.seq:
            # Records before this one are gone. Either a purge is under way and its tombstone
            # follows, or NATS lost them.
            self._start_over().damaged = after != 0
        self._bookmark.position = Position.of(stored)
        if entry and record:
            self._apply(entry.seq, record, len(entry.data))

    def _apply(self, seq: int, record: Record, size: int) -> None:
        if isinstance(record, Deleted):
            self._start_over(record)
        elif isinstance(record, Rewritten):
            self._start_over()
            self._take(seq, record, size)
        elif not self.thread.damaged:
            self._take(seq, record, size)
        self._notify()

    def _take(self, seq: int, record: Record, size: int) -> None:
        self.thread.apply(seq, record)
        # Values are held as text and as the joined JSON, and NATS may have only quotes of them.
        values = (r.values for r in records_in(record) if isinstance(r, Ended) and r.values)
        self._resize(self.size + size + 2 * sum(len(stored.text) for stored in values))

    def _start_over(self, tombstone: Deleted | None = None) -> Thread:
        old = self.thread
        if old.runs or old.damaged:
            old.deleted, self.thread = True, Thread(old.agent, old.id)
        self.thread.tombstone = tombstone
        self._resize(_THREAD_OVERHEAD)
        return self.thread

    def _resize(self, size: int) -> None:
        self.size = size
        if self._on_resize:
            self._on_resize(self)

    def _notify(self) -> None:
        for listener in self._listeners:
            listener()

    async def check_history(self) -> None:
        """Start again if the broker no longer holds what is cached: its data may be gone."""
        thread = self.thread
        if not await self._bookmark.check() and self.thread is thread:
            self._start_over()
            self._bookmark.position = START
            self._notify()


class RecordedLog(ThreadLog):
    """A log that also keeps its thread's records, for those who write them elsewhere."""

    def __init__(self, bus: Bus, agent: str, thread_id: str) -> None:
        super().__init__(bus, agent, thread_id)
        self.records: list[Record] = []

    def _take(self, seq: int, record: Record, size: int) -> None:
        super()._take(seq, record, size)
        self.records += records_in(record)

    def _start_over(self, tombstone: Deleted | None = None) -> Thread:
        self.records = []
        return super()._start_over(tombstone)
