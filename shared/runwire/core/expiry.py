"""A thread's time to live, with the two strategies of LangGraph's server.

| Strategy      | Is due                                                  | Then                   |
|---------------|---------------------------------------------------------|------------------------|
| `delete`      | One `ttl` after it was set, whatever has happened since | The thread is deleted  |
| `keep_latest` | One `ttl` after the last run. A thread that is never    | It is pruned, and the  |
|               | idle for that long is due after two                     | next run starts anew   |
"""

from typing import Literal

from msgspec.structs import replace

from runwire.core.stored import Stored

Strategy = Literal["delete", "keep_latest"]


class Ttl(Stored, frozen=True, kw_only=True):
    minutes: float
    strategy: Strategy

    def starting(self, now: float) -> "Expiry":
        return Expiry(ttl=self, since=now, last_run=now)


class Expiry(Stored, frozen=True, kw_only=True):
    ttl: Ttl
    since: float | None
    """When the time began to count. None if the thread has had no run since it was pruned."""
    last_run: float

    @property
    def due(self) -> float | None:
        seconds = self.ttl.minutes * 60
        if self.since is None:
            return None
        if self.ttl.strategy == "delete":
            return self.since + seconds
        return min(self.last_run + seconds, self.since + 2 * seconds)

    def after_run(self, now: float) -> "Expiry":
        return replace(self, since=self.since or now, last_run=now)

    def after_pruning(self) -> "Expiry":
        return replace(self, since=None) if self.ttl.strategy == "keep_latest" else self
