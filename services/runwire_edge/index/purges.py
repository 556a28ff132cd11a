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
CREATE TABLE purges (seq INTEGER PRIMARY KEY, agent, thread_id, noticed);
"""
"""`logs` has the threads with a record since their last tombstone."""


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
    database.execute("REPLACE INTO purges VALUES (?, ?, ?, ?)", purge)


def settle(database: sqlite3.Connection, seq: int) -> None:
    database.execute("DELETE FROM purges WHERE seq = ?", (seq,))


def next_owed(
    database: sqlite3.Connection, *, newest: bool, apart_from: Collection[int], before: float
) -> OwedPurge | None:
    sql = (
        "SELECT * FROM purges WHERE noticed <= ? AND seq NOT IN (SELECT value FROM json_each(?))"
        f" ORDER BY seq {'DESC' if newest else 'ASC'} LIMIT 1"
    )
    row = database.execute(sql, (before, json.dumps(list(apart_from)))).fetchone()
    return OwedPurge(*row) if row else None
