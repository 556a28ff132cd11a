"""Looking up agents, threads and runs."""

from collections import Counter
from dataclasses import dataclass
from typing import Generic, TypeVar

from runwire.agui.view import View
from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.storage.agent_registry import AgentInfo
from runwire.storage.lease import live_workers
from runwire_edge.edge import Edge
from runwire_edge.fanout.playback import current_view
from runwire_edge.fanout.watch import end_overdue
from runwire_edge.runs.thread_access import ThreadAccess

Item = TypeVar("Item")


@dataclass(frozen=True)
class Page(Generic[Item]):
    items: list[Item]
    next_cursor: int | None


async def list_agents(edge: Edge) -> list[AgentInfo]:
    async with edge.nats.guard():
        return await edge.agents.all()


async def count_workers(edge: Edge) -> Counter[str]:
    """Count the live workers of each agent."""
    async with edge.nats.guard():
        return Counter(name for served in await live_workers(edge.bus) for name in served)


async def read_thread(access: ThreadAccess) -> Thread:
    """Read a thread. Overdue runs are ended first, so that none is reported as still open."""
    await access.refresh()
    access.existing_thread()
    async with access.edge.nats.guard():
        await end_overdue(access.watch.log)
    return access.existing_thread()


async def read_view(access: ThreadAccess) -> tuple[Thread, View]:
    """Read a thread and its messages and state, including those of a run in progress."""
    await read_thread(access)
    async with access.edge.nats.guard():
        view, _ = await current_view(access.watch)
    return access.existing_thread(), view


async def read_run(access: ThreadAccess, run_id: str) -> Run:
    await read_thread(access)
    return access.run(run_id)


async def list_runs(access: ThreadAccess, cursor: int | None, limit: int) -> Page[Run]:
    runs = (await read_thread(access)).runs
    end = min(cursor or len(runs), len(runs))
    start = max(0, end - limit)
    return Page(runs[start:end][::-1], start or None)
