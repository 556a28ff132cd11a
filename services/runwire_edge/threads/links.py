"""Finds the threads that are linked to one: its parent, and its async subagents."""

from runwire.core.thread import NO_AGENT, Thread
from runwire.errors import Refusal
from runwire_edge.access.caller import Caller
from runwire_edge.access.permissions import Permission
from runwire_edge.index.queries import Query
from runwire_edge.index.rows import ThreadRow
from runwire_edge.index.terms import match_any_of
from runwire_edge.threads.service import Threads
from runwire_edge.threads.thread_access import ThreadAccess

# Deep Agents writes this key into the metadata of an async subagent's thread.
_PARENT = "parent_thread_id"
_MOST_CHILDREN = 200


async def find_parent(threads: Threads, child: ThreadAccess) -> Thread | None:
    """The thread that started an async subagent, if the caller may read it."""
    parent_id, longest = child.thread.metadata.get(_PARENT), child.resources.settings.max_id_length
    if not isinstance(parent_id, str) or not 0 < len(parent_id) <= longest:
        return None
    if child.thread.copied_from:  # It has only the metadata of a child.
        return None
    try:
        grant = await threads.authorize(child.caller, Permission.READ_THREAD, parent_id)
    except Refusal:
        return None
    return next(
        (thread for thread in await threads.find_all(grant, parent_id) if thread.runs), None
    )


async def find_children(threads: Threads, caller: Caller, parent: Thread) -> list[ThreadRow]:
    query = Query(conditions=[match_any_of(_PARENT, [parent.id])], limit=_MOST_CHILDREN)
    grant = await threads.authorize_search(caller, {_PARENT: parent.id}, query.limit)
    rows = (await threads.search.page(grant, query)).items
    return [row for row in rows if row.agent != NO_AGENT and not row.is_copy]
