"""Runs for later. Such a run is not in its thread's queue yet, so it holds up no other run."""

import time
from collections.abc import Callable

from msgspec.structs import replace

from runwire.core.records import Accepted, Scheduled
from runwire.core.thread import Thread
from runwire.storage.threads.log import ThreadLog


async def start_scheduled(thread_log: ThreadLog, pick: Callable[[Scheduled], bool]) -> None:
    """Accept the scheduled runs that `pick` chooses. Anyone may do this, more than once."""

    def accepted(thread: Thread) -> Accepted | None:
        now = time.time()
        for scheduled in filter(pick, thread.scheduled.values()):
            waits = scheduled.accepted.start_by - scheduled.at
            return replace(scheduled.accepted, at=now, start_by=now + waits, supersedes=None)
        return None

    while await thread_log.append(accepted):
        pass
