"""Counts the queued and running runs of each agent, over the whole deployment.

A thread with an open run has a delivery that no worker has acknowledged. So only the records above
the consumers' acknowledgement floor need reading, and of those only the summary header.
"""

import asyncio
from collections import Counter
from urllib.parse import unquote

from runwire.nats.journal import Journal, StoredMessage
from runwire.nats.tail import Tail
from runwire.storage.bus import Bus
from runwire.storage.catalog.agents import AgentRegistry
from runwire.storage.headers import AGENT_HEADER
from runwire.storage.threads.summary import Summary, summary_of
from runwire.storage.threads.work_queue import first_open


class RunCounts:
    def __init__(self, bus: Bus) -> None:
        self.queued: dict[str, int] = {}
        self.running: dict[str, int] = {}
        self._bus = bus
        self._journal = Journal.of_stream(bus, "threads")
        self._busy: dict[str, tuple[str, int, Summary]] = {}
        self._tail = Tail(self._journal, self._take, self._start_over, bodies=False, expires=True)
        self._updating = asyncio.Lock()

    async def update(self) -> None:
        """Read the records that are new since the last call, even if that was cancelled."""
        async with self._updating:
            agents = [agent.name for agent in await AgentRegistry(self._bus).all()]
            last = await self._journal.last_seq()
            firsts = [await first_open(self._bus, agent) for agent in agents]
            floor = min((first - 1 for first in firsts if first), default=last)
            self._busy = {k: busy for k, busy in self._busy.items() if floor < busy[1] <= last}
            await self._tail.catch_up(last, skip_to=min(floor, last))
            queued, running = Counter(dict.fromkeys(agents, 0)), Counter(dict.fromkeys(agents, 0))
            for agent, _, summary in self._busy.values():
                queued[agent] += summary.queued
                running[agent] += summary.running
            self.queued, self.running = queued, running

    async def _take(self, page: list[StoredMessage]) -> None:
        for stored in page:
            summary = summary_of(stored)
            if stored.unfinished:
                continue
            if summary.queued or summary.running:
                agent = unquote(stored.headers[AGENT_HEADER])
                self._busy[stored.subject] = agent, stored.seq, summary
            else:
                self._busy.pop(stored.subject, None)

    async def _start_over(self) -> None:
        self._busy = {}
