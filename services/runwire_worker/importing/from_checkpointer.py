"""Copies the threads of a graph's own checkpointer into thread logs."""

import secrets
import time
from collections.abc import AsyncIterator, Sequence
from datetime import datetime
from typing import Any

from langgraph.types import Interrupt, StateSnapshot

from runwire.agui.input import check_id
from runwire.archive.erasures import ERASED, PastErasures
from runwire.archive.outcomes import Outcome
from runwire.archive.selection import Selection
from runwire.core.ending import imported
from runwire.core.records import Accepted, CheckpointPosition, Imported
from runwire.errors import Refusal, SetupError, quote
from runwire.storage.bus import Bus
from runwire.storage.catalog.agents import AgentRegistry
from runwire.storage.runs.takeover import delete_thread
from runwire.storage.threads.log import ThreadLog
from runwire_worker.graphs.interface import GraphShape
from runwire_worker.graphs.langgraph.language import CompiledGraph
from runwire_worker.graphs.langgraph.own_checkpointer import Saver, root_of
from runwire_worker.graphs.langgraph.served_graph import ServedGraph
from runwire_worker.graphs.parts import GraphInterrupt
from runwire_worker.importing.threads import UserSource, first_run, view_of
from runwire_worker.translation.interrupts import to_interrupts

_PAGE = 500


async def import_threads(
    bus: Bus, agent: ServedGraph, users: UserSource, thread_ids: Sequence[str]
) -> AsyncIterator[Outcome]:
    """Import threads one by one. This only reads the checkpointer, and is safe to repeat."""
    async with agent.without_run("threads.read") as compiled:
        if compiled.own_saver is None:
            raise SetupError(
                f"The graph of {quote(agent.name)} has no durable checkpointer of its own."
            )
        await AgentRegistry(bus).announce(await agent.describe())
        erasures = PastErasures(Selection(threads=thread_ids))
        await erasures.read(bus)
        for thread_id in thread_ids or await _all_threads(compiled.own_saver):
            try:
                result = await _import(bus, agent.name, compiled, users, erasures, thread_id)
                yield Outcome("thread", thread_id, result)
            except (SetupError, Refusal) as problem:
                yield Outcome("thread", thread_id, "left out", str(problem), is_failure=True)


async def _all_threads(saver: Saver) -> list[str]:
    """The longest idle first. A checkpointer can list only checkpoints."""
    thread_ids: dict[str, None] = {}
    before = None
    while page := [saved.config async for saved in saver.alist(None, before=before, limit=_PAGE)]:
        thread_ids |= {config["configurable"]["thread_id"]: None for config in page}
        before = page[-1]
    return list(reversed(thread_ids))


async def _import(
    bus: Bus,
    agent: str,
    compiled: CompiledGraph,
    users: UserSource,
    erasures: PastErasures,
    thread_id: str,
) -> str:
    log = ThreadLog(bus, agent, check_id("thread_id", thread_id))
    thread = await log.refresh()
    if any(run.ended and run.ended.change for run in thread.runs):
        return "there already"
    assert compiled.own_saver is not None
    engine = compiled.new_engine(compiled.own_saver, compiled.breakpoints, None)
    snapshot = await engine.state(root_of(thread_id))
    if snapshot.created_at is None:
        raise SetupError("The checkpointer has no such thread.")
    if (user := users.of(snapshot.metadata)) is None:
        raise SetupError("Its metadata names no owner. Give one with --owner.")
    written = datetime.fromisoformat(snapshot.created_at).timestamp()
    if erasures.has_thread(thread_id, written, [user], as_of=written):
        return ERASED
    if thread.runs:
        # All that the log has under this id is runs that were refused.
        await delete_thread(log, thread, "import")
    first = first_run(secrets.token_hex(6), time.time(), user, users.as_metadata(user))
    record = _record(agent, compiled.shape, thread_id, first, snapshot)
    if await log.append(lambda current: None if current.runs else record) is None:
        raise SetupError("A run came for it meanwhile. Import again.")
    return "imported"


def _record(
    agent: str, shape: GraphShape, thread_id: str, first: Accepted, snapshot: StateSnapshot
) -> Imported:
    view = view_of(shape, snapshot)
    raised = [GraphInterrupt(i.id, i.value, _schema_of(i)) for i in snapshot.interrupts]
    interrupts = [
        made for interrupt in raised for made in to_interrupts(interrupt, view, None, None)
    ]
    checkpoint = snapshot.config["configurable"]["checkpoint_id"]
    position = CheckpointPosition(
        checkpoint_id=checkpoint, needs_seal=bool(snapshot.next) and not interrupts
    )
    return imported(agent, thread_id, first, view, interrupts, position)


def _schema_of(interrupt: Interrupt) -> dict[str, Any] | None:
    schema = getattr(interrupt, "response_schema", None)  # Early releases have none.
    return schema if isinstance(schema, dict) else None
