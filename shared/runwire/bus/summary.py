"""A header on each record of a thread's log. With it, the last record tells how the thread is."""

from typing import NamedTuple

from runwire.bus import names
from runwire.bus.journal import Stored
from runwire.protocol.records import Accepted, Record
from runwire.protocol.thread import Thread


class Summary(NamedTuple):
    incarnation: str
    status: str
    at: float
    queued: int
    running: int

    def __str__(self) -> str:
        return " ".join(map(str, self))


def summary_after(thread: Thread, record: Record) -> Summary:
    first = thread.runs[0].accepted if thread.runs else record
    assert isinstance(first, Accepted)
    return Summary(first.key, thread.status_after(record), record.at, *thread.load_after(record))


def summary_of(stored: Stored) -> Summary:
    incarnation, status, at, queued, running = stored.headers[names.SUMMARY].split()[:5]
    return Summary(incarnation, status, float(at), int(queued), int(running))
