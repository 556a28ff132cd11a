"""The one place that checks whether a caller may use a thread."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.errors import Refusal, quote
from runwire.storage.agent_registry import AgentInfo
from runwire_edge.access.caller import Caller
from runwire_edge.access.project_auth import ThreadAction, as_uuid
from runwire_edge.edge import Edge
from runwire_edge.fanout.watch import ThreadWatch


@dataclass(frozen=True)
class ThreadAccess:
    """One caller's access to one thread. Operations get the thread only through this."""

    edge: Edge
    caller: Caller
    agent: AgentInfo
    watch: ThreadWatch

    @property
    def allowed(self) -> bool:
        return self.caller.sees(self.watch.log.thread)

    @property
    def thread(self) -> Thread:
        """The thread as last read. Another user's thread is refused like a missing one."""
        thread = self.watch.log.thread
        if not self.allowed:
            raise unknown_thread(thread.id)
        return thread

    async def refresh(self) -> None:
        async with self.edge.nats.guard():
            await self.watch.log.refresh()

    def intact_thread(self) -> Thread:
        if self.thread.damaged:
            message = (
                "Records of this thread are missing from NATS. Restore a backup, or DELETE it."
            )
            raise Refusal(409, "thread_damaged", message)
        return self.thread

    def existing_thread(self) -> Thread:
        thread = self.intact_thread()
        if not thread.runs:
            raise unknown_thread(thread.id)
        return thread

    def run(self, run_id: str) -> Run:
        run = self.existing_thread().by_id.get(run_id)
        if run is None:
            message = f"The thread has no run {quote(run_id)}. GET the thread to list its runs."
            raise Refusal(404, "unknown_run", message)
        return run


@asynccontextmanager
async def open_thread(
    edge: Edge,
    caller: Caller,
    agent_name: str,
    thread_id: str,
    action: ThreadAction,
    details: dict[str, Any],
) -> AsyncIterator[ThreadAccess]:
    """Watch a thread while the context is open. The thread need not exist yet.

    `action` and `details` are for the project's auth handlers, which may change `details`.
    """
    agent = await edge.agent(agent_name)
    details["thread_id"] = as_uuid(thread_id)
    caller = await edge.authorize(caller, action, details)
    async with watch_thread(edge, caller, agent, thread_id) as access:
        yield access


@asynccontextmanager
async def watch_thread(
    edge: Edge, caller: Caller, agent: AgentInfo, thread_id: str
) -> AsyncIterator[ThreadAccess]:
    """As `open_thread`, for a caller whom the project's handlers have already been asked about."""
    async with AsyncExitStack() as held:
        async with edge.nats.guard():
            watch = await held.enter_async_context(edge.watches.of(agent.name, thread_id))
        yield ThreadAccess(edge, caller, agent, watch)


def unknown_thread(thread_id: str) -> Refusal:
    message = f"The agent has no thread {quote(thread_id)} that you can see."
    return Refusal(404, "unknown_thread", message)
