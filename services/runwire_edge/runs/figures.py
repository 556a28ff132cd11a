"""The figures that an edge reports about runs: how many there are, and what they cost."""

import asyncio
from contextlib import suppress

from runwire.core.run import Run
from runwire.errors import Refusal
from runwire.http_server import own_metrics
from runwire.prices import Prices, read_overrides
from runwire.storage.runs.counts import RunCounts
from runwire_edge.resources import Resources


class Figures:
    def __init__(self, resources: Resources) -> None:
        self.run_counts = RunCounts(resources.bus)
        self._nats = resources.nats
        self._prices = Prices(read_overrides(resources.settings.prices))

    async def update_run_counts(self) -> None:
        """While NATS is unavailable, the last counts are kept."""
        with suppress(Refusal):
            async with self._nats.guard():
                await self.run_counts.update()

    async def metrics_page(self) -> bytes:
        await self.update_run_counts()
        return await own_metrics()

    async def price(self, runs: list[Run]) -> dict[str, float | None]:
        """The dollars of each ended run, by its id.

        Pricing a long conversation is slow, so it is done off the event loop.
        """
        used = [(run, run.terminal.usage or []) for run in runs if run.terminal]

        def price_all() -> dict[str, float | None]:
            estimate = self._prices.estimate
            return {run.id: estimate(usage, int(run.accepted.at * 1000)) for run, usage in used}

        return await asyncio.to_thread(price_all)
