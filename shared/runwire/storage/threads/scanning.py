"""Reads the logs of all threads in one pass, for a command that has no index."""

from collections.abc import AsyncIterator, Callable
from urllib.parse import unquote

from runwire.nats.journal import Journal, StoredMessage
from runwire.storage.bus import Bus
from runwire.storage.headers import AGENT_HEADER, THREAD_HEADER


async def scan_logs(
    bus: Bus, advance: Callable[[int], None], *, bodies: bool = False
) -> AsyncIterator[tuple[str, str, StoredMessage]]:
    """Each message with its agent and its thread's id. `advance` is told of each stretch.

    It reads on to the live end, because a pruning can move a thread's records there.
    """
    journal, after, more = Journal.of_stream(bus, "threads"), 0, True
    while more:
        page, more = await journal.page(after, bodies=bodies)
        for stored in page:
            yield *ids_of_log(stored), stored
        if page:
            advance(page[-1].seq - after)
            after = page[-1].seq


def ids_of_log(stored: StoredMessage) -> tuple[str, str]:
    return unquote(stored.headers[AGENT_HEADER]), unquote(stored.headers[THREAD_HEADER])
