"""The versions of an agent, and its rollout. `core/routing.py` says what the weights do."""

from collections import Counter
from typing import NamedTuple

from runwire.errors import Refusal, quote
from runwire.storage.catalog.presence import live_workers
from runwire.storage.catalog.rollouts import Rollout, rollouts_of
from runwire.storage.room import making_room
from runwire_edge.access.authorizer import Grant
from runwire_edge.access.permissions import Permission
from runwire_edge.nats_guard import NatsGuard
from runwire_edge.threads.search import ThreadSearch


class VersionStatus(NamedTuple):
    version: str
    workers: int
    weight: float | None
    """None if the agent has no rollout."""
    running: int
    waiting: int


class Versions:
    def __init__(self, nats: NatsGuard, search: ThreadSearch) -> None:
        self._nats, self._search = nats, search
        self._rollouts = rollouts_of(nats.bus)

    async def of_agent(self, grant: Grant, agent: str) -> list[VersionStatus]:
        """Each version that has a worker, a weight, a run or a waiting thread."""
        workers = await self._count_workers(agent)
        running, waiting = await self._search.count_by_version(grant, agent)
        async with self._nats.guard():
            rollout = await self._rollouts.get(agent)
        weights = rollout.weights if rollout else {}
        return [
            VersionStatus(
                version,
                workers[version],
                weights.get(version, 0) if rollout else None,
                running.get(version, 0),
                waiting.get(version, 0),
            )
            for version in sorted({*workers, *weights, *running, *waiting})
        ]

    async def roll_out(self, grant: Grant, agent: str, weights: dict[str, float]) -> None:
        """No weights end the rollout."""
        grant.require(Permission.OPERATE)
        weighted = {version: weight for version, weight in weights.items() if weight}
        if weights and not weighted:
            message = (
                "All weights are 0. Give a version one, or send no weights to end the rollout."
            )
            raise Refusal(400, "invalid_input", message)
        live = await self._count_workers(agent) if weighted else Counter()
        for version in weighted.keys() - live.keys():
            served = ", ".join(map(quote, sorted(live))) or "none"
            message = f"The version {quote(version)} has no worker. Those that have one: {served}."
            raise Refusal(409, "version_not_served", message)
        rollout = Rollout(agent=agent, weights=weighted) if weighted else None
        async with self._nats.guard():
            with making_room(self._nats.bus):  # A rollback must work in a full store too.
                await self._rollouts.change(agent, lambda _: rollout)

    async def _count_workers(self, agent: str) -> Counter[str]:
        async with self._nats.guard():
            workers = await live_workers(self._nats.bus)
        served = (pair for worker in workers for pair in worker.versions)
        return Counter(version for name, version in served if name == agent and version)
