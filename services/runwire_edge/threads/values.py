"""Reads the values of a thread's graph, as an ended run left them.

They come from the thread log. A run of 0.2.0, or one from a time without `--langgraph-api`, has
stored none, and for those a worker is asked.
"""

import dataclasses
from typing import Any

import msgspec

from runwire.core.graph_interrupts import annotated, budget_pauses, with_additions
from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.core.values import GraphValues
from runwire.errors import Refusal
from runwire.storage.bus import Bus
from runwire_edge.access.caller import Caller
from runwire_edge.threads.checkpoints import read_state
from runwire_edge.threads.thread_access import ThreadAccess


class _Task(msgspec.Struct, frozen=True):
    id: str
    interrupts: list[dict[str, Any]]


class _State(msgspec.Struct, frozen=True):
    values: msgspec.Raw
    tasks: list[_Task]


def stored_values(thread: Thread, run: Run | None = None) -> GraphValues | None:
    """The values after a run, by default the last to end. None if a worker must be asked."""
    state = run.after if run else thread.state
    if state.values_run is None:
        return None if state.position.checkpoint_id else GraphValues()
    values = thread.values.stored_by(state.values_run)
    # A run that was stopped drops the interrupts that its checkpoint still has.
    asked = values.interrupts if state.interrupts else {}
    if additions := with_additions(state.interrupts):
        asked = {task: annotated(some, additions) for task, some in asked.items()}
        asked |= {pause["id"]: [pause] for pause in budget_pauses(additions)}
    return dataclasses.replace(values, interrupts=asked)


async def read_values(
    bus: Bus, caller: Caller, thread: Thread, run: Run | None = None, *, as_output: bool = False
) -> GraphValues:
    """With `as_output`, a worker that is asked leaves out what the graph does not return."""
    if stored := stored_values(thread, run):
        return stored
    checkpoint_id = (run.after if run else thread.state).position.checkpoint_id
    is_past = thread.pending or checkpoint_id != thread.state.position.checkpoint_id
    checkpoint = {"checkpoint_id": checkpoint_id} if is_past else {}
    try:
        answer = await read_state(bus, caller, thread, checkpoint, as_output=as_output)
    except Refusal as refusal:
        if refusal.status != 404:
            raise
        # An edit has gone back past that run.
        answer = await read_state(bus, caller, thread, {}, as_output=as_output)
    if answer is None:
        return GraphValues()
    state = msgspec.json.decode(answer, type=_State)
    interrupts = {task.id: task.interrupts for task in state.tasks if task.interrupts}
    return GraphValues(bytes(state.values), interrupts)


async def values_of_thread(
    access: ThreadAccess, run: Run | None = None, *, as_output: bool = False
) -> GraphValues:
    bus = access.resources.bus
    return await read_values(bus, access.caller, access.thread, run, as_output=as_output)


async def run_output(access: ThreadAccess, run: Run) -> bytes:
    """What a run's graph returned, with `__interrupt__` if it waits at one."""
    values = await values_of_thread(access, run, as_output=True)
    asked = values.all_interrupts if run.after.interrupts else []
    interrupts = [
        interrupt | {"response_schema": interrupt.get("response_schema")} for interrupt in asked
    ]
    if interrupts and values.json == b"null":  # An entrypoint has no value before it returns.
        return msgspec.json.encode({"__interrupt__": interrupts})
    if not ((interrupts or values.not_output) and values.json.startswith(b"{")):
        return values.json
    keys = msgspec.json.decode(values.json, type=dict[str, msgspec.Raw])
    output = {key: value for key, value in keys.items() if key not in values.not_output}
    return msgspec.json.encode(output | {"__interrupt__": interrupts} if interrupts else output)
