"""Finds out whether a version of an agent has a live worker.

A worker's supervisor answers on a subject for each version that it serves, until it begins to stop.
It runs no agent code, so a busy graph does not make its version look dead. A wrong answer is safe:
a thread then waits a little, or moves as it would after a deploy.
"""

import asyncio
import time
from collections.abc import Set

from cachetools import LRUCache

from runwire.nats.connection import RECONNECT_WAIT, Connection, NoResponders, Unavailable
from runwire.nats.fast_client import Incoming, Unsubscribe

AgentVersion = tuple[str, str]

_ANSWER_WAIT = 0.6
_FRESH_FOR = 1.0
# After an outage, a worker may reconnect later than the one who asks.
_RECONNECT_GRACE = 8 * RECONNECT_WAIT


class VersionBeacon:
    """The supervisor's side."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._shown: dict[AgentVersion, Unsubscribe] = {}
        self._changing = asyncio.Lock()

    async def show(self, versions: Set[AgentVersion]) -> None:
        """From now on, answer for these versions and no others."""
        async with self._changing:
            for gone in self._shown.keys() - versions:
                await self._shown.pop(gone)()
            for new in versions - self._shown.keys():
                subject = self._connection.subjects.of("versions", *new)
                self._shown[new] = await self._connection.subscribe(subject, self._answer)

    async def _answer(self, message: Incoming) -> None:
        await self._connection.publish(message.reply)


class LiveVersions:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._known: LRUCache[AgentVersion, tuple[bool, float]] = LRUCache(1024)
        """The last finding, and until when it is used without asking again."""
        self._asking: dict[AgentVersion, asyncio.Task[bool]] = {}

    async def has_worker(self, agent: str, version: str) -> bool:
        """This waits out an outage."""
        key = agent, version
        is_live, until = self._known.get(key, (True, 0.0))
        if time.monotonic() < until:
            return is_live
        if key not in self._asking:
            self._asking[key] = asyncio.create_task(self._ask(key, was_live=is_live))
            self._asking[key].add_done_callback(lambda _: self._asking.pop(key))
        return await asyncio.shield(self._asking[key])

    async def _ask(self, key: AgentVersion, *, was_live: bool) -> bool:
        """A version that was live must be silent twice, since its worker may be reconnecting."""
        connection, silences = self._connection, 0
        while True:
            connection.raise_if_closed()
            began = time.monotonic()
            try:
                subject = connection.subjects.of("versions", *key)
                await connection.request(subject, timeout=_ANSWER_WAIT)
            except Unavailable as error:
                is_settled = connection.connects == 1 or connection.connected_for > _RECONNECT_GRACE
                # A wait that ran over means that this process was held up.
                is_punctual = time.monotonic() - began < 2 * _ANSWER_WAIT
                silences = (
                    silences + 1 if connection.connected and is_settled and is_punctual else 0
                )
                if silences > was_live:
                    # If nothing listens, asking again is quick, and finds a rollback at once.
                    fresh_for = 0 if isinstance(error, NoResponders) else 5 * _FRESH_FOR
                    self._known[key] = False, time.monotonic() + fresh_for
                    return False
                await asyncio.sleep(RECONNECT_WAIT)
            else:
                self._known[key] = True, time.monotonic() + _FRESH_FOR
                return True
