"""A header on each record of a thread's log. With it, the last record tells how the thread is."""

from typing import NamedTuple

from runwire.bus import names
from runwire.bus.journal import Stored, check_format
from runwire.protocol.records import Accepted, Deleted, Ended, Imported, Record
from runwire.protocol.thread import Thread

DELETED = "deleted"


class Summary(NamedTuple):
    incarnation: str
    status: str
    at: float
    queued: int
    running: int

    def __str__(self) -> str:
        return " ".join(map(str, self))


def summary_after(thread: Thread, record: Record) -> Summary:
    if isinstance(record, Deleted):
        return Summary("-", DELETED, record.at, 0, 0)
    if isinstance(record, Imported):
        return Summary(record.accepted.key, thread.status_after(record.ended), record.at, 0, 0)
    first = thread.runs[0].accepted if thread.runs else record
    assert isinstance(first, Accepted)
    status = thread.status_after(record)
    count = len(thread.pending) + isinstance(record, Accepted) - isinstance(record, Ended)
    running = int(status == "running")
    return Summary(first.key, status, record.at, count - running, running)


def summary_of(stored: Stored) -> Summary:
    check_format(stored)
    incarnation, status, at, queued, running = stored.headers[names.SUMMARY].split()[:5]
    return Summary(incarnation, status, float(at), int(queued), int(running))
