"""Reading a thread's checkpoints, which only a worker can do."""

from typing import Any

import msgspec

from runwire.core.run import Run
from runwire.core.thread import NO_AGENT, Thread
from runwire.errors import Refusal
from runwire.rpc.worker_queries import ReadHistory, ReadState, ThreadPlace, ask_worker
from runwire.storage.bus import Bus
from runwire_edge.access.caller import Caller
from runwire_edge.threads.thread_access import ThreadAccess

Json = dict[str, Any]


def _place(thread: Thread) -> ThreadPlace:
    return ThreadPlace(
        thread_id=thread.id,
        incarnation=thread.incarnation,
        position=thread.state.position,
        runs=len(thread.runs),
        is_running=bool(thread.pending and thread.pending[0].claim),
        is_waiting=bool(thread.state.interrupts),
    )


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
        principal=caller.principal, place=_place(thread), checkpoint=checkpoint, **options
    )
    state = await ask_worker(bus, thread.agent, query)
    return None if state == b"null" else state


async def read_history(access: ThreadAccess, **options: Any) -> bytes:
    """The options are fields of `ReadHistory`."""
    if not _has_checkpoints(thread := access.existing_thread()):
        return b"[]"
    query = ReadHistory(principal=access.caller.principal, place=_place(thread), **options)
    return await ask_worker(access.resources.bus, thread.agent, query)


class _Task(msgspec.Struct, frozen=True):
    id: str
    interrupts: list[Json]


class StateParts(msgspec.Struct, frozen=True):
    """The parts of a state that other answers repeat."""

    values: msgspec.Raw = msgspec.Raw(b"null")
    tasks: list[_Task] = []
    interrupts: list[Json] = []


async def read_parts(
    bus: Bus, caller: Caller, thread: Thread, run: Run | None = None, **options: bool
) -> StateParts:
    """Read the thread's state as it is now, or with `run` as that ended run left it."""
    checkpoint_id = run.after.position.checkpoint_id if run else None
    is_past = checkpoint_id and (
        thread.pending or checkpoint_id != thread.state.position.checkpoint_id
    )
    try:
        state = await read_state(
            bus, caller, thread, {"checkpoint_id": checkpoint_id} if is_past else {}, **options
        )
    except Refusal as refusal:
        if refusal.status != 404:
            raise
        # An edit has gone back past that run.
        state = await read_state(bus, caller, thread, {}, **options)
    return msgspec.json.decode(state, type=StateParts) if state else StateParts()


async def parts_of_thread(
    access: ThreadAccess, run: Run | None = None, **options: bool
) -> StateParts:
    return await read_parts(access.resources.bus, access.caller, access.thread, run, **options)


async def final_values(access: ThreadAccess, run: Run) -> bytes:
    """A run's output, with `__interrupt__` if it waits at one."""
    parts = await parts_of_thread(access, run, as_output=True)
    waits = run.after.interrupts and parts.interrupts
    if waits and isinstance(values := msgspec.json.decode(parts.values), dict):
        return msgspec.json.encode(values | {"__interrupt__": parts.interrupts})
    return bytes(parts.values)
