"""Keeps the index in step with the thread log, and answers from it.

The rules:

1. NATS is the truth. The index reads the stream of all thread logs in order, and stores how far it
   has come together with its rows.
2. A query first asks NATS where the stream ends, and waits until the index has come that far. So a
   caller reads its own writes on any edge, and no answer is partial.
3. After each connect, the index checks that NATS still has the very record that it ended with. If
   not, NATS may have been restored from a backup, and the index is built again. So it is after any
   error of SQLite.

Between queries the index catches up only now and then, because a batch costs less than its records
one by one.
"""

import asyncio
import logging
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from runwire.errors import NewerFormat, Refusal, SetupError
from runwire.folder_lock import lock_folder
from runwire.nats.journal import Journal, StoredMessage
from runwire.nats.positions import Position
from runwire.nats.tail import Tail
from runwire.storage.headers import SUMMARY_HEADER
from runwire_edge.index.database import Database
from runwire_edge.index.holdings import Holding
from runwire_edge.nats_guard import NatsGuard, unavailable

log = logging.getLogger("runwire.edge")

_CATCH_UP_EVERY = 2.0
_PATIENCE = 3.0
_PAGE = 500
_SCRUB_EVERY, _SCRUB_REST = 3.0, 10

Result = TypeVar("Result")


class ThreadIndex:
    def __init__(self, nats: NatsGuard, folder: str) -> None:
        """With no `folder`, the index has a temporary one."""
        self._nats, self._bus = nats, nats.bus
        self._folder = folder
        self._journal = Journal.of_stream(self._bus, "threads")
        self._writing = ThreadPoolExecutor(1, "runwire-index")
        self._database: Database
        self._tail: Tail
        self._is_broken = False
        self._newer: NewerFormat | None = None
        self._wanted, self._advanced = asyncio.Event(), asyncio.Event()

    @contextmanager
    def opened(self) -> Iterator[None]:
        with ExitStack() as exits:
            if self._folder:
                exits.enter_context(lock_folder(self._path, "runwire edge", "--index-dir"))
            try:
                self._database = self._open(fresh=False)
            except (OSError, sqlite3.Error) as error:
                raise SetupError(f"Cannot keep the index ({error}). Set --index-dir.") from None
            position = self._database.position
            self._tail = Tail(
                self._journal, self._take, self._rebuild, after=position, page_size=_PAGE
            )
            yield

    async def ask(self, question: Callable[[sqlite3.Connection], Result]) -> Result:
        async with self._nats.guard():
            end = await self._journal.last_seq()
        try:
            async with asyncio.timeout(_PATIENCE):
                while not self._has_reached(end):
                    if self._newer:
                        raise Refusal(503, "newer_format", str(self._newer))
                    self._wanted.set()
                    await self._advanced.wait()
            return await asyncio.to_thread(self._database.read, question)
        except TimeoutError:
            done = 100 * min(self._tail.seq, end) // max(end, 1)
            raise unavailable(f"This edge is building its index of threads: {done}%.") from None
        except sqlite3.Error as error:
            self._note_broken(error)
            raise unavailable("This edge must build its index of threads again.") from None

    async def ask_as_it_is(self, question: Callable[[sqlite3.Connection], Result]) -> Result:
        """Without catching up. The index is up to two seconds behind, unless it is being built."""
        return await asyncio.to_thread(self._database.read, question)

    async def remove(self, agent: str, thread_id: str, incarnation: str) -> None:
        """Remove a thread that has no tombstone. A page with its records may be on its way."""
        with suppress(Refusal):
            await self.ask(lambda _: None)
        await self._in_thread(partial(self._database.remove, agent, thread_id, incarnation))

    def hurry(self) -> None:
        """Catch up now, without waiting for it."""
        self._wanted.set()

    async def drop_holding(self, holding: Holding) -> None:
        await self._in_thread(partial(self._database.drop_holding, holding))

    async def settle_purge(self, seq: int) -> None:
        await self._in_thread(partial(self._database.settle_purge, seq))

    async def scrub_forever(self) -> None:
        """Overwrite what deleted threads have left in the files. That takes longer the larger the
        index is, so it is done for many deletes together, and in steps."""
        while True:
            began, database = time.monotonic(), self._database
            if database.has_remains:
                with suppress(sqlite3.Error):  # `follow` builds a broken index again.
                    step = partial(database.merge_terms, is_first_step=True)
                    while await self._in_thread(step):
                        step = partial(database.merge_terms, is_first_step=False)
                    await self._in_thread(database.empty_wal)
            await asyncio.sleep(max(_SCRUB_EVERY, _SCRUB_REST * (time.monotonic() - began)))

    async def follow(self) -> None:
        while True:
            self._wanted.clear()
            try:
                await self._catch_up()
            except NewerFormat as error:
                self._newer = error
            except sqlite3.Error as error:
                self._note_broken(error)
            self._announce()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wanted.wait(), _CATCH_UP_EVERY)

    @property
    def _path(self) -> Path:
        return Path(self._folder).expanduser()

    def _has_reached(self, end: int) -> bool:
        return self._tail.seq >= end and not (self._tail.needs_check or self._is_broken)

    def _note_broken(self, error: sqlite3.Error) -> None:
        log.warning("The index of threads failed (%s), and is built again", error)
        self._is_broken = True

    def _announce(self) -> None:
        self._advanced.set()
        self._advanced.clear()

    async def _catch_up(self) -> None:
        if self._is_broken:
            await self._rebuild()
        await self._tail.catch_up(await self._journal.last_seq(), progressed=self._announce)
        self._newer = None

    async def _take(self, page: list[StoredMessage]) -> None:
        if ends := [m for m in page if SUMMARY_HEADER in m.headers and not m.unfinished]:
            entries = [entry for last in ends if (entry := await self._journal.whole(last))]
            await self._in_thread(partial(self._database.apply, entries, Position.of(ends[-1])))

    async def _rebuild(self) -> None:
        log.info("The index of threads does not match NATS, and is built again")
        self._is_broken = True
        await self._in_thread(self._database.close)
        self._database = await self._in_thread(partial(self._open, fresh=True))
        self._tail.start_again()
        self._is_broken = False

    def _open(self, *, fresh: bool) -> Database:
        if self._folder:
            return Database(self._path, fresh=fresh)
        # The open files stay usable, and nothing is left behind however the edge ends.
        with tempfile.TemporaryDirectory(prefix="runwire-index-") as folder:
            return Database(Path(folder), fresh=True)

    async def _in_thread(self, work: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._writing, work)
