"""The figures that an edge reports about runs: their number, their workers and their cost."""

import asyncio
from collections import Counter

from runwire.core.run import Run
from runwire.errors import Refusal
from runwire.http_server import own_metrics
from runwire.nats.versions import AgentVersion
from runwire.prices import Prices, read_overrides
from runwire.storage.catalog.presence import live_workers
from runwire.storage.runs.counts import RunCounts
from runwire_edge.resources import Resources


class Figures:
    def __init__(self, resources: Resources) -> None:
        self.run_counts = RunCounts(resources.bus)
        self.workers: dict[AgentVersion, int] = {}
        self.free_slots: dict[AgentVersion, int] = {}
        self.are_current = False
        self._nats = resources.nats
        self._prices = Prices(read_overrides(resources.settings.prices))

    async def update_counts(self) -> None:
        """While NATS is unavailable, the last counts are kept."""
        try:
            async with self._nats.guard():
                _, present = await asyncio.gather(
                    self.run_counts.update(), live_workers(self._nats.bus)
                )
        except Refusal:
            self.are_current = False
        else:
            self.are_current = True
            # An agent with no worker has a count too, so that an alert can fire.
            unserved = set(self.run_counts.queued).difference(
                *(worker.agents for worker in present)
            )
            workers = Counter({(agent, ""): 0 for agent in unserved})
            free_slots = workers.copy()
            for worker in present:
                workers.update(worker.versions)
                free_slots.update(dict.fromkeys(worker.versions, worker.free_slots))
            self.workers, self.free_slots = workers, free_slots

    async def metrics_page(self) -> bytes:
        await self.update_counts()
        return await own_metrics()

    async def price(self, runs: list[Run]) -> dict[str, float | None]:
        """The dollars of each ended run, by its id.

        Pricing a long conversation is slow, so it is done off the event loop.
        """
        ended = [run for run in runs if run.ended]
        return await asyncio.to_thread(lambda: {run.id: self._price(run) for run in ended})

    def _price(self, run: Run) -> float | None:
        assert run.ended is not None and run.terminal is not None
        at = int(run.accepted.at * 1000)
        if run.ended.model_calls:
            return self._prices.of_calls(run.ended.model_calls, at)
        return self._prices.estimate(run.terminal.usage or [], at)
