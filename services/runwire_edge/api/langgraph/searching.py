"""A search of threads: its body, the threads that it finds, and their values."""

import asyncio
import copy
import logging
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any, Literal

import msgspec
from aiohttp import web
from msgspec.structs import replace

from runwire.core.thread import Thread
from runwire.core.values import GraphValues
from runwire.errors import Refusal, quote
from runwire_edge.access.authorizer import Grant
from runwire_edge.api.http.params import (
    CALLER,
    EDGE,
)
from runwire_edge.api.langgraph.answers import THREAD_STATUSES, ApiThread, ThreadStatus, api_thread
from runwire_edge.api.langgraph.exchange import (
    Json,
    Limit,
    Offset,
    contains,
    unsupported,
)
from runwire_edge.edge import Edge
from runwire_edge.index.queries import Search
from runwire_edge.index.rows import ThreadRow
from runwire_edge.index.terms import match_contained
from runwire_edge.threads.values import read_values, stored_values
from runwire_edge.value_checks import check_values

log = logging.getLogger("runwire.edge")

_COLUMNS: dict[str, Any] = {
    "thread_id": "thread_id",
    "status": "api_status",
    "created_at": "created",
}
_THREADS_AT_ONCE = 8
# The index has no values, so a filter on them reads each thread.
_MOST_SCANNED = 1000


class ThreadSearchBody(msgspec.Struct, frozen=True):
    metadata: Json | None = None
    values: Json | None = None
    ids: list[str] | None = None
    status: ThreadStatus | None = None
    limit: Limit = 10
    offset: Offset = 0
    sort_by: (
        Literal["thread_id", "status", "created_at", "updated_at", "state_updated_at"] | None
    ) = None
    sort_order: Literal["asc", "desc"] | None = None
    select: list[str] | None = None
    extract: dict[str, str] | None = None


class Searching:
    """One search, with the grant that limits it."""

    def __init__(self, edge: Edge, grant: Grant, body: ThreadSearchBody) -> None:
        self._edge, self._grant, self._index = edge, grant, edge.threads.search
        self._values = body.values
        self._without_worker: set[str] = set()
        self._search = Search(
            statuses=THREAD_STATUSES[body.status] if body.status else (),
            thread_ids=body.ids,
            conditions=[match_contained(k, v) for k, v in (body.metadata or {}).items()],
            column=_COLUMNS.get(body.sort_by or "", "changed"),
            descending=body.sort_order != "asc",
        )

    @classmethod
    async def of(cls, request: web.Request, body: ThreadSearchBody) -> "Searching":
        edge = request.app[EDGE]
        check_values("metadata", body.metadata, edge.settings.max_depth)
        grant = await edge.threads.authorize_search(
            request[CALLER],
            copy.deepcopy(body.metadata or {}),
            body.limit,
            values=body.values or {},
            status=body.status,
            ids=body.ids,
            offset=body.offset,
        )
        return cls(edge, grant, body)

    async def count(self) -> int:
        if self._values:
            return len(await self.rows(_MOST_SCANNED, 0))
        return await self._index.count(self._grant, self._search)

    async def rows(self, limit: int, offset: int) -> list[ThreadRow]:
        """With a filter on values, each thread is read, and only its row is kept."""
        if not self._values:
            return await self._index.rows(self._grant, self._search, limit, offset)
        rows = await self._index.rows(self._grant, self._search, _MOST_SCANNED + 1, 0)
        if len(rows) > _MOST_SCANNED:
            raise unsupported(
                f"`values` over more than {_MOST_SCANNED} threads", "Narrow it with `metadata`."
            )
        matching = []
        async for row, _, values in self._read(rows, with_values=True):
            if self._without_worker:
                agent = quote(min(self._without_worker))
                message = f"A search by `values` needs a worker of {agent}, and none answers."
                raise Refusal(503, "unavailable", message)
            if contains(msgspec.json.decode(values.json), self._values):
                matching.append(row)
            if len(matching) == offset + limit:
                break
        return matching[offset:]

    async def threads(
        self, rows: list[ThreadRow], *, with_values: bool
    ) -> AsyncIterator[ApiThread]:
        async for _, thread, values in self._read(rows, with_values=with_values):
            yield api_thread(thread, values)

    async def _read(
        self, rows: list[ThreadRow], *, with_values: bool
    ) -> AsyncIterator[tuple[ThreadRow, Thread, GraphValues]]:
        async def read(row: ThreadRow) -> tuple[ThreadRow, Thread, GraphValues] | None:
            if (thread := await self._index.thread_of(self._grant, row)) is None:
                return None
            return row, thread, await self._values_of(thread) if with_values else GraphValues()

        for start in range(0, len(rows), _THREADS_AT_ONCE):
            some = await asyncio.gather(*map(read, rows[start : start + _THREADS_AT_ONCE]))
            for found in filter(None, some):
                yield found

    async def _values_of(self, thread: Thread) -> GraphValues:
        """A thread whose values cannot be read is listed without them, and fails no search."""
        if thread.agent in self._without_worker:
            return stored_values(thread) or GraphValues()
        try:
            return await read_values(self._edge.resources.bus, self._grant.caller, thread)
        except Refusal as refusal:
            log.warning("The thread %s is listed without values: %s", quote(thread.id), refusal)
            if refusal.status == 503:
                self._without_worker.add(thread.agent)
        return GraphValues()


def with_extracts(thread: ApiThread, paths: dict[str, str]) -> ApiThread:
    plain = msgspec.json.decode(msgspec.json.encode(thread))
    return replace(thread, extracted={name: _at(plain, path) for name, path in paths.items()})


def _at(value: Any, path: str) -> Any:
    """The value at a path such as `values.messages[-1].content`."""
    with suppress(LookupError, TypeError):
        for key, index in re.findall(r"([^.\[\]]+)|\[(-?\d{1,9})\]", path):
            value = value[key or int(index)]
        return value
    return None
