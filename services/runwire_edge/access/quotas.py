"""Limits on one user's requests and open streams, counted by each edge for itself."""

import math
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from cachetools import TTLCache

from runwire.errors import Refusal
from runwire.settings import EdgeSettings
from runwire_edge.access.caller import Caller


class Quotas:
    def __init__(self, settings: EdgeSettings) -> None:
        self._rate = settings.max_rate
        self._most_streams = settings.max_streams
        # Each request advances its user's clock by 1/rate of a minute. A request is refused if that
        # would put the clock more than a minute ahead.
        self._clocks: TTLCache[object, float] = TTLCache(100_000, ttl=60)
        self._streams: Counter[object] = Counter()

    def count_request(self, caller: Caller) -> None:
        if not self._rate or caller.account is None:
            return
        now = time.monotonic()
        clock = max(now, self._clocks.get(caller.account, now)) + 60 / self._rate
        if (wait := clock - now - 60) > 1e-6:
            message = f"You sent more than {self._rate} requests a minute (--max-rate). Slow down."
            raise Refusal(429, "too_many_requests", message, math.ceil(wait))
        self._clocks[caller.account] = clock

    @contextmanager
    def stream(self, caller: Caller) -> Iterator[None]:
        account, most = caller.account, self._most_streams
        if account is not None and 0 < most <= self._streams[account]:
            message = (
                f"You have {most} streams open, which is the limit (--max-streams). Close one."
            )
            raise Refusal(429, "too_many_streams", message)
        self._streams[account] += 1
        try:
            yield
        finally:
            self._streams[account] -= 1
            if not self._streams[account]:
                del self._streams[account]
