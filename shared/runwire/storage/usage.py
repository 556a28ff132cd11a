"""The tokens that each user has spent on each UTC day. They outlive the user's threads.

Whoever stores a run's closing events first adds a message with the run's key and its tokens. That
can happen twice, so a reader counts each key once.
"""

from dataclasses import dataclass, field
from datetime import UTC, datetime

import msgspec
from cachetools import LRUCache

from runwire.core.run import Run
from runwire.nats.headers import FORMAT_HEADER
from runwire.nats.journal import Journal, check_format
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
    subject, headers = _subject(bus, run.user, run.ended.at), {FORMAT_HEADER: "2"}
    data = msgspec.json.encode([run.key, tokens])
    if tokens and run.accepted.metered:
        await bus.call_until_answered(subject, data, headers)
    elif tokens and run.user is not None:
        await bus.publish(subject, data, headers=headers)


@dataclass
class _Day:
    connects: int
    read: int = 0
    total: int = 0
    keys: set[str] = field(default_factory=set)


class DailyUsage:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._days: LRUCache[str, _Day] = LRUCache(_USERS_REMEMBERED)

    async def tokens(self, user: str | None, now: float) -> int:
        """The tokens of all the user's runs that have ended today."""
        subject, connects = _subject(self._bus, user, now), self._bus.connects
        day = self._days.get(subject)
        if day is None or day.connects != connects:
            day = self._days[subject] = _Day(connects)
        for stored in await Journal(self._bus, "usage", subject).read(day.read):
            check_format(stored)
            key, tokens = msgspec.json.decode(stored.data, type=tuple[str, int])
            day.total += 0 if key in day.keys else tokens
            day.keys.add(key)
            day.read = max(day.read, stored.seq)
        return day.total
