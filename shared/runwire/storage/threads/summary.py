"""The summary header on each record of a thread's log.

The index, the work queues and the run counts read it, and so need not load the thread.
"""

from typing import NamedTuple

from runwire.core.records import Accepted, Deleted, Ended, Imported, Record, Rewritten
from runwire.core.thread import Thread, thread_from
from runwire.nats.journal import StoredMessage, check_format
from runwire.storage.headers import SUMMARY_HEADER

DELETED = "deleted"


class Summary(NamedTuple):
    incarnation: str
    status: str
    at: float
    queued: int
    running: int

    def __str__(self) -> str:
        return " ".join(map(str, self))

    @classmethod
    def parse(cls, text: str) -> "Summary":
        incarnation, status, at, queued, running = text.split()[:5]
        return cls(incarnation, status, float(at), int(queued), int(running))


def summary_after(thread: Thread, record: Record) -> Summary:
    if isinstance(record, Deleted):
        return Summary("-", DELETED, record.at, 0, 0)
    if isinstance(record, Rewritten):
        whole = thread_from(thread.agent, thread.id, record.records)
        return Summary(whole.incarnation, whole.status, record.at, 0, 0)
    if isinstance(record, Imported):
        return Summary(record.accepted.key, thread.status_after(record.ended), record.at, 0, 0)
    first = thread.runs[0].accepted if thread.runs else record
    assert isinstance(first, Accepted)
    status = thread.status_after(record)
    count = len(thread.pending) + isinstance(record, Accepted) - isinstance(record, Ended)
    running = int(status == "running")
    return Summary(first.key, status, record.at, count - running, running)


def summary_of(stored: StoredMessage) -> Summary:
    check_format(stored)
    return Summary.parse(stored.headers[SUMMARY_HEADER])
