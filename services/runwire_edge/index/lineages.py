"""The part of the index that finds the open runs whose ancestor was deleted or stopped."""

import sqlite3

from runwire_edge.index.rows import RunRecord

SCHEMA = """
CREATE TABLE ancestors (agent, thread_id, run, key, since, ancestor);
CREATE INDEX ancestors_by_run ON ancestors (agent, thread_id, run);
CREATE INDEX ancestors_by_key ON ancestors (ancestor);
CREATE TABLE stopped (ancestor PRIMARY KEY, at) WITHOUT ROWID;
CREATE INDEX stopped_by_age ON stopped (at);
"""
# A stopped ancestor is kept for the children that its descendants were just starting.
_KEPT_FOR = 86_400


def track(database: sqlite3.Connection, ids: tuple[str, str], record: RunRecord) -> None:
    """An ancestor is a thread or a run. A thread's name here is marked, since it is a run's too."""
    of_thread, accepted = (
        "FROM ancestors WHERE agent = ? AND thread_id = ?",
        record.accepted or record,
    )
    if accepted.lineage and record.type in ("accepted", "scheduled"):
        names = [n for thread, run in accepted.lineage.ancestors for n in (f"thread {thread}", run)]
        since = record.at if accepted.lineage.is_inherited else 0
        rows = [(*ids, record.run, accepted.key, since, name) for name in names]
        database.executemany("INSERT INTO ancestors VALUES (?, ?, ?, ?, ?, ?)", rows)
    elif record.type == "ended":
        database.execute(f"DELETE {of_thread} AND run = ?", (*ids, record.run))
    elif record.type == "deleted":
        database.execute(f"DELETE {of_thread}", ids)
        threads = [*record.incarnations[-1:], *record.earlier_keys]
        _stop(database, [f"thread {thread}" for thread in threads], record.at)
    elif record.type == "children_stopped":
        _stop(database, [record.key, *record.earlier_keys], record.at)


def orphans(database: sqlite3.Connection) -> list[tuple[str, str, str, str]]:
    """The agent, thread, id and key of each."""
    joined = "ancestors CROSS JOIN stopped USING (ancestor) WHERE at >= since"
    return database.execute(f"SELECT DISTINCT agent, thread_id, run, key FROM {joined}").fetchall()


def _stop(database: sqlite3.Connection, ancestors: list[str], at: float) -> None:
    database.executemany("REPLACE INTO stopped VALUES (?, ?)", [(name, at) for name in ancestors])
    database.execute(
        "DELETE FROM stopped WHERE at < ?"
        " AND NOT EXISTS (SELECT 1 FROM ancestors WHERE ancestor = stopped.ancestor)",
        (at - _KEPT_FOR,),
    )
