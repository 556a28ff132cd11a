"""Notices of what was erased, for those who hold copies: analytics sinks, and a later restore.

They are kept for good, since a sink can be down for any time. A user and a namespace are named only
by a digest.
"""

import hashlib
from collections.abc import AsyncIterator

import msgspec

from runwire.nats.journal import Journal, StoredMessage, check_format
from runwire.storage.bus import Bus


class ErasedThread(msgspec.Struct, frozen=True, array_like=True):
    agent: str
    thread_id: str
    created: float
    """It tells the thread from an earlier one with the same id."""


class Erased(msgspec.Struct, frozen=True, kw_only=True):
    """These were gone at the time `at`. What came about later is not meant."""

    at: float
    threads: list[ErasedThread] = []
    user: str | None = None
    namespaces: list[str] = []


def digest_of(name: str) -> str:
    """Of a user's id, or of a namespace with dots."""
    return hashlib.sha256(name.encode()).hexdigest()


def decode_erased(stored: StoredMessage) -> Erased:
    check_format(stored)
    return msgspec.json.decode(stored.data, type=Erased)


async def publish_erased(bus: Bus, erased: Erased) -> None:
    """Each notice must be one message, so a long list of threads is halved."""
    if len(data := msgspec.json.encode(erased)) <= bus.max_body or len(erased.threads) < 2:
        await bus.store(bus.subjects.of("erased", "notice"), data)
        return
    middle = len(erased.threads) // 2
    for threads in (erased.threads[:middle], erased.threads[middle:]):
        await publish_erased(bus, msgspec.structs.replace(erased, threads=threads))


async def all_erased(bus: Bus) -> AsyncIterator[Erased]:
    journal, after, more = Journal.of_stream(bus, "erased"), 0, True
    while more:
        page, more = await journal.page(after)
        for stored in page:
            yield decode_erased(stored)
        after = page[-1].seq if page else after
