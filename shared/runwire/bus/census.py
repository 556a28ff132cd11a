"""How many runs of each agent are queued and running, in the whole deployment.

A thread with an open run has a delivery that no worker has acknowledged. So its last record lies
past the floor of its agent's consumer, and that record's summary has the counts.
"""

import asyncio
from collections import Counter
from urllib.parse import unquote

from runwire.bus import names
from runwire.bus.agents import Agents
from runwire.bus.jetstream import Bus
from runwire.bus.journal import Journal
from runwire.bus.queue import first_open
from runwire.bus.summary import Summary, summary_of


class Census:
    def __init__(self, bus: Bus) -> None:
        self.queued: dict[str, int] = {}
        self.running: dict[str, int] = {}
        self._bus = bus
        self._journal = Journal(bus, "threads", bus.names.under("threads"))
        self._busy: dict[str, tuple[str, int, Summary]] = {}
        self._read = 0
        self._taking = asyncio.Lock()

    async def take(self) -> None:
        """It goes on from where it was, also if it was cancelled."""
        async with self._taking:
            agents = [agent.name for agent in await Agents(self._bus).all()]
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
                    agent = unquote(stored.headers[names.AGENT])
                    self._busy[stored.subject] = agent, stored.seq, summary
                else:
                    self._busy.pop(stored.subject, None)
