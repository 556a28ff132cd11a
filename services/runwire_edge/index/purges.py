"""The part of the index that finds the records after which a purge is still owed.

A purged log begins with the record that its purge followed. So an index that is built anew finds
the purges that a dead edge has left, and none of those that are done.
"""

import json
import sqlite3
from collections.abc import Collection
from typing import NamedTuple

SCHEMA = """
CREATE TABLE logs (agent, thread_id, PRIMARY KEY (agent, thread_id)) WITHOUT ROWID;
CREATE TABLE purges (seq INTEGER PRIMARY KEY, agent, thread_id, noticed, in_bulk);
CREATE INDEX purges_by_lane ON purges (in_bulk, seq);
"""
"""`logs` has the threads with a record since their last tombstone."""

# A purge is one of a bulk if this many others are owed from the last so many seconds.
_BULK_COUNT, _BULK_SECONDS = 4, 5.0


class OwedPurge(NamedTuple):
    seq: int
    agent: str
    thread_id: str
    noticed: float


def note_record(database: sqlite3.Connection, ids: tuple[str, str]) -> bool:
    """Return whether the log had a record before."""
    return not database.execute("INSERT OR IGNORE INTO logs VALUES (?, ?)", ids).rowcount


def note_tombstone(database: sqlite3.Connection, ids: tuple[str, str]) -> bool:
    """Return whether the log had a record before."""
    sql = "DELETE FROM logs WHERE agent = ? AND thread_id = ?"
    return bool(database.execute(sql, ids).rowcount)


def owe(database: sqlite3.Connection, purge: OwedPurge) -> None:
    sql = "SELECT noticed FROM purges ORDER BY seq DESC LIMIT 1 OFFSET ?"
    earlier = database.execute(sql, (_BULK_COUNT - 1,)).fetchone()
    in_bulk = earlier is not None and earlier[0] > purge.noticed - _BULK_SECONDS
    database.execute("REPLACE INTO purges VALUES (?, ?, ?, ?, ?)", (*purge, in_bulk))


def settle(database: sqlite3.Connection, seq: int) -> None:
    database.execute("DELETE FROM purges WHERE seq = ?", (seq,))


def next_owed(
    database: sqlite3.Connection, *, in_bulk: bool, apart_from: Collection[int], before: float
) -> OwedPurge | None:
    sql = (
        "SELECT seq, agent, thread_id, noticed FROM purges WHERE in_bulk = ? AND noticed <= ?"
        " AND seq NOT IN (SELECT value FROM json_each(?)) ORDER BY seq LIMIT 1"
    )
    row = database.execute(sql, (in_bulk, before, json.dumps(list(apart_from)))).fetchone()
    return OwedPurge(*row) if row else None
