"""`runwire import`: copies the threads of a graph's own checkpointer into thread logs."""

import secrets
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from langgraph.types import StateSnapshot
from msgspec.structs import replace

from runwire.agui.input import check_id
from runwire.agui.view import View
from runwire.core.ending import imported
from runwire.core.records import Accepted, CheckpointPosition, Identity, Imported
from runwire.core.requests import Turn
from runwire.errors import Refusal, SetupError, quote
from runwire.settings import BusSettings
from runwire.storage.bus import Bus
from runwire.storage.catalog.agents import AgentRegistry
from runwire.storage.runs.takeover import delete_thread
from runwire.storage.threads.log import ThreadLog
from runwire.telemetry.spans import new_trace
from runwire_worker.graphs.interface import GraphShape
from runwire_worker.graphs.langgraph.language import CompiledGraph
from runwire_worker.graphs.langgraph.messages import history_of, items_of
from runwire_worker.graphs.langgraph.own_checkpointer import Saver, root_of
from runwire_worker.graphs.langgraph.served_graph import ServedGraph
from runwire_worker.graphs.parts import GraphInterrupt
from runwire_worker.loading.loader import load
from runwire_worker.loading.targets import Project
from runwire_worker.translation.interrupts import to_interrupts
from runwire_worker.translation.retention import Provenance
from runwire_worker.translation.transcript import Transcript
from runwire_worker.translation.translator import Translator

_PAGE = 500
_RUN = "imported"


@dataclass(frozen=True)
class UserSource:
    """Where to find the user that an imported thread belongs to."""

    key: str | None
    """A key of the checkpoint's metadata."""
    default: str | None

    def of(self, snapshot: StateSnapshot) -> str | None:
        named = dict(snapshot.metadata or {}).get(self.key or "")
        return self.default if named in (None, "") else str(named)

    def as_metadata(self, user: str) -> dict[str, Any]:
        """The thread's metadata, which a project's auth filters on. `owner` is the usual key."""
        return dict.fromkeys(("owner", self.key or "owner"), user)


@dataclass(frozen=True)
class ImportResult:
    thread_id: str
    text: str
    failed: bool = False


@asynccontextmanager
async def opened(
    project: Project, name: str | None, settings: BusSettings
) -> AsyncIterator[tuple[Bus, ServedGraph]]:
    async with AsyncExitStack() as resources:
        agents = await load(project, resources)
        chosen = [agent for agent in agents if name in (None, agent.name)]
        if len(chosen) != 1:
            choices = ", ".join(agent.name for agent in agents)
            raise SetupError(f"A thread belongs to one agent. Name it with --agent: {choices}.")
        bus = Bus(settings, "worker")
        resources.push_async_callback(bus.close)
        await bus.open()
        yield bus, chosen[0]


async def import_threads(
    bus: Bus, agent: ServedGraph, users: UserSource, thread_ids: Sequence[str]
) -> AsyncIterator[ImportResult]:
    """Import threads one by one. This only reads the checkpointer, and is safe to repeat."""
    async with agent.without_run("threads.read") as compiled:
        if compiled.own_saver is None:
            raise SetupError(
                f"The graph of {quote(agent.name)} has no durable checkpointer of its own."
            )
        await AgentRegistry(bus).announce(await agent.describe())
        for thread_id in thread_ids or await _all_threads(compiled.own_saver):
            try:
                yield ImportResult(
                    thread_id, await _import(bus, agent.name, compiled, users, thread_id)
                )
            except (SetupError, Refusal) as problem:
                yield ImportResult(thread_id, f"skipped: {problem}", failed=True)


async def _all_threads(saver: Saver) -> list[str]:
    """The longest idle first. A checkpointer can list only checkpoints."""
    thread_ids: dict[str, None] = {}
    before = None
    while page := [saved.config async for saved in saver.alist(None, before=before, limit=_PAGE)]:
        thread_ids |= {config["configurable"]["thread_id"]: None for config in page}
        before = page[-1]
    return list(reversed(thread_ids))


async def _import(
    bus: Bus, agent: str, compiled: CompiledGraph, users: UserSource, thread_id: str
) -> str:
    log = ThreadLog(bus, agent, check_id("thread_id", thread_id))
    thread = await log.refresh()
    if any(run.ended and run.ended.change for run in thread.runs):
        return "already in the log"
    assert compiled.own_saver is not None
    engine = compiled.new_engine(compiled.own_saver, compiled.breakpoints, None)
    snapshot = await engine.state(root_of(thread_id))
    if snapshot.created_at is None:
        raise SetupError("the checkpointer has no such thread.")
    if (user := users.of(snapshot)) is None:
        raise SetupError("its metadata names no owner. Give one with --owner.")
    if thread.runs:
        # All that the log has under this id is runs that were refused.
        await delete_thread(log, thread, "import")
    record = _record(agent, compiled.shape, thread_id, user, snapshot)
    accepted = replace(record.accepted, thread_metadata=users.as_metadata(user))
    record = replace(record, accepted=accepted)
    if await log.append(lambda current: None if current.runs else record) is None:
        raise SetupError("a run came for it meanwhile. Import again.")
    return f"imported for {quote(user)}"


def _record(
    agent: str, shape: GraphShape, thread_id: str, user: str, snapshot: StateSnapshot
) -> Imported:
    view, now = _view(shape, snapshot.values), time.time()
    raised = [
        GraphInterrupt(
            i.id, i.value, i.response_schema if isinstance(i.response_schema, dict) else None
        )
        for i in snapshot.interrupts
    ]
    interrupts = [
        made for interrupt in raised for made in to_interrupts(interrupt, view, None, None)
    ]
    checkpoint = snapshot.config["configurable"]["checkpoint_id"]
    position = CheckpointPosition(
        checkpoint_id=checkpoint, needs_seal=bool(snapshot.next) and not interrupts
    )
    accepted = Accepted(
        run=_RUN,
        at=now,
        key=secrets.token_hex(6),
        request=Turn(),
        start_by=now,
        trace=new_trace(),
        identity=Identity(sub=user),
    )
    return imported(agent, thread_id, accepted, view, interrupts, position)


def _view(shape: GraphShape, values: dict[str, Any]) -> View:
    known = Provenance(doubtful=set(), opened=set(), turn_over=set())
    translator = Translator(Transcript(View(state={})), shape, known, artifacts=False)
    translator.history.report(history_of(items_of(values)))
    translator.history.settle()
    translator.states.show(None, values)
    return translator.transcript.view
