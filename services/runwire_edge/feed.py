"""One run's events in an edge: one subscription, framed once, for any number of viewers.

Live messages only fill a small cache. A viewer that does not find its next batch there reads it
from the stream, so a late join, a lost message and a slow viewer are all one case.
"""

import asyncio
from typing import NamedTuple

from runwire.bus.connection import Incoming
from runwire.bus.events import Batch, Batcher, EventsGone, RunEvents
from runwire.bus.journal import Stored, republished
from runwire_edge.sse import Cursor, frame_stored

_CACHE_BYTES = 1 << 20
_TERMINALS = (b'{"type":"RUN_FINISHED"', b'{"type":"RUN_ERROR"')


class Framed(NamedTuple):
    batch: Batch
    frames: bytes
    terminal: bool

    def frames_after(self, cursor: Cursor) -> bytes:
        batch = self.batch
        if cursor.seen == batch.offset:
            return self.frames
        lines = batch.lines.split(b"\n")[cursor.seen - batch.offset : -1]
        return frame_stored(lines, Cursor(cursor.key, batch.first - 1, cursor.seen))


class Feed:
    def __init__(self) -> None:
        self.received = 0
        """Bytes that came live."""
        self.events: RunEvents | None = None
        self._batcher = Batcher("")
        self._early: list[Stored] = []
        self._known = 0
        self._cache: dict[int, Framed] = {}
        self._cached_bytes = 0
        self._news = asyncio.Event()
        self._reading = asyncio.Lock()

    def bind(self, events: RunEvents) -> None:
        """Say which run this is. The subscription may come first, so that it misses nothing."""
        if self.events is None:
            self.events, self._batcher = events, Batcher(events.run.key)
            early, self._early = self._early, []
            for stored in early:
                self._take(stored)

    async def receive(self, message: Incoming) -> None:
        if self.events:
            self._take(republished(message))
        else:
            self._early.append(republished(message))

    async def check_tail(self) -> None:
        """A lost last message has no successor to reveal it."""
        if self.events:
            self._announce(await self.events.count())

    async def next(self, cursor: Cursor) -> list[Framed]:
        """Wait for the batches that go on from a cursor. The first may begin before it."""
        while True:
            if framed := self._cache.get(cursor.seen):
                return [framed]
            if cursor.seen >= self._known:
                await self._news.wait()
                continue
            async with self._reading:
                if cursor.seen not in self._cache:
                    return await self._read(cursor)

    async def _read(self, cursor: Cursor) -> list[Framed]:
        assert self.events is not None
        after, page = cursor.after, list[Batch]()
        while not page and (found := await self.events.page(after)):
            after, page = found[-1].seq, [batch for batch in found if batch.end > cursor.seen]
        if not page or page[0].offset > cursor.seen:
            raise EventsGone(self.events.journal.subject)
        return [self._cache.get(batch.offset) or self._keep(batch) for batch in page]

    def _take(self, stored: Stored) -> None:
        assert self.events is not None
        if batch := self._batcher.feed(stored):
            self.received += len(batch.lines)
            if batch.offset not in self._cache:
                self._keep(batch)
        self._announce(self.events.count_at(stored))

    def _keep(self, batch: Batch) -> Framed:
        assert self.events is not None
        lines = batch.lines.split(b"\n")[:-1]
        frames = frame_stored(lines, Cursor(self.events.run.key, batch.first - 1, batch.offset))
        while self._cache and self._cached_bytes + len(frames) > _CACHE_BYTES:
            self._cached_bytes -= len(self._cache.pop(next(iter(self._cache))).frames)
        self._cached_bytes += len(frames)
        self._cache[batch.offset] = Framed(batch, frames, lines[-1].startswith(_TERMINALS))
        return self._cache[batch.offset]

    def _announce(self, count: int) -> None:
        if count > self._known:
            self._known = count
            self._news.set()
            self._news.clear()
