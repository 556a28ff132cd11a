"""Finding threads in the index. What a grant does not cover is left out inside the query."""

import dataclasses
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

from runwire.core.chains import Chain
from runwire.core.thread import NO_AGENT, Thread
from runwire_edge.access.authorizer import Grant
from runwire_edge.access.permissions import Permission
from runwire_edge.agents import Agents
from runwire_edge.index.chains import ChainQuery, ChainRow
from runwire_edge.index.queries import Query, Search, find
from runwire_edge.index.rows import ThreadRow
from runwire_edge.index.terms import match_filter
from runwire_edge.index.version_counts import VersionCounts, count_by_version
from runwire_edge.threads.store import ThreadStore

_Question = TypeVar("_Question", Query, Search)
Item = TypeVar("Item")


@dataclass(frozen=True)
class Page(Generic[Item]):
    items: list[Item]
    next_cursor: int | None


class ThreadSearch:
    def __init__(self, store: ThreadStore, agents: Agents) -> None:
        self._store, self._agents = store, agents

    async def page(self, grant: Grant, query: Query) -> Page[ThreadRow]:
        one_more = dataclasses.replace(await self._limited(grant, query), limit=query.limit + 1)
        if grant.approver and one_more.user and query.order == "asked":
            one_more = dataclasses.replace(one_more, or_asking_about=grant.approver.tools)
        rows = await self._store.index.ask(partial(find, query=one_more))
        shown = rows[: query.limit]
        return Page(shown, query.cursor_at(shown[-1]) if len(rows) > query.limit else None)

    async def rows(self, grant: Grant, search: Search, limit: int, offset: int) -> list[ThreadRow]:
        rows_in = partial((await self._limited(grant, search)).rows, limit=limit, offset=offset)
        return await self._store.index.ask(rows_in)

    async def count(self, grant: Grant, search: Search) -> int:
        return await self._store.index.ask((await self._limited(grant, search)).count)

    async def chains(
        self, grant: Grant, threads: Search, query: ChainQuery
    ) -> tuple[list[ChainRow], int]:
        return await self._store.index.ask(partial(query.ask, await self._limited(grant, threads)))

    async def chain_of(self, grant: Grant, agent: str, row: ChainRow) -> Chain | None:
        """The chain that a search has found. None if it has gone, or changed hands, since."""
        grant.require(Permission.SEARCH_THREADS)
        thread = await self._store.read(agent, row.thread_id)
        first = thread.by_id.get(row.run)
        return Chain.starting_with(thread, first) if first and grant.sees(thread) else None

    async def with_open_runs(self, grant: Grant) -> AsyncIterator[Thread]:
        """The threads that have a run which has not ended, also for later or with no thread."""
        search = await self._limited(grant, Search())
        for ids in await self._store.index.ask(search.with_open_runs):
            thread = await self._store.read(*ids)
            if thread.runs and (thread.pending or thread.scheduled) and grant.sees(thread):
                yield thread

    async def count_by_version(self, grant: Grant, agent: str) -> VersionCounts:
        grant.require(Permission.OPERATE)
        return await self._store.index.ask(partial(count_by_version, agent))

    async def thread_of(self, grant: Grant, row: ThreadRow) -> Thread | None:
        """The thread that a search has found. None if it has gone, or changed hands, since."""
        grant.require(Permission.SEARCH_THREADS)
        thread = await self._store.read(row.agent, row.thread_id)
        is_same = thread.runs and thread.incarnation == row.incarnation
        return thread if is_same and grant.sees(thread) else None

    async def _limited(self, grant: Grant, question: _Question) -> _Question:
        """Leave out what the grant does not cover, and the agents that this edge refuses."""
        hidden = await self._agents.refused()
        if grant.caller.admin and await self._agents.refused_for_all():
            hidden.append(NO_AGENT)
        return dataclasses.replace(_covered(grant, question), hidden_agents=hidden)


def _covered(grant: Grant, question: _Question) -> _Question:
    """Add the conditions of `Grant.sees` to a question."""
    grant.require(Permission.SEARCH_THREADS)
    if grant.filter:
        if not grant.filter.conditions:
            return question
        conditions = [*question.conditions, match_filter(grant.filter.conditions)]
        return dataclasses.replace(question, conditions=conditions)
    if grant.caller.admin:
        return question
    assert grant.caller.identity is not None
    return dataclasses.replace(question, user=grant.caller.identity.sub)
