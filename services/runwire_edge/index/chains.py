"""The part of the index that lists chains over many threads. It follows `core/chains.py`."""

import sqlite3
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from runwire.core.formats import in_current_format
from runwire.nats.journal import Entry, format_of
from runwire_edge.index.queries import Search
from runwire_edge.index.rows import RunRecord

SCHEMA = """
CREATE TABLE chains (agent, thread_id, run, status, updated, PRIMARY KEY (agent, thread_id, run))
    WITHOUT ROWID;
CREATE INDEX chains_by_time ON chains (agent, updated);
CREATE INDEX waiting_chains ON chains (agent, thread_id) WHERE status = 'interrupted';
"""
_OF_THREAD = "agent = ?1 AND thread_id = ?2"
_STATUS_OF_OUTCOME = {"success": "success", "interrupt": "interrupted", "cancelled": "cancelled"}
# A chain that waits is running for as long as its thread has an open run.
_STATUS = (
    "CASE WHEN chains.status = 'interrupted' AND seen.status IN ('queued', 'running')"
    " THEN 'running' ELSE chains.status END"
)
_NULL = msgspec.Raw(b"null")


class _Request(msgspec.Struct):
    kind: str = "turn"
    resume: msgspec.Raw = _NULL
    input: msgspec.Raw = _NULL

    @property
    def begins_chain(self) -> bool:
        return self.resume == _NULL if self.kind == "turn" else self.input != _NULL


class _Outcome(msgspec.Struct):
    type: str


class _Event(msgspec.Struct):
    outcome: _Outcome | None = None


class _Change(msgspec.Struct):
    interrupts: list[msgspec.Raw] = []


class _Record(msgspec.Struct):
    request: _Request = msgspec.field(default_factory=_Request)
    closing: list[_Event] = []
    change: _Change | None = None

    @property
    def status(self) -> str:
        outcome = self.closing[-1].outcome if self.closing else None
        return _STATUS_OF_OUTCOME[outcome.type] if outcome else "error"


_decode = msgspec.json.Decoder(_Record).decode


def track(
    database: sqlite3.Connection, ids: tuple[str, str], record: RunRecord, entry: Entry
) -> None:
    if record.type == "deleted":
        remove(database, ids)
    elif record.type == "claimed":
        sql = f"UPDATE chains SET status = 'running' WHERE {_OF_THREAD} AND run = ?3"
        database.execute(sql, (*ids, record.run))
    elif record.type == "accepted":
        if _decode(in_current_format(entry.data, format_of(entry))).request.begins_chain:
            sql = "REPLACE INTO chains VALUES (?, ?, ?, 'queued', ?)"
            database.execute(sql, (*ids, record.run, record.at))
    elif record.type == "ended":
        ended, update = _decode(entry.data), "SET status = ?3, updated = ?4"
        if ended.change:
            status = "interrupted" if ended.change.interrupts else ended.status
            sql = (
                f"UPDATE chains INDEXED BY waiting_chains {update}"
                f" WHERE {_OF_THREAD} AND status = 'interrupted'"
            )
            database.execute(sql, (*ids, status, record.at))
        sql = f"UPDATE chains {update} WHERE {_OF_THREAD} AND run = ?5"
        database.execute(sql, (*ids, ended.status, record.at, record.run))


def remove(database: sqlite3.Connection, ids: tuple[str, str]) -> None:
    database.execute(f"DELETE FROM chains WHERE {_OF_THREAD}", ids)


class ChainRow(NamedTuple):
    """Rows sort in the order of these fields."""

    updated: float
    thread_id: str
    run: str


@dataclass(frozen=True)
class ChainQuery:
    agent: str
    limit: int
    status: str | None = None
    since: float = 0
    before: ChainRow | None = None
    """The last row of the page before."""

    def ask(self, threads: Search, database: sqlite3.Connection) -> tuple[list[ChainRow], int]:
        """A page of the chains of some threads, the newest first, and the count of all pages."""
        seen, values = threads.source(database)
        values |= {"agent": self.agent, "status": self.status, "since": self.since}
        source = (
            f"chains JOIN (SELECT agent, thread_id, status FROM {seen}) AS seen"
            " USING (agent, thread_id) WHERE agent = :agent AND updated >= :since"
            f" AND (:status IS NULL OR {_STATUS} = :status)"
        )
        count = database.execute(f"SELECT count(*) FROM {source}", values).fetchone()[0]
        if self.before:
            source += " AND (updated, thread_id, run) < (:updated, :thread_id, :run)"
            values |= self.before._asdict()
        sql = (
            f"SELECT updated, thread_id, run FROM {source}"
            " ORDER BY updated DESC, thread_id DESC, run DESC LIMIT :limit"
        )
        rows = database.execute(sql, values | {"limit": self.limit})
        return [ChainRow(*row) for row in rows], count
