"""A feed: one NATS subscription to one stream of a run, for any number of viewers.

The rules:

1. Every viewer has a cursor, which counts the lines that it has been sent.
2. A live batch is written straight to each viewer whose cursor is at its start, if that viewer's
   socket can take it without waiting. The batch also goes into a small cache.
3. Any other viewer fetches its next batch itself: from the cache, or else from the stream. So does
   every viewer if the batch has differences, which `expansion.py` turns into frames.
4. On a reconnect to NATS and at each keep-alive, the edge checks the stream for further lines.

This is enough because a batch is only ever sent at a viewer's cursor, so there are no gaps and no
repeats. A late join, a lost live message and a slow viewer are all rule 3, and no viewer waits for
another. A lost message is revealed by the next one, or by rule 4 if it was the last.
"""

import asyncio
import sys
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import cached_property, partial

from runwire.core.cursor import Cursor
from runwire.nats.fast_client import Incoming
from runwire.nats.journal import StoredMessage, republished
from runwire.nats.positions import Bookmark, Position
from runwire.storage.runs.streams import Batch, Batcher, EventsGone, RunStream
from runwire_edge.fanout.expansion import Expander, Place
from runwire_edge.fanout.framer import Framer, SharedBatch
from runwire_edge.fanout.viewer import Viewer

_CACHE_BYTES = 512 << 10


class RunFeed:
    def __init__(self) -> None:
        self._stream: RunStream | None = None
        self._batcher = Batcher("")
        self._early: list[StoredMessage] = []
        """The live messages that came before the feed was bound."""
        self._received_bytes = 0
        self._known = 0
        """How many lines the stream is known to have."""
        self._knows_length = False
        self._cache: dict[int, SharedBatch] = {}
        self._cached_bytes = 0
        self._in_use: weakref.WeakValueDictionary[int, SharedBatch] = weakref.WeakValueDictionary()
        """Batches that have left the cache are still shared by the viewers that are at them."""
        self._bookmark: Bookmark
        self._lost = False
        self._followers: dict[Viewer, tuple[Place, asyncio.Future[None]]] = {}
        self._grew = asyncio.Event()
        self._reading = asyncio.Lock()

    @property
    def stream(self) -> RunStream:
        assert self._stream is not None, "The feed has not been bound."
        return self._stream

    @cached_property
    def _expander(self) -> Expander:
        return Expander(self.stream, self.batches_after)

    @property
    def has_deleted_thread(self) -> bool:
        return self._stream is not None and self._stream.thread.deleted

    async def bind(self, stream: RunStream, *, is_empty: bool = False) -> None:
        """Attach the feed to its run. It may subscribe before the run exists, to miss nothing.

        `is_empty` says that the stream had no line when the feed subscribed, which saves a read.
        """
        if self._stream is not None:
            if self._stream.run is not stream.run:
                raise EventsGone(stream.run.id)
            return
        self._stream, self._batcher = stream, Batcher(stream.run.key)
        self._bookmark = Bookmark(stream.journal)
        early, self._early = self._early, []
        for stored in early:
            self._take(stored)
            self._announce(stream.count_at(stored))
        if not is_empty:
            await self.check_tail()

    async def play(
        self,
        viewer: Viewer,
        cursor: Cursor,
        framer: Framer,
        frame_first: Callable[[SharedBatch], Awaitable[bytes]] | None = None,
    ) -> SharedBatch | None:
        """Send a viewer all lines after a cursor, until the stream ends. Raises `EventsGone`.

        `frame_first` frames the stream's first batch for this viewer alone. The result is the
        batch that ends the run, if there is such a batch and it was sent.
        """
        place, taken = Place(cursor, framer, has_all=not cursor.seen), self._received_bytes
        viewer.backlog = lambda: self._received_bytes - taken
        while place.cursor.seen != self.stream.length:
            if place.cursor.seen or not frame_first:
                await self._follow(viewer, place)
            if not (batches := await self.batches_after(place.cursor)):
                break
            for shared in batches:
                if shared.start.seen > (seen := place.cursor.seen):
                    raise EventsGone(cursor.key)
                taken = self._received_bytes
                if frame_first and not seen:
                    await viewer.send_built(partial(frame_first, shared))
                elif shared.has_differences:
                    await self._expander.send(viewer, place, shared)
                else:
                    data, place.framer = shared.framed(place.framer, seen)
                    await viewer.send(data)
                place.cursor = shared.end
                if shared.batch.ends_run:
                    return shared
        return None

    async def read(self, viewer: Viewer) -> AsyncIterator[bytes]:
        """All lines, batch by batch, for a viewer whose frames are its own. Raises `EventsGone`."""
        cursor, taken = Cursor(self.stream.run.key, 0, 0), self._received_bytes
        viewer.backlog = lambda: self._received_bytes - taken
        while cursor.seen != self.stream.length and (batches := await self.batches_after(cursor)):
            for shared in batches:
                if shared.start.seen != cursor.seen:
                    raise EventsGone(cursor.key)
                cursor, taken = shared.end, self._received_bytes
                yield shared.batch.lines
                if shared.batch.ends_run:
                    return

    async def batches_after(self, cursor: Cursor) -> list[SharedBatch]:
        """Wait for the batches that go on from a cursor. The first may begin before it.

        The list is empty if the stream is complete, and ends at the cursor.
        """
        while True:
            if self._lost:
                raise EventsGone(cursor.key)
            if shared := self._held(cursor.seen):
                return [shared]
            if cursor.seen < self._known:
                async with self._reading:
                    if not self._held(cursor.seen):
                        return await self._read(cursor)
            elif self._knows_length:
                return []
            elif self.stream.is_complete:
                length = self.stream.length
                self._announce(await self.stream.count() if length is None else length)
                self._knows_length = True
            else:
                await self._grew.wait()

    async def receive(self, message: Incoming) -> None:
        stored = republished(message)
        if self._stream is None:
            self._early.append(stored)
            return
        if self._lost or (self._bookmark.position.seq and self._bookmark.needs_check):
            return  # `check_tail` follows a reconnect, and announces what has come.
        # The last batch is left to each viewer's own task, which then also ends its response.
        if (shared := self._take(stored)) and not (shared.batch.ends_run or shared.has_differences):
            for viewer, (place, _) in list(self._followers.items()):
                if place.cursor.seen == shared.start.seen:
                    data, framer = shared.framed(place.framer, shared.start.seen)
                    if await viewer.offer(data):
                        place.cursor, place.framer = shared.end, framer
        self._announce(shared.batch.end if shared else self._stream.count_at(stored))

    def thread_changed(self) -> None:
        """Wake the viewers if a new record of the thread's log has completed the stream."""
        if self._stream and self._stream.is_complete:
            self._wake(behind=sys.maxsize)

    async def check_tail(self) -> None:
        """Ask the stream how many lines there are, in case the last live message was lost."""
        if self._stream is None:
            return
        # If NATS came back without lines that viewers have, other lines will take their places.
        if self._bookmark.needs_check and not await self._bookmark.check():
            self._lost = True
        self._announce(await self._stream.count())
        if self._stream.thread.deleted or self._lost:
            # The lines are gone. Wake the waiting viewers, whose next read will then fail.
            self._announce(sys.maxsize)

    async def _follow(self, viewer: Viewer, place: Place) -> None:
        """Have live batches pushed to a viewer, until it misses one or the stream is complete."""
        seen = place.cursor.seen
        if seen < self._known or seen in self._cache or self.stream.is_complete:
            return
        behind: asyncio.Future[None] = asyncio.Future()
        self._followers[viewer] = place, behind
        try:
            await behind
        finally:
            del self._followers[viewer]

    async def _read(self, cursor: Cursor) -> list[SharedBatch]:
        after, lacking = cursor.after, list[Batch]()
        while not lacking and (page := await self.stream.page(after)):
            after, lacking = page[-1].seq, [batch for batch in page if batch.end > cursor.seen]
        if not lacking or lacking[0].offset > cursor.seen:
            raise EventsGone(self.stream.journal.subject)
        return list(map(self._keep, lacking))

    def _take(self, stored: StoredMessage) -> SharedBatch | None:
        if (batch := self._batcher.feed(stored)) is None:
            return None
        self._received_bytes += len(batch.lines)
        if not self._bookmark.needs_check:
            self._bookmark.position = Position.of(stored)
        return self._keep(batch)

    def _held(self, offset: int) -> SharedBatch | None:
        return self._cache.get(offset) or self._in_use.get(offset)

    def _keep(self, batch: Batch) -> SharedBatch:
        if shared := self._cache.get(batch.offset):
            return shared
        is_new = batch.offset >= self._known
        in_use = None if is_new else self._in_use.get(batch.offset)
        shared = in_use or SharedBatch(self.stream.run.key, batch)
        while self._cache and self._cached_bytes + len(batch.lines) > _CACHE_BYTES:
            oldest = self._cache.pop(next(iter(self._cache)))
            self._in_use[oldest.batch.offset] = oldest
            self._cached_bytes -= len(oldest.batch.lines)
        self._cached_bytes += len(batch.lines)
        self._cache[batch.offset] = shared
        return shared

    def _announce(self, count: int) -> None:
        if count > self._known:
            self._known = count
            self._wake(behind=count)

    def _wake(self, *, behind: int) -> None:
        """Wake the viewers that fetch for themselves, and the followers with fewer lines."""
        self._grew.set()
        self._grew.clear()
        for place, woken in self._followers.values():
            if place.cursor.seen < behind and not woken.done():
                woken.set_result(None)
