"""Reads one stream in order, and writes the rows that it gives.

Its position is kept with its files, not in NATS, so the two cannot disagree.
"""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from datetime import UTC, datetime
from pathlib import Path

from runwire.nats.journal import Journal, StoredMessage
from runwire.nats.positions import Position
from runwire.nats.tail import Tail
from runwire.storage.bus import Bus
from runwire_analytics import files
from runwire_analytics.files import Gap, Place, Progress
from runwire_analytics.rows import Row
from runwire_analytics.schema import FORMAT_VERSION, SCHEMAS

log = logging.getLogger("runwire.analytics")

_PAGE = 4000
_IDLE_WAIT = 0.2
_WRITE_EVERY = 2.0
_MOST_ROWS = 10_000
_MOST_BYTES = 32 << 20


class StreamReader(ABC):
    def __init__(self, bus: Bus, folder: Path, kind: str) -> None:
        self._bus = bus
        self._folder = folder
        self._kind = kind
        self._journal = Journal.of_stream(bus, kind)
        self._progress = files.read_progress(folder, kind) or Progress(format=FORMAT_VERSION)
        self._rows: dict[str, list[tuple[Place, Row]]] = {table: [] for table in SCHEMAS}
        self._row_bytes = 0
        self._written: tuple[int, int | None] | None = None
        self._written_at = 0.0
        self._reached = asyncio.Condition()
        self._passes = 0
        """How often it has come to the end of its stream."""

    @abstractmethod
    async def _take(self, stored: StoredMessage) -> None:
        """Call `_add` with the rows that a message completes, if any."""

    def _add(self, last: StoredMessage, at: int, tables: dict[str, list[Row]], size: int) -> None:
        """`at` is when they came about, by which they are recognised in a restored stream."""
        progress = self._progress
        if at > progress.known_until:
            progress.newest_end = max(progress.newest_end, at)
            self._row_bytes += size
            place = Place(progress.store, last.seq)
            for table, rows in tables.items():
                self._rows[table] += [(place, row) for row in rows]

    async def follow(self) -> None:
        progress = self._progress
        after = Position(progress.seq or 0, progress.write)
        tail = Tail(
            self._journal,
            self._take_page,
            self._start_over,
            after=after,
            page_size=_PAGE,
            expires=True,
        )
        while True:
            await tail.catch_up(await self._journal.last_seq())
            if progress.seq is None:
                await self._check_for_gap([])
            self._write_if_due()
            async with self._reached:
                self._passes += 1
                self._reached.notify_all()
            await asyncio.sleep(_IDLE_WAIT)

    async def write_all(self) -> None:
        """Wait until the files have all that the stream holds now."""
        enough = self._passes + 2  # The pass in progress may end at an earlier message.
        async with self._reached:
            await self._reached.wait_for(lambda: self._passes >= enough)
        self.write()

    async def _take_page(self, page: list[StoredMessage]) -> None:
        await self._check_for_gap(page)
        for stored in page:
            await self._take(stored)
            self._progress.seq, self._progress.write = Position.of(stored)
        self._write_if_due()

    def _write_if_due(self) -> None:
        full = sum(map(len, self._rows.values())) > _MOST_ROWS or self._row_bytes > _MOST_BYTES
        if full or time.monotonic() > self._written_at + _WRITE_EVERY:
            self.write()

    def write(self) -> None:
        place = self._progress.store, self._progress.seq
        if place != self._written:
            # `runs` goes last, so a query that finds a run finds its calls.
            for table, rows in reversed(self._rows.items()):
                files.add_rows(self._folder, self._kind, table, rows)
                rows.clear()
            files.save_progress(self._folder, self._kind, self._progress)
            self._written, self._written_at, self._row_bytes = place, time.monotonic(), 0

    async def _check_for_gap(self, page: list[StoredMessage]) -> None:
        progress = self._progress
        if page and progress.seq is not None and page[0].seq == progress.seq + 1:
            return
        first = (await self._journal.stream_state())["first_seq"]
        before = max(0, min([first, *(stored.seq for stored in page[:1])]) - 1)
        if progress.seq is not None and before > progress.seq:
            gap = Gap(datetime.now(UTC).isoformat("T", "seconds"), before - progress.seq)
            progress.gaps = [*progress.gaps[-99:], gap]
            log.warning(
                "Retention outran the sink: %d messages of %s expired, or were deleted with"
                " their threads, before it read them. Their runs are missing or incomplete.",
                gap.messages,
                self._kind,
            )
        progress.seq = max(progress.seq or 0, before)

    async def _start_over(self) -> None:
        """NATS has come back empty, or from an older backup."""
        log.warning("This is not the stream that the sink read. It starts at its beginning.")
        progress = self._progress
        progress.store, progress.seq = progress.store + 1, None
        progress.known_until = progress.newest_end
        self.write()
