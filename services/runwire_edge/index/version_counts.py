"""What still depends on each version of an agent."""

import sqlite3
from typing import NamedTuple


class VersionCounts(NamedTuple):
    running: dict[str, int]
    """Runs that have begun and not ended."""
    waiting: dict[str, int]
    """Threads with an open interrupt, also if their answer is queued."""


def count_by_version(agent: str, database: sqlite3.Connection) -> VersionCounts:
    running = "FROM open_runs WHERE agent = ?"
    waiting = (
        "FROM threads INDEXED BY asking"
        " WHERE agent = ? AND interrupts != '[]' AND status != 'running'"
    )
    queries = (
        f"SELECT version, count(*) {rows} AND version NOT NULL GROUP BY version"
        for rows in (running, waiting)
    )
    return VersionCounts(*(dict(database.execute(sql, (agent,))) for sql in queries))
