"""The tokens that each user has spent on each UTC day. They outlive the user's threads.

Whoever stores a run's closing events first adds a message with the run's key and its tokens. Under
a daily limit, its worker also adds one after each model call. A reader takes each key's highest.
"""

import asyncio
import math
import time
from datetime import UTC, datetime

import msgspec
from cachetools import LRUCache

from runwire.agui import events as ev
from runwire.core.run import Run
from runwire.nats.journal import Journal, StoredMessage, check_format
from runwire.nats.subjects import subject_token
from runwire.nats.tail import Tail
from runwire.storage.bus import Bus

DAY = 86_400
_USERS_REMEMBERED = 10_000
_CHECK_EVERY = 1.0


def _subject(bus: Bus, user: str | None, at: float) -> str:
    day = f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d}"
    return bus.subjects.of("usage", day, _name_of(user))


def _name_of(user: str | None) -> str:
    return "_" if user is None else f"of-{user}"


def usage_journal(bus: Bus, user: str) -> Journal:
    """All days of one user."""
    return Journal(bus, "usage", f"{bus.subjects.of('usage')}.*.{subject_token(_name_of(user))}")


def tokens_in(usage: ev.Usage) -> int:
    return usage.total_tokens or (usage.input_tokens or 0) + (usage.output_tokens or 0)


def limit_reached(spent: int, limit: int, now: float) -> str:
    return (
        f"You have used {spent} tokens today, and the limit is {limit} (--daily-tokens)."
        f" It resets at {datetime.fromtimestamp(end_of_day(now), UTC):%Y-%m-%dT%H:%M:%SZ}."
    )


def end_of_day(now: float) -> float:
    return (now // DAY + 1) * DAY


async def record_usage(bus: Bus, run: Run) -> None:
    assert run.ended is not None and run.terminal is not None
    tokens = sum(map(tokens_in, run.terminal.usage or ()))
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
        self._journal, self._first_seq, self._checked_at = journal, 0, -math.inf
        self._tail = Tail(journal, self._take, self._start_over)
        self._reading = asyncio.Lock()
        self._read_from = -math.inf
        """When the last reading began."""

    async def read(self, apart_from: str) -> int:
        """Readers that wait for a reading in progress share the next one."""
        asked_at = time.monotonic()
        async with self._reading:
            if self._read_from < asked_at:
                began = time.monotonic()
                await self._notice_erasure(began)
                await self._tail.catch_up()
                self._read_from = began
        return sum(self._tokens.values()) - self._tokens.get(apart_from, 0)

    async def _notice_erasure(self, now: float) -> None:
        if self._first_seq and now > self._checked_at + _CHECK_EVERY:
            self._checked_at = now
            if await self._journal.at(self._first_seq) is None:
                self._tail.start_again()
                await self._start_over()

    async def _take(self, page: list[StoredMessage]) -> None:
        for stored in page:
            self._first_seq = self._first_seq or stored.seq
            check_format(stored)
            key, tokens = msgspec.json.decode(stored.data, type=tuple[str, int])
            self._tokens[key] = max(tokens, self._tokens.get(key, 0))

    async def _start_over(self) -> None:
        self._tokens, self._first_seq = {}, 0


class DailyUsage:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._days: LRUCache[str, _DayTotal] = LRUCache(_USERS_REMEMBERED)

    async def record_so_far(self, run: Run, tokens: int, now: float) -> None:
        data = msgspec.json.encode([run.key, tokens])
        await self._bus.store(_subject(self._bus, run.user, now), data)

    async def tokens(self, user: str | None, now: float, *, apart_from: str = "") -> int:
        """The tokens of the user's runs today, but for the run with the key `apart_from`."""
        subject = _subject(self._bus, user, now)
        if subject not in self._days:
            self._days[subject] = _DayTotal(Journal(self._bus, "usage", subject))
        return await self._days[subject].read(apart_from)
