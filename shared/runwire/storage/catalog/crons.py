"""A cron: a run that is started on a schedule."""

from typing import Any

import msgspec

from runwire.core.records import Principal


class LastRun(msgspec.Struct, frozen=True, kw_only=True):
    at: float
    thread_id: str
    run_id: str
    status: str = "running"
    """`not_started` if it was refused, `deleted` if its thread went first, or else a run's."""
    error: str | None = None


class Cron(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    assistant_id: str
    agent: str
    schedule: str
    timezone: str
    payload: dict[str, Any]
    """The body of each run."""
    principal: Principal
    """The user who created it or changed it last. Its runs are that user's."""
    headers: dict[str, str] = {}
    """Those headers of that user's request that the project wants its graphs to see."""
    thread_id: str | None = None
    thread_created: float | None = None
    """It tells the cron's thread from a later one with the same id."""
    metadata: dict[str, Any] = {}
    end_time: float | None = None
    enabled: bool = True
    keeps_threads: bool = False
    due: float | None
    """When its next run starts. None if there is none."""
    created: float
    updated: float
    last_run: LastRun | None = None

    @property
    def user(self) -> str | None:
        """The user whom its runs are started as."""
        return self.principal.identity.sub if self.principal.identity else None
