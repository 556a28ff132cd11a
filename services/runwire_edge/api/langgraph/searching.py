"""A search of threads: its body, the threads that it finds, and their values."""

import asyncio
import copy
import logging
import re
from contextlib import suppress
from typing import Any, Literal

import msgspec
from aiohttp import web
from msgspec.structs import replace

from runwire.core.thread import Thread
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
from runwire_edge.threads.checkpoints import (
    StateParts,
    read_parts,
)
from runwire_edge.value_checks import check_values

log = logging.getLogger("runwire.edge")

_COLUMNS: dict[str, Any] = {
    "thread_id": "thread_id",
    "status": "api_status",
    "created_at": "created",
}
_STATES_AT_ONCE = 8
# A filter on values needs each thread's state from a worker.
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
        return await self._index.count(self._grant, self._search)

    async def threads(self, limit: int, offset: int, *, with_states: bool) -> list[ApiThread]:
        grant, slots = self._grant, asyncio.Semaphore(_STATES_AT_ONCE)

        async def described(row: ThreadRow) -> ApiThread | None:
            async with slots:
                if (thread := await self._index.thread_of(grant, row)) is None:
                    return None
                state = await self._state_of(thread) if with_states else StateParts()
                return api_thread(thread, state)

        rows = await self._index.rows(grant, self._search, limit, offset)
        return [thread for thread in await asyncio.gather(*map(described, rows)) if thread]

    async def with_values(self, wanted: Json) -> list[ApiThread]:
        if await self.count() > _MOST_SCANNED:
            raise unsupported(
                f"`values` over more than {_MOST_SCANNED} threads", "Narrow it with `metadata`."
            )
        threads = await self.threads(_MOST_SCANNED, 0, with_states=True)
        if self._without_worker:
            agent = min(self._without_worker)
            message = f"A search by `values` needs a worker of {quote(agent)}, and none answers."
            raise Refusal(503, "unavailable", message)
        return [t for t in threads if contains(msgspec.json.decode(t.values), wanted)]

    async def _state_of(self, thread: Thread) -> StateParts:
        """A thread whose state cannot be read is listed without it, so that it fails no search."""
        if thread.agent not in self._without_worker:
            try:
                return await read_parts(self._edge.resources.bus, self._grant.caller, thread)
            except Refusal as refusal:
                log.warning("The thread %s is listed without values: %s", quote(thread.id), refusal)
                if refusal.status == 503:
                    self._without_worker.add(thread.agent)
        return StateParts()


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
