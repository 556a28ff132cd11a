"""Which runs a graph process starts: a share for each user, and no more than its peers have."""

import asyncio
import heapq
import math
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import msgspec
from cachetools import TTLCache

from runwire.nats.fast_client import Incoming
from runwire.storage.bus import Bus
from runwire.storage.threads.work_queue import Delivery

_SHORTEST_DELAY, _LONGEST_DELAY = 0.2, 30.0
_RETRIES_A_SECOND = 100
_REPORT_EVERY = 1.0
_SHORTEST_REPORT_GAP = 0.05
# Reports are a little stale, so a peer must be lighter by more than one run.
_MARGIN = 2
_MOST_PASSES = 4


class UserShares:
    """Counts each user's runs. A user is `in` it when they have filled their share."""

    def __init__(self, slots: int, share: float) -> None:
        self._limit = math.ceil(round(slots * share, 6))
        self._running: Counter[str | None] = Counter()
        self._deferred: dict[str | None, list[float]] = {}
        """For each user, a heap of the times at which deferred deliveries come again."""

    def __contains__(self, user: object) -> bool:
        return isinstance(user, str) and self._running[user] >= self._limit

    @property
    def total(self) -> int:
        return self._running.total()

    @contextmanager
    def counting(self, user: str | None) -> Iterator[None]:
        self._running[user] += 1
        try:
            yield
        finally:
            self._running[user] -= 1
            if not self._running[user]:
                del self._running[user]
                self._deferred.pop(user, None)

    def defer(self, user: str | None, now: float) -> float:
        """Return how long a run waits until it is tried again.

        The delay grows with the user's queue. So the tries cost little however long that is, and
        one of them still comes soon after a slot is free.
        """
        due = self._deferred.setdefault(user, [])
        while due and due[0] <= now:
            heapq.heappop(due)
        longest = min(max(len(due) / _RETRIES_A_SECOND, _SHORTEST_DELAY), _LONGEST_DELAY)
        delay = longest * random.uniform(0.5, 1)
        heapq.heappush(due, now + delay)
        return delay


class Load(msgspec.Struct, frozen=True):
    process: str
    agents: list[str]
    busy: int
    slots: int
    versions: list[str] = []
    """The version of each of `agents`."""


def should_pass_on(own: Load, peers: Sequence[Load], times_delivered: int) -> bool:
    """Whether to give a delivery back for a peer. It is passed on only a few times."""
    return times_delivered <= min(len(peers), _MOST_PASSES) and any(
        (peer.busy + _MARGIN) / peer.slots <= own.busy / own.slots for peer in peers
    )


class PeerLoads:
    """Tells the other graph processes of this one's load, and hears of theirs."""

    def __init__(
        self, bus: Bus, own: Callable[[], Load], on_version_gone: Callable[[], None]
    ) -> None:
        self._on_version_gone = on_version_gone
        self._versions: set[str] = set()
        self.changed = asyncio.Event()
        """Set it when the own load has changed."""
        self._bus = bus
        self._own = own
        self._met_peer = asyncio.Event()
        self._subject = bus.subjects.of("workers", "load")
        self._heard: TTLCache[str, Load] = TTLCache(10_000, 2.5 * _REPORT_EVERY)

    def should_pass_on(self, delivery: Delivery) -> bool:
        own = self._own()
        if own.busy < _MARGIN:
            return False
        peers = [peer for peer in self._heard.values() if delivery.agent in peer.agents]
        return should_pass_on(own, peers, delivery.times_delivered)

    async def exchange(self) -> None:
        unsubscribe = await self._bus.subscribe(self._subject, self._receive)
        try:
            while True:
                self.changed.clear()
                self._note_versions()
                await self._bus.publish(self._subject, msgspec.json.encode(self._own()))
                gap = min(_SHORTEST_REPORT_GAP * len(self._heard), _REPORT_EVERY) or _REPORT_EVERY
                with suppress(TimeoutError):
                    async with asyncio.timeout(gap):
                        await self._met_peer.wait()
                self._met_peer.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(_REPORT_EVERY):
                        await self.changed.wait()
        finally:
            await unsubscribe()

    def _note_versions(self) -> None:
        loads, before = (self._own(), *self._heard.values()), self._versions
        self._versions = {version for load in loads for version in load.versions}
        if before - self._versions:
            self._on_version_gone()

    async def _receive(self, message: Incoming) -> None:
        load = msgspec.json.decode(message.data, type=Load)
        if load.process != self._own().process:
            if load.process not in self._heard:  # It does not know of this process yet.
                self._met_peer.set()
                self.changed.set()
            self._heard[load.process] = load
