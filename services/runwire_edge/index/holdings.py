"""The part of the index that finds the threads which hold a user's data.

Those are the threads that the user started, also temporary ones, and all that were copied from them
or started by their runs, whoever owns those.
"""

import sqlite3
from typing import NamedTuple

from runwire_edge.index.rows import RunRecord

SCHEMA = """
CREATE TABLE holdings (
    user, agent, thread_id, incarnation, created, PRIMARY KEY (user, agent, thread_id)
) WITHOUT ROWID;
CREATE INDEX holdings_by_thread ON holdings (agent, thread_id);
CREATE INDEX holdings_by_incarnation ON holdings (incarnation);
"""
_OF_THREAD = "FROM holdings WHERE agent = ? AND thread_id = ?"


class Holding(NamedTuple):
    agent: str
    thread_id: str
    created: float
    """It tells the thread from a later one with the same id."""


def add(database: sqlite3.Connection, ids: tuple[str, str], first: RunRecord) -> None:
    """`first` is the first record of a thread."""
    accepted = first.accepted or first
    origin, lineage = accepted.origin, accepted.lineage
    users = {origin.user if origin else first.user, *first.copied_users}
    users.update(lineage.users if lineage else ())
    if first.copied_from:  # A copy of 0.2.0 names only its original.
        sql = "SELECT user FROM holdings WHERE incarnation = ?"
        users.update(user for (user,) in database.execute(sql, (first.copied_from,)))
    created = origin.at if origin else accepted.at
    rows = [(user, *ids, accepted.key, created) for user in users if user is not None]
    database.executemany("REPLACE INTO holdings VALUES (?, ?, ?, ?, ?)", rows)


def remove(database: sqlite3.Connection, ids: tuple[str, str], apart_from: str = "") -> None:
    """`apart_from` is an incarnation that goes on."""
    database.execute(f"DELETE {_OF_THREAD} AND incarnation != ?", (*ids, apart_from))


def drop(database: sqlite3.Connection, holding: Holding) -> None:
    database.execute(f"DELETE {_OF_THREAD} AND created = ?", holding)


def held_for(
    database: sqlite3.Connection, user: str, after: Holding | None, limit: int
) -> list[Holding]:
    sql = (
        "SELECT agent, thread_id, created FROM holdings"
        " WHERE user = ? AND (agent, thread_id) > (?, ?) ORDER BY agent, thread_id LIMIT ?"
    )
    start = after[:2] if after else ("", "")
    return [Holding(*row) for row in database.execute(sql, (user, *start, limit))]
