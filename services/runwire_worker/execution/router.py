"""Sends a thread's work to the version that should do it, and takes the work that is sent here.

`core/routing.py` has the rules, and `storage/threads/version_queue.py` the way that work travels.
While an agent has one version and no rollout, a run causes no message here.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping

from runwire.core.routing import versions_for
from runwire.core.thread import Thread
from runwire.nats.fast_client import Incoming
from runwire.storage.bus import Bus
from runwire.storage.catalog.rollouts import rollouts_of
from runwire.storage.threads.log import ThreadLog
from runwire.storage.threads.version_queue import forward, oldest_tickets, return_tickets
from runwire.storage.threads.work_queue import Delivery
from runwire.tasks import Tasks

# Changes are announced. An announcement can be lost, so both are also read this often.
_READ_EVERY = 30.0
_SURVEY_GAP = 0.25


class Router:
    def __init__(
        self, bus: Bus, own: Mapping[str, str], open_queue: Callable[[str], Awaitable[None]]
    ) -> None:
        """`own` is this process's version of each agent.

        `open_queue` is called once for an agent, when its first ticket has come for this version.
        """
        self._bus = bus
        self._own = own
        self._open_queue = open_queue
        self._opened: set[str] = set()
        self._rollouts = rollouts_of(bus)
        self._weights: dict[str, dict[str, float]] = {}
        self._changes, self._changes_read = 1, 0
        """The weights are current if these counts are equal."""
        self._has_tickets = asyncio.Event()

    async def start(self, loops: Tasks) -> None:
        subjects = self._bus.subjects
        await self._bus.subscribe(subjects.under("rolloutlog"), self._note_rollout)
        await self._bus.subscribe(subjects.under("ticketlog"), self._note_ticket)
        self._bus.on_reconnect.add(self._forget)
        await self._read_weights()
        loops.start_loop("survey the queues of versions", self._survey_forever)

    async def other_version(self, thread: Thread) -> str | None:
        """The version that should run a thread's next run, unless this process may."""
        if self._changes != self._changes_read:
            await self._read_weights()
        if not thread.pending:
            return None
        for version in versions_for(thread, thread.pending[0], self._weights.get(thread.agent, {})):
            if version == self._own[thread.agent]:
                return None
            if await self._bus.versions.has_worker(thread.agent, version):
                return version
        return None

    async def forward(self, thread_log: ThreadLog, delivery: Delivery, version: str) -> bool:
        """Forward a delivery, unless the choice was made on a stale thread or on stale weights.

        Two workers would otherwise send it to and fro.
        """
        self._changes += 1
        thread = await thread_log.refresh()
        if await self.other_version(thread) != version or not thread.pending:
            return False
        await forward(self._bus, delivery, version, time.time() - thread.pending[0].accepted.at)
        return True

    def _forget(self) -> None:
        self._changes += 1
        self._has_tickets.set()

    async def _note_rollout(self, _: Incoming) -> None:
        self._changes += 1

    async def _note_ticket(self, _: Incoming) -> None:
        self._has_tickets.set()

    async def _read_weights(self) -> None:
        changes = self._changes
        self._weights = {rollout.agent: rollout.weights for rollout in await self._rollouts.all()}
        self._changes_read = changes

    async def _survey_forever(self) -> None:
        """Open the queues that have tickets for this process, and empty those of gone versions."""
        while True:
            self._has_tickets.clear()
            for ticket in await oldest_tickets(self._bus):
                if ticket.agent in self._own:
                    await self._attend_to(ticket.agent, ticket.version)
            await asyncio.sleep(_SURVEY_GAP)
            try:
                await asyncio.wait_for(self._has_tickets.wait(), _READ_EVERY)
            except TimeoutError:
                await self._read_weights()

    async def _attend_to(self, agent: str, version: str) -> None:
        if version == self._own[agent]:
            if agent not in self._opened:
                await self._open_queue(agent)
                self._opened.add(agent)
        elif await self._bus.versions.has_worker(agent, version):
            self._has_tickets.set()  # It may yet go, and leave these behind.
        else:
            await return_tickets(self._bus, agent, version)
