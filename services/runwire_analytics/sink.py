"""The sink: it reads the events stream in order, and writes each run once it has ended.

Its position is kept with its files, not in NATS, so the two cannot disagree.
"""

import asyncio
import logging
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from runwire.agui.events import decode_known
from runwire.errors import SetupError
from runwire.folder_lock import lock_folder
from runwire.http_server import serve_probes
from runwire.nats.headers import KEY_HEADER, WRITE_HEADER
from runwire.nats.journal import Journal, StoredMessage
from runwire.storage.bus import Bus
from runwire.storage.headers import ACCEPTED_HEADER
from runwire.storage.run_events import Batch, Batcher, batches_until, ids_of
from runwire.tasks import until_first_ends, until_stopped
from runwire_analytics import files
from runwire_analytics.files import Gap, Place, Progress
from runwire_analytics.rows import FinishedRun, Row, rows_of
from runwire_analytics.schema import FORMAT_VERSION, SCHEMAS
from runwire_analytics.settings import SinkSettings

log = logging.getLogger("runwire.analytics")

_PAGE = 4000
_IDLE_WAIT = 0.2
_WRITE_EVERY = 2.0
_MOST_ROWS = 10_000
# Of open runs, and of ended ones that wait to be written. An open run beyond it is read again.
_MOST_BYTES = 32 << 20


@dataclass(slots=True)
class _OpenRun:
    batcher: Batcher
    batches: list[Batch] = field(default_factory=list)
    size: int = 0


async def serve(settings: SinkSettings, stop: asyncio.Event) -> None:
    folder = Path(settings.dir).expanduser()
    with lock_folder(folder, "runwire analytics sink", "--dir"):
        bus = Bus(settings, "analytics")
        sinks: list[Sink] = []
        files.read_progress(folder)  # A folder that cannot be used is refused before connecting.

        async def follow() -> None:
            await bus.open()
            log.info("Sink writes to %s", folder)
            for shard in range(len(bus.shards["events"])):
                sinks.append(Sink(bus, folder, shard, content=settings.content))
            await until_first_ends(*(sink.follow() for sink in sinks), bus.until_closed())

        try:
            async with serve_probes(settings, lambda: bus.connected):
                await until_stopped(follow(), stop)
            for sink in sinks:
                sink.write()
        except OSError as error:
            raise SetupError(f"Cannot write to {folder}: {error.strerror or error}.") from None
        finally:
            await bus.close()


class Sink:
    def __init__(self, bus: Bus, folder: Path, shard: int, *, content: bool) -> None:
        """It reads one shard of the events, and has files of its own."""
        self._shard, kind = shard, bus.shards["events"][shard]
        self._bus = bus
        self._folder = folder
        self._content = content
        self._journal = Journal(bus, kind, bus.subjects.under(kind))
        self._progress = files.read_progress(folder, shard) or Progress(format=FORMAT_VERSION)
        self._open: dict[str, _OpenRun] = {}
        self._open_bytes = 0
        self._rows: dict[str, list[tuple[Place, Row]]] = {table: [] for table in SCHEMAS}
        self._row_bytes = 0
        self._written: tuple[int, int | None] | None = None
        self._written_at = 0.0

    async def follow(self) -> None:
        checked_on = 0
        while True:
            if checked_on != self._bus.connects:
                checked_on = self._bus.connects
                await self._check_store()
            page, more = await self._journal.page(self._progress.seq or 0, _PAGE)
            await self._check_for_gap(page)
            if checked_on != self._bus.connects:
                continue
            for stored in page:
                if batches := self._take(stored):
                    await self._finish(stored, batches)
                self._progress.seq = stored.seq
                self._progress.write = stored.headers[WRITE_HEADER]
            full = sum(map(len, self._rows.values())) > _MOST_ROWS or self._row_bytes > _MOST_BYTES
            if full or time.monotonic() > self._written_at + _WRITE_EVERY:
                self.write()
            if not more:
                await asyncio.sleep(_IDLE_WAIT)

    def write(self) -> None:
        place = self._progress.store, self._progress.seq
        if place != self._written:
            # `runs` goes last, so a query that finds a run finds its calls.
            for table, rows in reversed(self._rows.items()):
                files.add_rows(self._folder, self._shard, table, rows)
                rows.clear()
            files.save_progress(self._folder, self._shard, self._progress)
            self._written, self._written_at, self._row_bytes = place, time.monotonic(), 0

    def _take(self, stored: StoredMessage) -> list[Batch] | None:
        """What is at hand of a run, once this message has ended it."""
        key = stored.headers[KEY_HEADER]
        run = self._open.get(key) or self._open.setdefault(key, _OpenRun(Batcher(key)))
        batch = run.batcher.feed(stored)
        if batch is None:
            return None
        run.batches.append(batch)
        if batch.ends_run:
            self._open_bytes -= self._open.pop(key).size
            return run.batches
        run.size += (size := len(batch.lines) + 200)
        self._open_bytes += size
        while self._open_bytes > _MOST_BYTES:
            self._open_bytes -= self._open.pop(next(iter(self._open))).size
        return None

    async def _finish(self, last: StoredMessage, batches: list[Batch]) -> None:
        if not _is_whole(batches):
            batches = max(await batches_until(self._bus, last), batches, key=len)
        lines = b"".join(batch.lines for batch in batches)
        run = FinishedRun(
            *ids_of(last),
            trace_id=last.headers["traceparent"].split("-")[1],
            accepted_at=int(last.headers[ACCEPTED_HEADER]),
            events=decode_known(lines),
            complete=_is_whole(batches),
        )
        progress, ended = self._progress, run.events[-1].timestamp or 0
        if ended <= progress.known_until:
            return
        progress.newest_end = max(progress.newest_end, ended)
        self._row_bytes += len(lines) if self._content else 0
        place = Place(progress.store, last.seq)
        for table, rows in rows_of(run, content=self._content).items():
            self._rows[table] += [(place, row) for row in rows]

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
                "Retention outran the sink: %d messages of events expired, or were deleted with"
                " their threads, before it read them. Their runs are missing or incomplete.",
                gap.messages,
            )
        progress.seq = max(progress.seq or 0, before)

    async def _check_store(self) -> None:
        """NATS may have come back empty, or from an older backup."""
        progress = self._progress
        if not progress.seq:
            return
        found = await self._journal.at(progress.seq)
        shorter = (await self._journal.stream_state())["last_seq"] < progress.seq
        if shorter or (found and found.headers[WRITE_HEADER] != progress.write):
            log.warning("This is not the stream that the sink read. It starts at its beginning.")
            self._open, self._open_bytes = {}, 0
            progress.store, progress.seq = progress.store + 1, None
            progress.known_until = progress.newest_end
            self.write()


def _is_whole(batches: list[Batch]) -> bool:
    return sum(batch.end - batch.offset for batch in batches) == batches[-1].end
