"""The tokens that each user has spent on each UTC day. They outlive the user's threads.

Whoever stores a run's closing events first adds a message with the run's key and its tokens. That
can happen twice, so a reader counts each key once.
"""

import asyncio
from datetime import UTC, datetime

import msgspec
from cachetools import LRUCache

from runwire.core.run import Run
from runwire.nats.journal import Journal, StoredMessage, check_format
from runwire.nats.tail import Tail
from runwire.storage.bus import Bus

DAY = 86_400
_USERS_REMEMBERED = 10_000


def _subject(bus: Bus, user: str | None, at: float) -> str:
    day = f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d}"
    return bus.subjects.of("usage", day, "_" if user is None else f"of-{user}")


async def record_usage(bus: Bus, run: Run) -> None:
    assert run.ended is not None and run.terminal is not None
    tokens = sum(
        usage.total_tokens or (usage.input_tokens or 0) + (usage.output_tokens or 0)
        for usage in run.terminal.usage or ()
    )
    subject = _subject(bus, run.user, run.ended.at)
    data = msgspec.json.encode([run.key, tokens])
    if tokens and run.accepted.metered:
        await bus.store(subject, data)
    elif tokens and run.user is not None:
        await bus.publish(subject, data, headers=bus.stamped())


class _DayTotal:
    """One user's tokens on one day."""

    def __init__(self, journal: Journal) -> None:
        self._tokens: dict[str, int] = {}
        """By the key of each run."""
        self._tail = Tail(journal, self._take, self._start_over)
        self._reading = asyncio.Lock()

    async def read(self) -> int:
        async with self._reading:
            await self._tail.catch_up()
        return sum(self._tokens.values())

    async def _take(self, page: list[StoredMessage]) -> None:
        for stored in page:
            check_format(stored)
            self._tokens.setdefault(*msgspec.json.decode(stored.data, type=tuple[str, int]))

    async def _start_over(self) -> None:
        self._tokens = {}


class DailyUsage:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._days: LRUCache[str, _DayTotal] = LRUCache(_USERS_REMEMBERED)

    async def tokens(self, user: str | None, now: float) -> int:
        """The tokens of all the user's runs that have ended today."""
        subject = _subject(self._bus, user, now)
        if subject not in self._days:
            self._days[subject] = _DayTotal(Journal(self._bus, "usage", subject))
        return await self._days[subject].read()
