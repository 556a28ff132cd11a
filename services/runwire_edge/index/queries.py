"""The questions that the index answers, as SQL."""

import json
import sqlite3
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from runwire_edge.index.rows import ThreadRow
from runwire_edge.index.terms import tag

Order = Literal["created", "updated", "asked"]

WAITING = "status = 'interrupted' AND interrupts != '[]'"
_COLUMN = {"created": "id", "updated": "changed", "asked": "asked"}
# With more matches than this, walking an ordered index soon fills a page. With fewer, sorting does.
_FEW_MATCHES = 2000
_NOT_HIDDEN = "agent NOT IN (SELECT value FROM json_each(:hidden))"
_ASKS_ABOUT = (
    "EXISTS (SELECT 1 FROM json_each(interrupts) AS asked"
    " WHERE json_extract(asked.value, '$.metadata.runwire.tool')"
    " IN (SELECT value FROM json_each(:tools)))"
)


@dataclass(frozen=True)
class Query:
    agent: str | None = None
    user: str | None = None
    status: str | None = None
    conditions: Sequence[str] = ()
    """From `terms.py`. All must hold."""
    order: Order = "created"
    """Newest first. `asked` is oldest first, and gives only the threads that wait for an answer."""
    cursor: int | None = None
    limit: int = 50
    hidden_agents: Sequence[str] = ()
    or_asking_about: Collection[str] = ()
    """With `asked`: also the threads of other users that wait for an approval of these tools."""

    def cursor_at(self, row: ThreadRow) -> int:
        return int(getattr(row, _COLUMN[self.order]))


def find(database: sqlite3.Connection, query: Query) -> list[ThreadRow]:
    column, is_inbox = _COLUMN[query.order], query.order == "asked"
    equal = {"agent": query.agent, "user": query.user, "status": query.status}
    equal = {name: value for name, value in equal.items() if value is not None}
    source, order = f"threads INDEXED BY {_index_for(query)}", f"threads.{column}"
    where = [f"{name} = :{name}" for name in equal] + ([WAITING] if is_inbox else [])
    if query.or_asking_about:
        where[where.index("user = :user")] = f"(user = :user OR {_ASKS_ABOUT})"
    where += [_NOT_HIDDEN] if query.hidden_agents else []
    tags = [tag(name, equal[name]) for name in ("agent", "user") if name in equal]
    match = " AND ".join([*query.conditions, *tags])
    if query.conditions:
        in_own_order = query.order == "created" and query.status is None
        if in_own_order or _has_few_matches(database, match):
            source = "terms CROSS JOIN threads ON threads.id = terms.rowid"
            order = "terms.rowid" if query.order == "created" else order
            where.append("terms MATCH :match")
        else:
            where.append("EXISTS (SELECT 1 FROM terms(:match) WHERE rowid = threads.id)")
    if query.cursor is not None:
        where.append(f"{order} {'>' if is_inbox else '<'} :cursor")
    sql = (
        f"SELECT threads.* FROM {source} WHERE {' AND '.join(where) or 1}"
        f" ORDER BY {order} {'ASC' if is_inbox else 'DESC'} LIMIT :limit"
    )
    values = {**equal, "match": match, "cursor": query.cursor, "limit": query.limit}
    values["hidden"] = json.dumps(query.hidden_agents)
    values["tools"] = json.dumps(list(query.or_asking_about))
    return [ThreadRow(*row) for row in database.execute(sql, values)]


@dataclass(frozen=True)
class Search:
    """A search of the LangGraph API: over all agents, in any order, and paged by offset."""

    user: str | None = None
    statuses: Sequence[str] = ()
    thread_ids: Sequence[str] | None = None
    conditions: Sequence[str] = ()
    column: Literal["thread_id", "api_status", "created", "changed"] = "changed"
    descending: bool = True
    hidden_agents: Sequence[str] = ()

    def rows(self, database: sqlite3.Connection, limit: int, offset: int) -> list[ThreadRow]:
        source, values = self.source(database)
        order = f"{self.column} {'DESC' if self.descending else 'ASC'}"
        sql = f"SELECT * FROM {source} ORDER BY {order} LIMIT :limit OFFSET :offset"
        return [
            ThreadRow(*row)
            for row in database.execute(sql, values | {"limit": limit, "offset": offset})
        ]

    def count(self, database: sqlite3.Connection) -> int:
        source, values = self.source(database)
        return int(database.execute(f"SELECT count(*) FROM {source}", values).fetchone()[0])

    def with_open_runs(self, database: sqlite3.Connection) -> list[tuple[str, str]]:
        """The agents and ids of the matching threads that have a run which has not ended.

        Temporary threads are among them. Of all conditions, only the user is applied to those.
        """
        source, values = self.source(database)
        same = "thread_id = open.thread_id AND agent = open.agent"
        sql = (
            "SELECT DISTINCT agent, thread_id FROM open_runs AS open"
            f" WHERE EXISTS (SELECT 1 FROM {source} AND {same})"
            f" OR (EXISTS (SELECT 1 FROM temporary WHERE {same})"
            f" AND (:user IS NULL OR open.user = :user) AND open.{_NOT_HIDDEN})"
        )
        return database.execute(sql, values).fetchall()

    def source(self, database: sqlite3.Connection) -> tuple[str, dict[str, Any]]:
        """What follows FROM in a query for these threads, and the values that it names."""
        match, where = " AND ".join(self.conditions), ["1"]
        if self.user is not None:
            where.append("user = :user")
        if self.hidden_agents:
            where.append(_NOT_HIDDEN)
        if self.statuses:
            where.append("api_status IN (SELECT value FROM json_each(:statuses))")
        if self.thread_ids is not None:
            where.append("thread_id IN (SELECT value FROM json_each(:ids))")
        if match and _has_few_matches(database, match):
            where.append("id IN (SELECT rowid FROM terms(:match))")
        elif match:
            where.append("EXISTS (SELECT 1 FROM terms(:match) WHERE rowid = threads.id)")
        lists = {"statuses": json.dumps(self.statuses), "ids": json.dumps(self.thread_ids)}
        lists["hidden"] = json.dumps(self.hidden_agents)
        return f"threads WHERE {' AND '.join(where)}", {"user": self.user, "match": match, **lists}


def oldest_temporary(database: sqlite3.Connection, before: float) -> list[tuple[str, str]]:
    """The agents and ids of some temporary threads."""
    sql = "SELECT agent, thread_id FROM temporary WHERE created < ? ORDER BY created LIMIT 1000"
    return database.execute(sql, (before,)).fetchall()


def past_deadline(
    database: sqlite3.Connection, now: float, asked_before: float
) -> list[tuple[str, str]]:
    """The agents and ids of the threads that have waited too long. Not all have a deadline."""
    waiting = f"SELECT agent, thread_id FROM threads INDEXED BY expiring WHERE {WAITING}"
    sql = f"{waiting} AND expires <= ? UNION ALL {waiting} AND expires IS NULL AND asked_at <= ?"
    return database.execute(sql, (now, asked_before)).fetchall()


def longest_idle(database: sqlite3.Connection, after: int, limit: int) -> list[ThreadRow]:
    sql = "SELECT * FROM threads INDEXED BY by_changed WHERE changed > ? ORDER BY changed LIMIT ?"
    return [ThreadRow(*row) for row in database.execute(sql, (after, limit))]


def past_ttl(
    database: sqlite3.Connection, now: float, after: tuple[float, int], limit: int
) -> list[ThreadRow]:
    """`after` is the `due` and the `id` of the last row of the page before."""
    sql = (
        "SELECT * FROM threads INDEXED BY by_due WHERE due <= ? AND (due, id) > (?, ?)"
        " ORDER BY due, id LIMIT ?"
    )
    return [ThreadRow(*row) for row in database.execute(sql, (now, *after, limit))]


def _index_for(query: Query) -> str:
    if query.order == "asked":
        return "waiting" if query.user is None or query.or_asking_about else "waiting_by_user"
    parts = ["agent", *(name for name in ("user", "status") if getattr(query, name) is not None)]
    return "_".join(["by", *parts, *(["changed"] if query.order == "updated" else [])])


def _has_few_matches(database: sqlite3.Connection, match: str) -> bool:
    sql = "SELECT 1 FROM terms(?) LIMIT 1 OFFSET ?"
    return database.execute(sql, (match, _FEW_MATCHES)).fetchone() is None
