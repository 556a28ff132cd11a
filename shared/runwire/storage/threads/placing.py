"""Puts a whole thread into its log, for a restore or an import."""

from collections.abc import Callable

from msgspec.structs import replace

from runwire.core.records import Record, Rewritten, Scheduled
from runwire.core.thread import NO_AGENT, Thread
from runwire.nats.journal import Journal
from runwire.nats.subjects import subject_token
from runwire.storage.bus import Bus
from runwire.storage.checkpoints.staging import Staging
from runwire.storage.threads.log import ThreadLog
from runwire.storage.threads.scanning import ids_of_log
from runwire.storage.threads.summary import DELETED, summary_of


async def agents_with(bus: Bus, thread_id: str) -> list[str]:
    """The agents that have a thread with this id, and `NO_AGENT` if it has none yet."""
    of_any_agent = f"{bus.subjects.of('threads')}.*.{subject_token(thread_id)}"
    subjects = sorted(await Journal(bus, "threads", of_any_agent).subjects())
    lasts = [await Journal(bus, "threads", subject).last() for subject in subjects]
    return [ids_of_log(last)[0] for last in lasts if last and summary_of(last).status != DELETED]


async def has_moved_on(bus: Bus, thread: Thread) -> bool:
    """Whether a thread with no agent would be hidden by one that has the same id, and an agent."""
    return thread.agent == NO_AGENT and bool({*await agents_with(bus, thread.id)} - {NO_AGENT})


async def place_thread(
    log: ThreadLog, staging: Staging, records: list[Record], may_replace: Callable[[Thread], bool]
) -> bool:
    """The records must have the key of `staging`. False if another thread is in the way."""
    whole = Rewritten(at=records[-1].at, records=records)

    def record(current: Thread) -> Rewritten | None:
        is_free = not current.exists or (not current.pending and may_replace(current))
        return whole if is_free else None

    return await staging.commit(log, record)


async def announce_scheduled(log: ThreadLog) -> None:
    """Store each run for later again. Inside a "rewritten" record, no worker is told of it."""

    def again(run_id: str) -> Callable[[Thread], Scheduled | None]:
        def record(thread: Thread) -> Scheduled | None:
            if (scheduled := thread.scheduled.get(run_id)) is None:
                return None
            start_by = scheduled.accepted.start_by + thread.last_record_at - scheduled.at
            accepted = replace(scheduled.accepted, supersedes=None, start_by=start_by)
            return replace(scheduled, at=thread.last_record_at, accepted=accepted)

        return record

    for run_id in list(log.thread.scheduled):
        await log.append(again(run_id))
