"""Removes the rows of erased users from the files.

A notice is applied only once every reader has come as far as its stream was then. So no row of that
user can be written afterwards, however long the sink was down.
"""

import asyncio
import logging
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from runwire.nats.journal import Journal, StoredMessage
from runwire.nats.positions import Position
from runwire.nats.tail import Tail
from runwire.storage.bus import Bus
from runwire.storage.outbox.erased import Erased, decode_erased, digest_of
from runwire_analytics import files
from runwire_analytics.files import Progress
from runwire_analytics.schema import FORMAT_VERSION, SCHEMAS
from runwire_analytics.stream_reader import StreamReader

log = logging.getLogger("runwire.analytics")

_KIND = "erased"
_LOOK_EVERY = 1.0
# A run's end is timed by a worker, and a thread's creation and erasure by edges.
_CLOCK_ERROR = 1.0


class ErasedRows:
    """Tells the rows that some notices mean."""

    def __init__(self, notices: Sequence[Erased]) -> None:
        self._users = {notice.user: notice.at for notice in notices if notice.user}
        self._threads: dict[tuple[str, str], list[tuple[float, float]]] = {}
        for notice in notices:
            for thread in notice.threads:
                lives = self._threads.setdefault((thread.agent, thread.thread_id), [])
                lives.append((thread.created - _CLOCK_ERROR, notice.at))

    def among(self, table: pa.Table) -> list[bool]:
        """For each row, whether it is to go. A file of 0.1.0 has no `user_id`."""
        has_users = "user_id" in table.column_names
        users = table["user_id"].to_pylist() if has_users else [None] * len(table)
        erased_at = {user: self._users.get(digest_of(user), 0) for user in set(users) if user}
        threads = zip(table["agent"].to_pylist(), table["thread_id"].to_pylist(), strict=True)
        ends = (ms / 1000 for ms in table["run_ended_at"].cast(pa.int64()).to_pylist())
        return [
            ended <= erased_at.get(user, 0)
            or any(born <= ended <= gone for born, gone in self._threads.get(thread, ()))
            for user, thread, ended in zip(users, threads, ends, strict=True)
        ]


class Eraser:
    def __init__(self, bus: Bus, folder: Path, readers: Sequence[StreamReader]) -> None:
        self._folder, self._readers = folder, readers
        self._journal = Journal.of_stream(bus, _KIND)
        self._progress = files.read_progress(folder, _KIND) or Progress(format=FORMAT_VERSION)

    async def follow(self) -> None:
        after = Position(self._progress.seq or 0, self._progress.write)
        tail = Tail(self._journal, self._take, self._start_over, after=after, page_size=500)
        while True:
            await tail.catch_up(await self._journal.last_seq())
            await asyncio.sleep(_LOOK_EVERY)

    async def _take(self, page: list[StoredMessage]) -> None:
        if not page:
            return
        erased, count = ErasedRows(list(map(decode_erased, page))), 0
        for reader in self._readers:
            await reader.write_all()
        for table in SCHEMAS:
            for path in files.files_of(self._folder, table):
                count += files.remove_rows(self._folder, path, erased.among)
                await asyncio.sleep(0)
        self._progress.seq, self._progress.write = Position.of(page[-1])
        files.save_progress(self._folder, _KIND, self._progress)
        log.info("Removed %d rows of erased users", count)

    async def _start_over(self) -> None:
        """Applying a notice twice does no harm."""
