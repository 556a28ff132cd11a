"""Thread logs, cached and kept current by reading only their tails."""

import asyncio
import random
import weakref
from collections.abc import Callable

from cachetools import LRUCache

from runwire.bus import names
from runwire.bus.driver import Incoming, Unsubscribe
from runwire.bus.jetstream import Bus
from runwire.bus.journal import Assembler, Conflict, Journal, Stored, republished
from runwire.bus.summary import summary_after, summary_of
from runwire.protocol.records import (
    Claimed,
    Deleted,
    Ended,
    Imported,
    Record,
    decode_record,
    encode_record,
)
from runwire.protocol.thread import Thread
from runwire.telemetry.metrics import count_record

_CACHE_BYTES = 64 << 20
# Far above its real size, which holds the cache to a thousand threads.
_THREAD_OVERHEAD = 64 << 10

Decision = Callable[[Thread], Record | None]


class ThreadLog:
    def __init__(self, bus: Bus, agent: str, thread_id: str) -> None:
        self.bus = bus
        self.thread = Thread(agent, thread_id)
        self.size = _THREAD_OVERHEAD
        self.behind = False
        """A record was announced that does not follow the last one here."""
        self._seq = 0
        self._journal = Journal(bus, "threads", bus.names.subject("threads", agent, thread_id))
        self._headers = {names.AGENT: names.escape(agent), names.THREAD: names.escape(thread_id)}
        self._assembler = Assembler()
        self._appending = asyncio.Lock()
        self._listeners: list[Callable[[], None]] = []
        self._checked_on = bus.connects

    def offer(self, stored: Stored) -> None:
        """Take a message that came by itself, which saves reading it."""
        if stored.seq <= self._seq:
            return
        if int(stored.headers[names.AFTER]) == self._seq:
            self._absorb(stored)
        else:
            self.behind = True
            self._notify()

    async def refresh(self) -> Thread:
        """The thread with every record that was stored before this call."""
        if self._checked_on != self.bus.connects:
            await self._check_history()
        self.behind = False
        try:
            more = True
            while more:
                page, more = await self._journal.page(self._seq)
                for stored in page:
                    if stored.seq > self._seq:
                        self._absorb(stored)
        except BaseException:
            self.behind = True
            raise
        return self.thread

    async def append(self, decide: Decision) -> int | None:
        """Store the record that `decide` makes of the thread, and give its sequence.

        The first try trusts the cache, since a stale one only fails the compare-and-swap.
        A decision to write nothing counts only once it is made on a fresh thread.
        """
        async with self._appending:
            fresh = self.behind or self._checked_on != self.bus.connects
            if fresh:
                await self.refresh()
            while True:
                record = decide(self.thread)
                if record is None and fresh:
                    return None
                after = self._seq
                if record is not None:
                    try:
                        return await self._store(record, after)
                    except Conflict:
                        if fresh:
                            await asyncio.sleep(random.uniform(0, 0.02))
                await self.refresh()
                if record is not None and self._seq == after:
                    await self._check_history()
                    await self.refresh()
                fresh = True

    async def follow(self, changed: Callable[[], None]) -> Unsubscribe:
        """Hear of new records. A message can be lost, so a follower also refreshes now and then."""

        def reconnected() -> None:
            self.behind = True
            changed()

        async def stop() -> None:
            self.bus.on_reconnect.discard(reconnected)
            self._listeners.remove(changed)
            await unsubscribe()

        subject = self.bus.names.subject("log", self.thread.agent, self.thread.id)
        unsubscribe = await self.bus.subscribe(subject, self._receive)
        self._listeners.append(changed)
        self.bus.on_reconnect.add(reconnected)
        return stop

    async def _receive(self, message: Incoming) -> None:
        self.offer(republished(message))

    async def _store(self, record: Record, after: int) -> int:
        headers = self._headers | ({names.WAKE: "1"} if self._wakes(record) else {})
        headers[names.SUMMARY] = str(summary_after(self.thread, record))
        data, thread = encode_record(record), self.thread
        seq = await self._journal.append(data, after, headers)
        if self._seq < seq:
            self._seq = seq
            self._apply(seq, record, len(data))
        count_record(thread, record)
        return seq

    def _wakes(self, record: Record) -> bool:
        """Whether a worker must look at the thread when the record is delivered."""
        if isinstance(record, Claimed):
            # A claim without a lease leaves nothing to redeliver if its owner dies.
            return record.lease is None
        if isinstance(record, Imported):
            return False
        if isinstance(record, Ended):
            claim = self.thread.by_id[record.run].claim
            return len(self.thread.pending) > 1 or claim is None or claim.lease is None
        return True

    def _absorb(self, stored: Stored) -> None:
        entry = self._assembler.feed(stored)
        record = decode_record(entry.data) if entry else None
        if (after := int(stored.headers[names.AFTER])) != self._seq:
            # A clean-up is under way, and its tombstone follows. Otherwise the store lost them.
            self._start_over().damaged = after != 0
        self._seq = stored.seq
        if entry and record:
            self._apply(entry.seq, record, len(entry.data))

    def _apply(self, seq: int, record: Record, size: int) -> None:
        if isinstance(record, Deleted):
            self._start_over(record)
        elif not self.thread.damaged:
            self.thread.apply(seq, record)
            self.size += size
        self._notify()

    def _start_over(self, tombstone: Deleted | None = None) -> Thread:
        old = self.thread
        if old.runs or old.damaged:
            old.deleted, self.thread = True, Thread(old.agent, old.id)
        self.thread.tombstone, self.size = tombstone, _THREAD_OVERHEAD
        return self.thread

    def _notify(self) -> None:
        for listener in self._listeners:
            listener()

    async def _check_history(self) -> None:
        """Start again if the broker no longer holds what is cached: its data may be gone."""
        connects, seq, thread = self.bus.connects, self._seq, self.thread
        if seq and not await self._still_stored(seq, thread) and self.thread is thread:
            self._start_over()
            self._seq = 0
            self._notify()
        self._checked_on = connects

    async def _still_stored(self, seq: int, thread: Thread) -> bool:
        last = await self._journal.next(seq - 1)
        if last is None or last.seq != seq:
            return False
        return not thread.runs or summary_of(last).incarnation == thread.incarnation


class Threads:
    """One log for each thread in use, and as many recent ones as fit."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._in_use: weakref.WeakValueDictionary[tuple[str, str], ThreadLog]
        self._in_use = weakref.WeakValueDictionary()
        self._recent: LRUCache[tuple[str, str], ThreadLog]
        self._recent = LRUCache(_CACHE_BYTES, lambda log: min(log.size, _CACHE_BYTES))

    def get(self, agent: str, thread_id: str) -> ThreadLog:
        key = (agent, thread_id)
        log = self._in_use.get(key) or ThreadLog(self._bus, agent, thread_id)
        self._in_use[key] = self._recent[key] = log
        return log
