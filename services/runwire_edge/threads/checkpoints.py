"""Reading a thread's checkpoints, which only a worker can do."""

from collections.abc import AsyncIterator
from typing import Any

import msgspec
from msgspec.structs import replace

from runwire.core.thread import NO_AGENT, Thread
from runwire.rpc.worker_queries import ReadHistory, ReadState, ThreadPlace, ask_worker
from runwire.storage.bus import Bus
from runwire_edge.access.caller import Caller
from runwire_edge.threads.thread_access import ThreadAccess

Json = dict[str, Any]

_PAGE_BYTES = 4 << 20


def _has_checkpoints(thread: Thread) -> bool:
    return thread.agent != NO_AGENT and any(
        run.claim or run.after.position.checkpoint_id for run in reversed(thread.runs)
    )


async def read_state(
    bus: Bus, caller: Caller, thread: Thread, checkpoint: Json, **options: Any
) -> bytes | None:
    """A state as JSON, or None if there is no checkpoint. The options are of `ReadState`."""
    if not _has_checkpoints(thread):
        return None
    query = ReadState(
        principal=caller.principal, place=ThreadPlace.of(thread), checkpoint=checkpoint, **options
    )
    state = await ask_worker(bus, thread.agent, query, thread.version)
    return None if state == b"null" else state


class _Named(msgspec.Struct, frozen=True):
    checkpoint_id: str


async def read_history(access: ThreadAccess, limit: int, **options: Any) -> AsyncIterator[bytes]:
    """Each state as JSON, newest first. The options are fields of `ReadHistory`."""
    if not _has_checkpoints(thread := access.existing_thread()):
        return
    principal, place = access.caller.principal, ThreadPlace.of(thread)
    query = ReadHistory(
        principal=principal, place=place, limit=limit, page_bytes=_PAGE_BYTES, **options
    )
    while True:
        page = await ask_worker(access.resources.bus, thread.agent, query, thread.version)
        states = msgspec.json.decode(page, type=list[msgspec.Raw])
        for state in states:
            yield bytes(state)
        if len(states) >= query.limit or sum(map(len, states)) <= _PAGE_BYTES:
            return
        oldest = msgspec.json.decode(states[-1], type=_Named).checkpoint_id
        query = replace(query, limit=query.limit - len(states), before=oldest)
