"""The sink: it writes each run once it has ended, and each piece of feedback."""

import asyncio
import logging
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

import msgspec

from runwire.agui.events import decode_known
from runwire.errors import SetupError
from runwire.folder_lock import lock_folder
from runwire.http_server import serve_probes
from runwire.nats.headers import KEY_HEADER
from runwire.nats.journal import StoredMessage, check_format
from runwire.prices import Prices, read_overrides
from runwire.storage.bus import Bus
from runwire.storage.headers import (
    ACCEPTED_HEADER,
    EXCEPTION_HEADER,
    IMPORTED_HEADER,
    USER_HEADER,
    VERSION_HEADER,
)
from runwire.storage.outbox.feedback import Feedback
from runwire.storage.runs.streams import Batch, Batcher, batches_until, ids_of
from runwire.tasks import until_first_ends, until_stopped
from runwire_analytics import files
from runwire_analytics.erasing import Eraser
from runwire_analytics.rows import FinishedRun, rows_of
from runwire_analytics.settings import SinkSettings
from runwire_analytics.stream_reader import StreamReader

log = logging.getLogger("runwire.analytics")

# Of the events of open runs. A run beyond it is read again when it ends.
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
        sinks: list[StreamReader] = []
        prices = Prices(read_overrides(settings.prices))
        files.read_progress(folder)  # A folder that cannot be used is refused before connecting.

        async def follow() -> None:
            await bus.open()
            log.info("Sink writes to %s", folder)
            for shard in bus.shards["events"]:
                sinks.append(RunReader(bus, folder, shard, prices, content=settings.content))
            sinks.append(FeedbackReader(bus, folder, "feedback"))
            followers = [sink.follow() for sink in sinks]
            await until_first_ends(
                *followers, Eraser(bus, folder, sinks).follow(), bus.until_closed()
            )

        try:
            async with serve_probes(settings, lambda: bus.connected):
                await until_stopped(follow(), stop)
            for sink in sinks:
                sink.write()
        except OSError as error:
            raise SetupError(f"Cannot write to {folder}: {error.strerror or error}.") from None
        finally:
            await bus.close()


class FeedbackReader(StreamReader):
    async def _take(self, stored: StoredMessage) -> None:
        check_format(stored)
        feedback = msgspec.json.decode(stored.data, type=Feedback)
        rows = {"feedback": [msgspec.structs.asdict(feedback)]}
        self._add(stored, feedback.given_at, rows, len(stored.data))


class RunReader(StreamReader):
    def __init__(
        self, bus: Bus, folder: Path, shard: str, prices: Prices, *, content: bool
    ) -> None:
        super().__init__(bus, folder, shard)
        self._prices = prices
        self._content = content
        self._open: dict[tuple[int, str], _OpenRun] = {}
        self._open_bytes = 0

    async def _take(self, stored: StoredMessage) -> None:
        if IMPORTED_HEADER in stored.headers:
            return
        key = self._progress.store, stored.headers[KEY_HEADER]
        run = self._open.get(key) or self._open.setdefault(key, _OpenRun(Batcher(key[1])))
        if (batch := run.batcher.feed(stored)) is None:
            return
        run.batches.append(batch)
        if batch.ends_run:
            self._open_bytes -= self._open.pop(key).size
            await self._finish(stored, run.batches)
            return
        run.size += (size := len(batch.lines) + 200)
        self._open_bytes += size
        while self._open_bytes > _MOST_BYTES:
            self._open_bytes -= self._open.pop(next(iter(self._open))).size

    async def _finish(self, last: StoredMessage, batches: list[Batch]) -> None:
        if not _is_whole(batches):
            batches = max(await batches_until(self._bus, last), batches, key=len)
        lines = b"".join(batch.lines for batch in batches)
        user, version, exception = (
            unquote(last.headers.get(name, "")) or None
            for name in (USER_HEADER, VERSION_HEADER, EXCEPTION_HEADER)
        )
        run = FinishedRun(
            *ids_of(last),
            trace_id=last.headers["traceparent"].split("-")[1],
            accepted_at=int(last.headers[ACCEPTED_HEADER]),
            events=decode_known(lines),
            complete=_is_whole(batches),
            user_id=user,
            agent_version=version,
            exception_type=exception,
        )
        tables = rows_of(run, self._prices, content=self._content)
        self._add(last, run.events[-1].timestamp or 0, tables, len(lines) if self._content else 0)


def _is_whole(batches: list[Batch]) -> bool:
    return sum(batch.end - batch.offset for batch in batches) == batches[-1].end
