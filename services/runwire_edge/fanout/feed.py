"""A run's feed: one NATS subscription and one SSE framing, for any number of viewers.

The rules:

1. Every viewer has a cursor, which counts the events that it has been sent.
2. A live batch is written straight to each viewer whose cursor is at its start, if that viewer's
   socket can take it without waiting. The batch also goes into a small cache.
3. Any other viewer fetches its next batch itself: from the cache, or else from the stream.
4. On a reconnect to NATS and at each keep-alive, the edge checks the stream for further events.

This is enough because a batch is only ever sent at a viewer's cursor, so there are no gaps and no
repeats. A late join, a lost live message and a slow viewer are all rule 3, and no viewer waits for
another. A lost message is revealed by the next one, or by rule 4 if it was the last.
"""

import asyncio
import sys
import weakref
from dataclasses import dataclass

from msgspec.structs import replace

from runwire.agui.events import decode_lines
from runwire.core.cursor import Cursor
from runwire.nats.fast_client import Incoming
from runwire.nats.headers import WRITE_HEADER
from runwire.nats.journal import StoredMessage, republished
from runwire.storage.run_events import Batch, Batcher, EventsGone, RunEvents
from runwire_edge.fanout.dialect import STANDARD, Dialect
from runwire_edge.fanout.sse import frame_stored, frame_translated
from runwire_edge.fanout.viewer import Viewer

_CACHE_BYTES = 1 << 20
_FAILED = b'{"type":"RUN_ERROR"'


class FramedBatch:
    """A batch of events as SSE frames, made once for each dialect."""

    def __init__(self, key: str, batch: Batch) -> None:
        lines = batch.lines.split(b"\n")[:-1]
        self.batch = batch
        self.start = Cursor(key, batch.first - 1, batch.offset)
        self.failed = lines[-1].startswith(_FAILED)
        self.terminal = batch.ends_run
        self.frames = frame_stored(lines, self.start)
        self._translated: dict[Dialect, bytes] = {}

    def frames_after(self, seen: int, dialect: Dialect) -> bytes:
        if seen != self.start.seen:
            events = decode_lines(self.batch.lines)[seen - self.start.seen :]
            return frame_translated(events, self.start._replace(seen=seen), dialect)
        if dialect is STANDARD:
            return self.frames
        if dialect not in self._translated:
            events = decode_lines(self.batch.lines)
            self._translated[dialect] = frame_translated(events, self.start, dialect)
        return self._translated[dialect]


@dataclass(slots=True)
class _Follower:
    after: int
    seen: int
    behind: asyncio.Future[None]


class RunFeed:
    def __init__(self) -> None:
        self.received = 0
        """Bytes that came live."""
        self.events: RunEvents | None = None
        self._batcher = Batcher("")
        self._early: list[StoredMessage] = []
        self._known = 0
        self._cache: dict[int, FramedBatch] = {}
        self._cached_bytes = 0
        self._in_use: weakref.WeakValueDictionary[int, FramedBatch] = weakref.WeakValueDictionary()
        """Batches that have left the cache are still shared by the viewers that are at them."""
        self._newest: StoredMessage | None = None
        self._checked_on = 0
        self._lost = False
        self._followers: dict[Viewer, _Follower] = {}
        self._grew = asyncio.Event()
        self._reading = asyncio.Lock()

    def bind(self, events: RunEvents) -> None:
        """Attach the feed to its run. It may subscribe before the run exists, to miss nothing."""
        if self.events is None:
            self.events, self._batcher = events, Batcher(events.run.key)
            self._checked_on = events.bus.connects
            early, self._early = self._early, []
            for stored in early:
                self._take(stored)
                self._announce(events.count_at(stored))

    async def receive(self, message: Incoming) -> None:
        stored = republished(message)
        if self.events is None:
            self._early.append(stored)
            return
        if self._lost or (self._newest and self._checked_on != self.events.bus.connects):
            return  # `check_tail` follows a reconnect, and announces it.
        # The last batch is left to each viewer's own task, which then also ends its response.
        if (framed := self._take(stored)) and not framed.terminal:
            batch = framed.batch
            for viewer, follower in list(self._followers.items()):
                if follower.seen == batch.offset and await viewer.offer(
                    framed.frames_after(batch.offset, viewer.dialect)
                ):
                    follower.after, follower.seen = batch.seq, batch.end
        self._announce(self.events.count_at(stored))

    async def follow(self, viewer: Viewer, cursor: Cursor) -> Cursor:
        """Push live batches to a viewer until it misses one. Return its cursor at that point."""
        if cursor.seen < self._known or cursor.seen in self._cache:
            return cursor
        follower = self._followers[viewer] = _Follower(cursor.after, cursor.seen, asyncio.Future())
        try:
            await follower.behind
        finally:
            del self._followers[viewer]
        return Cursor(cursor.key, follower.after, follower.seen)

    async def check_tail(self) -> None:
        """Ask the stream how many events there are, in case the last live message was lost."""
        if self.events:
            await self._check_for_loss(self.events)
            self._announce(await self.events.count())
            if self.events.thread.deleted or self._lost:
                # The events are gone. Wake the waiting viewers, whose next read will then fail.
                self._announce(sys.maxsize)

    async def next(self, cursor: Cursor) -> list[FramedBatch]:
        """Wait for the batches that go on from a cursor. The first may begin before it."""
        while True:
            if self._lost:
                raise EventsGone(cursor.key)
            if framed := self._cache.get(cursor.seen):
                return [framed]
            if cursor.seen >= self._known:
                await self._grew.wait()
                continue
            async with self._reading:
                if cursor.seen not in self._cache:
                    return await self._read(cursor)

    async def _check_for_loss(self, events: RunEvents) -> None:
        """If NATS came back without events that viewers have, others will take their places."""
        connects, newest = events.bus.connects, self._newest
        if newest and connects != self._checked_on:
            found = await events.journal.at(newest.seq)
            if found is None or found.headers[WRITE_HEADER] != newest.headers[WRITE_HEADER]:
                self._lost = True
        self._checked_on = connects

    async def _read(self, cursor: Cursor) -> list[FramedBatch]:
        assert self.events is not None
        after, page = cursor.after, list[Batch]()
        while not page and (found := await self.events.page(after)):
            after, page = found[-1].seq, [batch for batch in found if batch.end > cursor.seen]
        if not page or page[0].offset > cursor.seen:
            raise EventsGone(self.events.journal.subject)
        return [self._cache.get(batch.offset) or self._keep(batch) for batch in page]

    def _take(self, stored: StoredMessage) -> FramedBatch | None:
        if (batch := self._batcher.feed(stored)) is None:
            return None
        self.received += len(batch.lines)
        if self.events and self._checked_on == self.events.bus.connects:
            self._newest = replace(stored, data=b"")
        return self._cache.get(batch.offset) or self._keep(batch)

    def _keep(self, batch: Batch) -> FramedBatch:
        assert self.events is not None
        framed = self._in_use.get(batch.offset) or FramedBatch(self.events.run.key, batch)
        self._in_use[batch.offset] = framed
        while self._cache and self._cached_bytes + len(framed.frames) > _CACHE_BYTES:
            self._cached_bytes -= len(self._cache.pop(next(iter(self._cache))).frames)
        self._cached_bytes += len(framed.frames)
        self._cache[batch.offset] = framed
        return framed

    def _announce(self, count: int) -> None:
        if count > self._known:
            self._known = count
            self._grew.set()
            self._grew.clear()
            for follower in self._followers.values():
                if follower.seen < count and not follower.behind.done():
                    follower.behind.set_result(None)
