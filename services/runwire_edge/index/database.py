"""The index's SQLite file. Every method blocks, so the edge calls them in threads."""

import queue
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from runwire.core.formats import is_rewritten
from runwire.core.thread import NO_AGENT
from runwire.nats.journal import Entry
from runwire.nats.positions import Position
from runwire.storage.headers import SUMMARY_HEADER
from runwire.storage.threads.summary import DELETED, Summary
from runwire_edge.index import chains, holdings, lineages, purges
from runwire_edge.index.queries import WAITING
from runwire_edge.index.rows import (
    RunRecord,
    ThreadRow,
    entries_in,
    ids_in,
    row_after,
    run_record_in,
)
from runwire_edge.index.terms import terms_of

# A file of another version is built again.
_VERSION = 8
_READERS = 2
_MERGE_PAGES = 200

_ORDERED = [
    ("agent", *filters, *order)
    for filters in ((), ("user",), ("status",), ("user", "status"))
    for order in ((), ("changed",))
]
_SCHEMA = f"""
CREATE TABLE position (seq, write);
INSERT INTO position VALUES (0, '');
CREATE TABLE threads (id INTEGER PRIMARY KEY, {", ".join(ThreadRow.__struct_fields__[1:])});
CREATE UNIQUE INDEX by_thread_id ON threads (thread_id, agent);
CREATE TABLE temporary (thread_id, agent, created, PRIMARY KEY (thread_id, agent)) WITHOUT ROWID;
CREATE INDEX temporary_by_age ON temporary (created);
CREATE TABLE open_runs (
    thread_id, agent, run, user, version, PRIMARY KEY (thread_id, agent, run)
);
CREATE INDEX asking ON threads (agent, version) WHERE interrupts != '[]';
CREATE INDEX by_user_changed ON threads (user, changed);
CREATE INDEX by_changed ON threads (changed);
CREATE INDEX waiting ON threads (asked) WHERE {WAITING};
CREATE INDEX waiting_by_user ON threads (user, asked) WHERE {WAITING};
{"".join(f"CREATE INDEX by_{'_'.join(on)} ON threads ({', '.join(on)});" for on in _ORDERED)}
CREATE INDEX expiring ON threads (expires, asked_at) WHERE {WAITING};
CREATE INDEX by_due ON threads (due) WHERE due NOT NULL;
{chains.SCHEMA}{lineages.SCHEMA}{holdings.SCHEMA}{purges.SCHEMA}
CREATE VIRTUAL TABLE terms USING fts5 (text, tokenize = ascii, columnsize = 0);
PRAGMA user_version = {_VERSION};
"""
_PUT = f"REPLACE INTO threads VALUES ({', '.join('?' * len(ThreadRow.__struct_fields__))})"

Result = TypeVar("Result")


class Database:
    def __init__(self, folder: Path, *, fresh: bool) -> None:
        """Open the index in a folder. With `fresh`, or if it cannot be used, begin a new one."""
        self._path = folder / "index.sqlite"
        self.has_remains = not fresh and self._is_usable()
        """The files may hold text of a deleted thread. An edge can have died before it went."""
        if not self.has_remains:
            for suffix in ("", "-wal", "-shm"):
                Path(f"{self._path}{suffix}").unlink(missing_ok=True)
            folder.mkdir(parents=True, exist_ok=True)
            self._path.touch(0o600)
            with closing(self._connect()) as creating:
                creating.executescript(f"PRAGMA journal_mode = WAL; BEGIN; {_SCHEMA} COMMIT;")
        self._writer = self._connect()
        self._readers: queue.SimpleQueue[sqlite3.Connection] = queue.SimpleQueue()
        for _ in range(_READERS):
            self._readers.put(self._connect())
        self.position = Position(*self._writer.execute("SELECT * FROM position").fetchone())

    def close(self) -> None:
        for reader in [self._readers.get() for _ in range(_READERS)]:
            reader.close()
            self._readers.put(reader)  # A late query then fails, and does not wait for ever.
        self._writer.close()

    def read(self, ask: Callable[[sqlite3.Connection], Result]) -> Result:
        reader = self._readers.get()
        try:
            return ask(reader)
        finally:
            self._readers.put(reader)

    def apply(self, entries: Sequence[Entry], position: Position) -> None:
        """The rows and the position change in one transaction, so a crash cannot part them."""
        before: dict[tuple[str, str], ThreadRow | None] = {}
        after: dict[tuple[str, str], ThreadRow | None] = {}
        deleted = []
        with self._writer:
            for entry in entries:
                if (ids := ids_in(entry)) not in before:
                    before[ids] = after[ids] = self._row(*ids)
                summary, parts = Summary.parse(entry.headers[SUMMARY_HEADER]), [entry]
                if summary.status == DELETED:
                    deleted.append(ids)
                elif is_rewritten(entry.data):
                    after[ids], parts = None, entries_in(entry)
                    self._track_rewriting(ids, entry.seq, summary.incarnation)
                for part in parts:
                    after[ids] = row_after(after[ids], part)
                    record = run_record_in(part)
                    self._track_runs(ids, record)
                    chains.track(self._writer, ids, record, part)
                    self._track_data(ids, record, summary.incarnation, entry.seq * (part is entry))
            for ids, row in after.items():
                self._replace(before[ids], None if row and row.temporary else row)
            for row in filter(None, after.values()):
                if row.temporary:
                    values = row.thread_id, row.agent, row.created
                    self._writer.execute("REPLACE INTO temporary VALUES (?, ?, ?)", values)
                elif row.had_no_agent and before[row.agent, row.thread_id] is None:
                    self._replace(self._row(NO_AGENT, row.thread_id), None)
            sql = "DELETE FROM temporary WHERE agent = ? AND thread_id = ?"
            self._writer.executemany(sql, [ids for ids in deleted if after[ids] is None])
            self._writer.execute("UPDATE position SET seq = ?, write = ?", position)
        self.position = position

    def drop_holding(self, holding: holdings.Holding) -> None:
        with self._writer:
            holdings.drop(self._writer, holding)

    def settle_purge(self, seq: int) -> None:
        with self._writer:
            purges.settle(self._writer, seq)

    def merge_terms(self, *, is_first_step: bool) -> bool:
        """Do a part of the work that drops the words of deleted threads. False once it is done.

        The full-text index only marks those as deleted, until it merges all of its segments.
        """
        self.has_remains &= not is_first_step
        before, pages = self._writer.total_changes, _MERGE_PAGES * (-1 if is_first_step else 1)
        with self._writer:
            self._writer.execute("INSERT INTO terms (terms, rank) VALUES ('merge', ?)", (pages,))
        return self._writer.total_changes - before >= 2

    def empty_wal(self) -> None:
        """The write-ahead log has earlier versions of the pages. A long query can be in the way."""
        is_busy = self._writer.execute("PRAGMA wal_checkpoint (TRUNCATE)").fetchone()[0]
        self.has_remains |= bool(is_busy)

    def remove(self, agent: str, thread_id: str, incarnation: str) -> None:
        if (row := self._row(agent, thread_id)) and row.incarnation == incarnation:
            with self._writer:
                self._replace(row, None)
                holdings.remove(self._writer, (agent, thread_id))
                chains.remove(self._writer, (agent, thread_id))
            self.has_remains = True

    def _track_rewriting(self, ids: tuple[str, str], seq: int, incarnation: str) -> None:
        self._writer.execute("DELETE FROM open_runs WHERE agent = ? AND thread_id = ?", ids)
        holdings.remove(self._writer, ids, apart_from=incarnation)
        chains.remove(self._writer, ids)
        if purges.note_record(self._writer, ids):
            purges.owe(self._writer, purges.OwedPurge(seq, *ids, time.time()))
            self.has_remains = True

    def _track_data(
        self, ids: tuple[str, str], record: RunRecord, incarnation: str, seq: int
    ) -> None:
        """`seq` is 0 for a record inside a "rewritten" one."""
        if record.type == "deleted":
            holdings.remove(self._writer, ids)
            needs_purge = purges.note_tombstone(self._writer, ids) and not record.moved
            self.has_remains |= needs_purge
        else:
            purges.note_record(self._writer, ids)
            needs_purge = bool(seq and record.old_key)
        if (
            record.type in ("accepted", "imported")
            and (record.accepted or record).key == incarnation
        ):
            holdings.add(self._writer, ids, record)
        if needs_purge:
            purges.owe(self._writer, purges.OwedPurge(seq, *ids, time.time()))

    def _track_runs(self, ids: tuple[str, str], record: RunRecord) -> None:
        """`open_runs` has the runs that have not ended: those for later, and temporary ones too."""
        execute, of_thread = (
            self._writer.execute,
            "FROM open_runs WHERE agent = ? AND thread_id = ?",
        )
        lineages.track(self._writer, ids, record)
        if record.type in ("accepted", "scheduled"):
            execute(
                "REPLACE INTO open_runs VALUES (?2, ?1, ?3, ?4, NULL)",
                (*ids, record.run, record.user),
            )
        elif record.type == "claimed" and record.version:
            sql = (
                "UPDATE open_runs SET version = ?3 WHERE agent = ?1 AND thread_id = ?2 AND run = ?4"
            )
            execute(sql, (*ids, record.version, record.run))
        elif record.type == "ended":
            execute(f"DELETE {of_thread} AND run = ?", (*ids, record.run))
        elif record.type == "deleted":
            execute(f"DELETE {of_thread}", ids)

    def _row(self, agent: str, thread_id: str) -> ThreadRow | None:
        sql = "SELECT * FROM threads INDEXED BY by_thread_id WHERE thread_id = ? AND agent = ?"
        columns = self._writer.execute(sql, (thread_id, agent)).fetchone()
        return ThreadRow(*columns) if columns else None

    def _replace(self, old: ThreadRow | None, new: ThreadRow | None) -> None:
        execute = self._writer.execute
        same_terms = (
            old and new and (old.id, old.title, old.metadata) == (new.id, new.title, new.metadata)
        )
        if old and not same_terms:
            execute("DELETE FROM threads WHERE id = ?", (old.id,))
            execute("DELETE FROM terms WHERE rowid = ?", (old.id,))
        if new:
            execute(_PUT, msgspec.structs.astuple(new))
        if new and not same_terms:
            terms = terms_of(new.agent, new.user, new.title, msgspec.json.decode(new.metadata))
            execute("INSERT INTO terms (rowid, text) VALUES (?, ?)", (new.id, terms))

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, check_same_thread=False)
        # A power cut can lose the newest transactions, which are then read from NATS again.
        connection.executescript("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;")
        connection.execute("SELECT 1 FROM sqlite_master").fetchall()
        return connection

    def _is_usable(self) -> bool:
        with suppress(sqlite3.Error), closing(self._connect()) as connection:
            return bool(connection.execute("PRAGMA user_version").fetchone()[0] == _VERSION)
        return False
