"""Leases: how a worker shows that it still runs a run, and how others check.

A run's lease is the JetStream delivery that its claim names. The owner's supervisor keeps extending
that delivery's deadline. If it stops, JetStream redelivers to another worker. That alone proves
nothing, since an outage of NATS also causes redeliveries, so the other worker then asks the owner
with `ask_owner`. A wrong answer is safe, because fencing stops the old owner.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from enum import Enum

from runwire.nats.connection import RECONNECT_WAIT, Connection, NoResponders, Unavailable
from runwire.nats.fast_client import Incoming

_ANSWER_WAIT = 0.6
# After an outage, the owner may reconnect later than the one who asks.
_RECONNECT_GRACE = 8 * RECONNECT_WAIT


class Ownership(Enum):
    """A worker's answer about a run that it claimed."""

    HELD = b"yes"
    LOST = b"no"
    SPARED = b"spared"
    """The run's process died, and nothing shows that this run was the cause."""


async def answer_probes(
    connection: Connection,
    worker_id: str,
    ownership: Callable[[str], Ownership],
) -> None:
    """Answer `ask_owner` from a run's key."""

    async def answer_probe(message: Incoming) -> None:
        await connection.publish(message.reply, ownership(message.data.decode()).value)

    await connection.subscribe(connection.subjects.of("workers", worker_id), answer_probe)
    # A round trip, so that the server has the subscriptions before any run is claimed.
    await _reachable(connection)


async def ask_owner(connection: Connection, worker_id: str, key: str) -> Ownership:
    """Ask a worker whether it runs a run. Silence means no, but only while NATS is reachable."""
    silences = 0
    while silences < 2:
        began = time.monotonic()
        with suppress(Unavailable):
            subject = connection.subjects.of("workers", worker_id)
            return Ownership(await connection.request(subject, key.encode(), timeout=_ANSWER_WAIT))
        await asyncio.sleep(began + _ANSWER_WAIT - time.monotonic())
        # A wait that ran over means that this process was held up, and may have missed the answer.
        punctual = time.monotonic() - began < 2 * _ANSWER_WAIT
        trusted = (
            punctual
            and connection.connected_for > _RECONNECT_GRACE
            and await _reachable(connection)
        )
        silences = silences + 1 if trusted else 0
    return Ownership.LOST


async def _reachable(connection: Connection) -> bool:
    try:
        await connection.request(connection.new_inbox(), timeout=_ANSWER_WAIT)
    except Unavailable as error:
        return isinstance(error, NoResponders)
    return True
