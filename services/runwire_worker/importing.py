"""Bringing the threads of a graph's own checkpointer into the log."""

import secrets
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.types import StateSnapshot
from msgspec.structs import replace

from runwire.bus.agents import Agents
from runwire.bus.jetstream import Bus
from runwire.bus.listing import Listing
from runwire.bus.seize import bury
from runwire.bus.threads import ThreadLog
from runwire.protocol import events as ev
from runwire.protocol.closing import waiting_outcome
from runwire.protocol.errors import Refusal, SetupError, quote
from runwire.protocol.input import check_id
from runwire.protocol.messages import Message
from runwire.protocol.records import Accepted, Ended, Identity, Imported, Mark, Request
from runwire.protocol.thread import Thread
from runwire.protocol.view import View
from runwire.settings import BusSettings
from runwire.telemetry.spans import new_trace
from runwire_worker.agent import Agent
from runwire_worker.loading import load
from runwire_worker.persistence.own import Saver, root_of
from runwire_worker.targets import Project
from runwire_worker.translation.convert import result_content
from runwire_worker.translation.interrupts import to_interrupts
from runwire_worker.translation.parts import Raised
from runwire_worker.translation.reply import show_saved
from runwire_worker.translation.transcript import Transcript
from runwire_worker.translation.translator import Translator

_PAGE = 500
_RUN = "imported"


@dataclass(frozen=True)
class Owners:
    key: str | None
    """Of the checkpoint's metadata."""
    default: str | None

    def of(self, snapshot: StateSnapshot) -> str | None:
        named = dict(snapshot.metadata or {}).get(self.key or "")
        return self.default if named in (None, "") else str(named)


@dataclass(frozen=True)
class Outcome:
    thread_id: str
    text: str
    failed: bool = False


@asynccontextmanager
async def opened(
    project: Project, name: str | None, settings: BusSettings
) -> AsyncIterator[tuple[Bus, Agent]]:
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
    bus: Bus, agent: Agent, owners: Owners, thread_ids: Sequence[str]
) -> AsyncIterator[Outcome]:
    """It only reads the checkpointer, and is safe to repeat."""
    if agent.own_saver is None:
        raise SetupError(
            f"The graph of {quote(agent.name)} has no durable checkpointer of its own."
        )
    await Agents(bus).announce(agent.describe())
    for thread_id in thread_ids or await _all_threads(agent.own_saver):
        try:
            yield Outcome(thread_id, await _import(bus, agent, owners, thread_id))
        except (SetupError, Refusal) as problem:
            yield Outcome(thread_id, f"skipped: {problem}", failed=True)


async def _all_threads(saver: Saver) -> list[str]:
    """The longest idle first. A checkpointer can list only checkpoints."""
    found: dict[str, None] = {}
    before = None
    while page := [saved.config async for saved in saver.alist(None, before=before, limit=_PAGE)]:
        found |= {config["configurable"]["thread_id"]: None for config in page}
        before = page[-1]
    return list(reversed(found))


async def _import(bus: Bus, agent: Agent, owners: Owners, thread_id: str) -> str:
    log = ThreadLog(bus, agent.name, check_id("thread_id", thread_id))
    thread = await log.refresh()
    if any(run.ended and run.ended.change for run in thread.runs):
        return "already in the log"
    snapshot = await agent.graph.aget_state(root_of(thread_id))
    if snapshot.created_at is None:
        raise SetupError("the checkpointer has no such thread.")
    if (owner := owners.of(snapshot)) is None:
        raise SetupError("its metadata names no owner. Give one with --owner.")
    if thread.runs:
        # All that the log has under this id is runs that were refused.
        await bury(log, thread, "import")
    record, listing = _record(agent, thread_id, owner, snapshot), Listing(bus, agent.name)
    assert record.ended.change is not None
    listed = await listing.add(thread_id, record.accepted, record.ended.change.messages)
    record = replace(record, accepted=replace(record.accepted, listed=listed))
    if await log.append(lambda current: None if current.runs else record) is None:
        await listing.remove(listed)
        raise SetupError("a run came for it meanwhile. Import again.")
    return f"imported for {quote(owner)}"


def _record(agent: Agent, thread_id: str, owner: str, snapshot: StateSnapshot) -> Imported:
    view, now = _view(agent, snapshot.values), time.time()
    raised = [
        Raised(i.id, i.value, i.response_schema if isinstance(i.response_schema, dict) else None)
        for i in snapshot.interrupts
    ]
    interrupts = [made for one in raised for made in to_interrupts(one, view, None, None)]
    checkpoint = snapshot.config["configurable"]["checkpoint_id"]
    mark = Mark(checkpoint=checkpoint, unsealed=bool(snapshot.next) and not interrupts)
    outcome = waiting_outcome(view, interrupts)
    finished = ev.RunFinished(
        thread_id=thread_id, run_id=_RUN, outcome=outcome, timestamp=int(now * 1000)
    )
    accepted = Accepted(
        run=_RUN,
        at=now,
        key=secrets.token_hex(6),
        request=Request(),
        start_by=now,
        trace=new_trace(),
        identity=Identity(sub=owner),
    )
    change = Thread(agent.name, thread_id).change_to(view, interrupts, mark)
    closing: list[ev.Event] = [ev.run_started(thread_id, _RUN), finished]
    ended = Ended(run=_RUN, at=now, stored=0, closing=closing, change=change)
    return Imported(at=now, accepted=accepted, ended=ended)


def _view(agent: Agent, values: dict[str, Any]) -> View:
    translator = Translator(Transcript(View(state={})), agent.keys, agent.tool_nodes)
    for number, saved in enumerate(values.get("messages", ())):
        message = saved if saved.id else saved.model_copy(update={"id": f"{_RUN}:{number}"})
        if isinstance(message, AIMessage):
            show_saved(translator.out, message, None)
        elif isinstance(message, ToolMessage):
            translator.show_result(message, None)
        elif isinstance(message, HumanMessage):
            content = result_content(message)
            translator.out.view.add(Message(id=str(message.id), role="user", content=content))
    translator.states.show(None, values)
    return translator.out.view
