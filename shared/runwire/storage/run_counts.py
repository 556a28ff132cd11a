"""Counts the queued and running runs of each agent, over the whole deployment.

A thread with an open run has a delivery that no worker has acknowledged. So only the records above
the consumers' acknowledgement floor need reading, and of those only the summary header.
"""

import asyncio
from collections import Counter
from urllib.parse import unquote

from runwire.nats.journal import Journal
from runwire.storage.agent_registry import AgentRegistry
from runwire.storage.bus import Bus
from runwire.storage.headers import AGENT_HEADER
from runwire.storage.summary import Summary, summary_of
from runwire.storage.work_queue import first_open


class RunCounts:
    def __init__(self, bus: Bus) -> None:
        self.queued: dict[str, int] = {}
        self.running: dict[str, int] = {}
        self._bus = bus
        self._journal = Journal(bus, "threads", bus.subjects.under("threads"))
        self._busy: dict[str, tuple[str, int, Summary]] = {}
        self._read = 0
        self._updating = asyncio.Lock()

    async def update(self) -> None:
        """Read the records that are new since the last call, even if that was cancelled."""
        async with self._updating:
            agents = [agent.name for agent in await AgentRegistry(self._bus).all()]
            last = (await self._journal.stream_state())["last_seq"]
            firsts = [await first_open(self._bus, agent) for agent in agents]
            floor = min((first - 1 for first in firsts if first), default=last)
            self._busy = {k: busy for k, busy in self._busy.items() if floor < busy[1] <= last}
            self._read = floor if self._read > last else max(self._read, floor)
            await self._read_to(last)
            queued, running = Counter(dict.fromkeys(agents, 0)), Counter(dict.fromkeys(agents, 0))
            for agent, _, summary in self._busy.values():
                queued[agent] += summary.queued
                running[agent] += summary.running
            self.queued, self.running = queued, running

    async def _read_to(self, last: int) -> None:
        more = True
        while more and self._read < last:
            page, more = await self._journal.page(self._read, bodies=False)
            for stored in page:
                self._read, summary = stored.seq, summary_of(stored)
                if stored.unfinished:
                    continue
                if summary.queued or summary.running:
                    agent = unquote(stored.headers[AGENT_HEADER])
                    self._busy[stored.subject] = agent, stored.seq, summary
                else:
                    self._busy.pop(stored.subject, None)
