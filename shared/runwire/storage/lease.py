"""Leases: how a worker shows that it still runs a run, and how others check.

A run's lease is the JetStream delivery that its claim names. The owner keeps extending that
delivery's deadline. If it stops, JetStream redelivers to another worker. That alone proves nothing,
since an outage of NATS also causes redeliveries, so the other worker then asks the owner with
`owner_holds`. A wrong answer is safe, because fencing stops the old owner.
"""

import asyncio
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import msgspec

from runwire.core.lifecycle import OWNER_GRACE
from runwire.nats.connection import RECONNECT_WAIT, Connection, NoResponders, Unavailable
from runwire.nats.fast_client import Incoming
from runwire.settings import WorkerSettings
from runwire.storage.work_queue import Delivery
from runwire.tasks import until_first_ends

_ANSWER_WAIT = 0.6
# After an outage, the owner may reconnect later than the one who asks.
_RECONNECT_GRACE = 8 * RECONNECT_WAIT
_ROLL_CALL = 0.15


class LeaseKeeper:
    """Keeps leases alive from its own thread and connection, because tools block event loops."""

    def __init__(self, settings: WorkerSettings, worker: str, agents: Sequence[str]) -> None:
        self.agents = list(agents)
        self._settings = settings
        self._worker = worker
        self._held: dict[Delivery, tuple[str, float]] = {}
        self._connection: Connection | None = None
        self._failure: BaseException | None = None
        self._stopped = False
        self._thread = threading.Thread(target=self._run, name="runwire-leases", daemon=True)

    @property
    def connected(self) -> bool:
        return self._connection is not None and self._connection.connected

    async def start(self) -> None:
        """Wait until the keeper is connected. Its connection logs why, if that takes long."""
        self._thread.start()
        while self._connection is None:
            self._raise_failure()
            await asyncio.sleep(0.005)

    async def until_failed(self) -> None:
        """Raise the error that ended the keeper's thread. A worker cannot go on without it."""
        while True:
            self._raise_failure()
            await asyncio.sleep(0.1)

    def stop(self) -> None:
        self._stopped = True

    @contextmanager
    def holding(self, delivery: Delivery, key: str, end_by: float) -> Iterator[None]:
        """Keep a delivery alive while the context is open, but not past the run's time limit."""
        self._held[delivery] = (key, end_by + OWNER_GRACE)
        try:
            yield
        finally:
            del self._held[delivery]

    def _current(self) -> dict[Delivery, str]:
        now = time.time()
        return {lease: key for lease, (key, until) in self._held.copy().items() if now < until}

    def _raise_failure(self) -> None:
        if self._failure:
            raise self._failure

    def _run(self) -> None:
        try:
            asyncio.run(self._keep())
        except Exception as error:
            self._failure = error

    async def _keep(self) -> None:
        connection = Connection(self._settings, "worker", label="NATS (connection for leases)")
        try:
            await connection.connect()
            await self._answer_questions(connection)
            self._connection = connection
            await until_first_ends(self._extend_leases(connection), connection.until_closed())
        finally:
            await connection.close()

    async def _answer_questions(self, connection: Connection) -> None:
        async def answer_probe(message: Incoming) -> None:
            holds = message.data.decode() in self._current().values()
            await connection.publish(message.reply, b"yes" if holds else b"no")

        async def answer_roll_call(message: Incoming) -> None:
            await connection.publish(message.reply, msgspec.json.encode(self.agents))

        await connection.subscribe(connection.subjects.of("workers", self._worker), answer_probe)
        await connection.subscribe(connection.subjects.of("presence"), answer_roll_call)
        # A round trip, so that the server has both subscriptions before any run is claimed.
        await _reachable(connection)

    async def _extend_leases(self, connection: Connection) -> None:
        while not self._stopped:
            for lease in self._current():
                # JetStream's "in progress" acknowledgement resets the delivery's deadline.
                await connection.publish(lease.reply, b"+WPI")
            await asyncio.sleep(self._settings.lease / 4)


async def owner_holds(connection: Connection, worker_id: str, key: str) -> bool:
    """Ask a worker whether it runs a run. No answer means no, but only while NATS is reachable."""
    silences = 0
    while silences < 2:
        began = time.monotonic()
        with suppress(Unavailable):
            subject = connection.subjects.of("workers", worker_id)
            return await connection.request(subject, key.encode(), timeout=_ANSWER_WAIT) == b"yes"
        await asyncio.sleep(began + _ANSWER_WAIT - time.monotonic())
        # A wait that ran over means that this process was held up, and may have missed the answer.
        punctual = time.monotonic() - began < 2 * _ANSWER_WAIT
        trusted = (
            punctual
            and connection.connected_for > _RECONNECT_GRACE
            and await _reachable(connection)
        )
        silences = silences + 1 if trusted else 0
    return False


async def _reachable(connection: Connection) -> bool:
    try:
        await connection.request(connection.new_inbox(), timeout=_ANSWER_WAIT)
    except Unavailable as error:
        return isinstance(error, NoResponders)
    return True


async def live_workers(connection: Connection) -> list[list[str]]:
    """The agents of each worker that answers a roll call."""
    answers: list[list[str]] = []

    async def receive(message: Incoming) -> None:
        if not message.status:
            answers.append(msgspec.json.decode(message.data))

    inbox = connection.new_inbox()
    unsubscribe = await connection.subscribe(inbox, receive)
    try:
        await connection.publish(connection.subjects.of("presence"), reply=inbox)
        await asyncio.sleep(_ROLL_CALL)
    finally:
        await unsubscribe()
    return answers
