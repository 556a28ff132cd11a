"""Writes an archive, while runs go on.

A thread's log is read first, and fixes the instant. Its checkpoint log only grows, so the records
that belong to that instant are still there afterwards, unless the thread was deleted or pruned
meanwhile. The log is read once more to rule that out. A run that was open at that instant is
written as rolled back, so that a restore starts no tool by itself.
"""

import gzip
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import IO

import msgspec

from runwire.archive.file import (
    AgentPart,
    AssistantPart,
    CheckpointPart,
    CronPart,
    Header,
    ItemPart,
    ThreadPart,
    encode_part,
    writing,
)
from runwire.archive.items import ItemName, kept_headers
from runwire.archive.outcomes import Outcome, Stage, Tell
from runwire.archive.selection import Selection
from runwire.core.formats import encode_record
from runwire.core.rewriting import without_open_runs
from runwire.core.thread import NO_AGENT, Thread
from runwire.errors import SetupError
from runwire.nats.headers import EPOCH_HEADER, FORMAT, PIECE_HEADER
from runwire.nats.journal import Journal
from runwire.storage.bus import Bus
from runwire.storage.catalog.agents import AgentInfo, AgentRegistry
from runwire.storage.catalog.assistants import Assistant
from runwire.storage.catalog.crons import Cron
from runwire.storage.catalog.documents import Documents
from runwire.storage.checkpoints.copying import entries_of
from runwire.storage.checkpoints.journals import checkpoint_journal
from runwire.storage.threads.log import RecordedLog
from runwire.storage.threads.placing import agents_with
from runwire.storage.threads.scanning import scan_logs
from runwire.storage.threads.summary import DELETED, summary_of

_SPOOLED_BYTES = 16 << 20
_NO_END = 1 << 62


async def export(bus: Bus, path: Path, selection: Selection, stage: Stage, tell: Tell) -> None:
    """If a flag of the selection matches nothing, no file is written."""
    with writing(path) as archive:
        await _Export(bus, archive, selection, stage, tell).write()
        for flag, value in selection.unmatched():
            raise SetupError(f"{flag} {value!r} selects nothing, so no archive was written.")


class _Export:
    def __init__(
        self, bus: Bus, archive: gzip.GzipFile, selection: Selection, stage: Stage, tell: Tell
    ) -> None:
        self._bus, self._archive, self._selection = bus, archive, selection
        self._stage, self._tell = stage, tell
        self._unwritten_agents: list[AgentInfo] = []

    async def write(self) -> None:
        selection, write = self._selection, self._archive.write
        named = {"users": list(selection.users), "threads": list(selection.threads)}
        write(encode_part(Header(stored_format=FORMAT, at=time.time(), **named)))
        self._unwritten_agents = [*(agents := await AgentRegistry(self._bus).all())]
        self._write_taken_agents()
        if selection.has_threads:
            # With no name, SQLite keeps the list in a temporary file.
            with closing(sqlite3.connect("")) as listing:
                await self._write_threads(listing)
            await self._write_catalog()
        if selection.has_items:
            await self._write_items()
            for name in (agent.name for agent in agents if agent.has_own_store):
                detail = "It is the graph's own, and not in NATS. Back it up by itself."
                self._tell(Outcome("store", name, "left out", detail))

    def _write_taken_agents(self) -> None:
        """An agent comes before what uses it, so a restore leaves no thread without its guards."""
        for agent in [a for a in self._unwritten_agents if self._selection.takes_agent(a.name)]:
            self._archive.write(encode_part(AgentPart(json=msgspec.json.encode(agent))))
            self._unwritten_agents.remove(agent)

    async def _write_threads(self, listing: sqlite3.Connection) -> None:
        listing.execute("CREATE TABLE threads (agent, id, UNIQUE (agent, id))")
        add = "INSERT OR IGNORE INTO threads VALUES (?, ?)"
        for thread_id in self._selection.threads:
            agents = await agents_with(self._bus, thread_id)
            listing.executemany(add, [(agent, thread_id) for agent in agents])
        if not self._selection.threads:
            await self._scan(listing, add)
        [count] = listing.execute("SELECT count(*) FROM threads").fetchone()
        with self._stage("Exporting threads", count) as advance:
            for agent, thread_id in _rows(listing):
                if not await self._write_thread(agent, thread_id) and agent == NO_AGENT:
                    # Its first run may have moved it since the scan.
                    agents = await agents_with(self._bus, thread_id)
                    listing.executemany(add, [(agent, thread_id) for agent in agents])
                advance(1)

    async def _scan(self, listing: sqlite3.Connection, add: str) -> None:
        """List the threads that may be selected. A user's has that id in its first record."""
        users = list(map(msgspec.json.encode, self._selection.users))
        last = await Journal.of_stream(self._bus, "threads").last_seq()
        with self._stage("Finding threads", last) as advance:
            async for *ids, stored in scan_logs(self._bus, advance, bodies=bool(users)):
                may_have_user = PIECE_HEADER in stored.headers or any(
                    u in stored.data for u in users
                )
                is_candidate = (may_have_user or not users) and self._selection.may_take(*ids)
                if is_candidate and summary_of(stored).status != DELETED:
                    listing.execute(add, ids)

    async def _write_thread(self, agent: str, thread_id: str) -> bool:
        """False if there is no such thread any more."""
        log, name = RecordedLog(self._bus, agent, thread_id), f"{agent}/{thread_id}"
        while (thread := await log.refresh()).runs:
            if thread.runs[0].accepted.temporary or not self._selection.takes_thread(thread):
                return True
            records, key = without_open_runs(agent, thread_id, log.records), thread.checkpoint_key
            remark = _remark_on(thread)
            with tempfile.SpooledTemporaryFile(_SPOOLED_BYTES) as spool:
                count = await self._spool_checkpoints(thread, log.seq, spool)
                if await log.refresh() is not thread or thread.checkpoint_key != key:
                    continue
                part = ThreadPart(
                    agent=agent,
                    thread_id=thread_id,
                    records=list(map(encode_record, records)),
                    checkpoints=count,
                    checkpoint_bytes=spool.tell(),
                )
                self._write_taken_agents()
                self._archive.write(encode_part(part))
                spool.seek(0)
                shutil.copyfileobj(spool, self._archive)
            self._tell(Outcome("thread", name, f"exported{remark}"))
            return True
        if thread.damaged:
            detail = "Some of its records are missing from NATS."
            self._tell(Outcome("thread", name, "left out", detail, is_failure=True))
        return False

    async def _spool_checkpoints(self, thread: Thread, log_seq: int, spool: IO[bytes]) -> int:
        """Write those of the runs that have ended. An epoch is a sequence of the thread's log."""
        first_open = min((r.first_epoch for r in thread.pending if r.starts), default=log_seq + 1)
        position, count = thread.state.position.seq, 0
        async for entry in entries_of(checkpoint_journal(self._bus, thread), _NO_END):
            if int(entry.headers[EPOCH_HEADER]) >= first_open and entry.seq > position:
                break
            spool.write(encode_part(CheckpointPart(seq=entry.seq, data=entry.data)))
            count += 1
        return count

    async def _write_catalog(self) -> None:
        selection, write = self._selection, self._archive.write
        crons = list(filter(selection.takes_cron, await Documents(self._bus, "crons", Cron).all()))
        stored = await Documents(self._bus, "assistants", Assistant).all()
        assistants = list(filter(selection.takes_assistant, stored))
        self._write_taken_agents()
        for assistant in assistants:
            write(encode_part(AssistantPart(json=msgspec.json.encode(assistant))))
            self._tell(Outcome("assistant", assistant.id, "exported"))
        for cron in crons:
            write(encode_part(CronPart(json=msgspec.json.encode(cron))))
            self._tell(Outcome("cron", cron.id, "exported"))

    async def _write_items(self) -> None:
        """An item that changes meanwhile moves to the end, and may be written twice."""
        journal, after, more = Journal.of_stream(self._bus, "store"), 0, True
        start = f"{self._bus.subjects.of('store')}."
        with self._stage("Exporting the store", await journal.last_seq()) as advance:
            while more:
                page, more = await journal.page(after)
                for stored in page:
                    entry = None if stored.unfinished else await journal.whole(stored)
                    item = entry and msgspec.json.decode(entry.data, type=ItemName)
                    if entry and item and self._selection.takes_item(item.namespace):
                        if item.has_expired:
                            continue
                        subject, headers = stored.subject.removeprefix(start), kept_headers(entry)
                        part = ItemPart(subject=subject, headers=headers, json=entry.data)
                        self._archive.write(encode_part(part))
                        self._tell(Outcome("item", str(item), "exported"))
                if page:
                    advance(page[-1].seq - after)
                    after = page[-1].seq


def _rows(listing: sqlite3.Connection) -> Iterator[tuple[str, str]]:
    """Also those that are added meanwhile."""
    sql, after = "SELECT rowid, agent, id FROM threads WHERE rowid > ? ORDER BY rowid LIMIT 1", 0
    while row := listing.execute(sql, (after,)).fetchone():
        after = row[0]
        yield row[1:]


def _remark_on(thread: Thread) -> str:
    position = thread.state.position
    if position.checkpoint_id and not position.seq:
        return " without the checkpoints, which are in the graph's own checkpointer"
    return " as of before the run in progress" if thread.pending else ""
