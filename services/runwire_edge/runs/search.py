"""Finding threads in the index. What a caller may not see is left out inside the query."""

import dataclasses
from functools import partial
from typing import Any, TypeVar

from runwire_edge.access.caller import Caller
from runwire_edge.edge import Edge
from runwire_edge.index.queries import Query, Search, find
from runwire_edge.index.rows import ThreadRow
from runwire_edge.index.terms import match_filter
from runwire_edge.runs.lookup import Page

_Question = TypeVar("_Question", Query, Search)


async def find_threads(
    edge: Edge, caller: Caller, query: Query, metadata: dict[str, Any]
) -> Page[ThreadRow]:
    """`metadata` is what the caller filters by, for the project's auth handlers to see."""
    asked = {"metadata": metadata, "values": {}, "status": None, "limit": query.limit, "offset": 0}
    query = await limited_to(edge, caller, query, asked)
    one_more = dataclasses.replace(query, limit=query.limit + 1)
    rows = await edge.index.ask(partial(find, query=one_more))
    shown = rows[: query.limit]
    return Page(shown, query.cursor_at(shown[-1]) if len(rows) > query.limit else None)


async def limited_to(
    edge: Edge, caller: Caller, query: _Question, asked: dict[str, Any]
) -> _Question:
    """Add the conditions that keep a question to what the caller may see."""
    if allowed := (await edge.authorize(caller, "search", asked)).filter:
        if not allowed.conditions:
            return query
        conditions = [*query.conditions, match_filter(allowed.conditions)]
        return dataclasses.replace(query, conditions=conditions)
    if caller.identity and not caller.admin:
        return dataclasses.replace(query, user=caller.identity.sub)
    return query
