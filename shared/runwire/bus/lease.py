"""Proof that a worker is alive, and the question whether another one is."""

import asyncio
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import msgspec

from runwire.bus.connection import RECONNECT_WAIT, Connection, NobodyThere, Unavailable
from runwire.bus.driver import Incoming
from runwire.bus.queue import Delivery
from runwire.protocol.ending import OWNER_GRACE
from runwire.settings import WorkerSettings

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
        self._ready = threading.Event()
        self._stopped = False
        self._thread = threading.Thread(target=self._run, name="runwire-leases", daemon=True)

    async def start(self) -> None:
        self._thread.start()
        while not self._ready.is_set():
            await asyncio.sleep(0.005)

    def stop(self) -> None:
        self._stopped = True

    @contextmanager
    def holding(self, delivery: Delivery, key: str, end_by: float) -> Iterator[None]:
        self._held[delivery] = (key, end_by + OWNER_GRACE)
        try:
            yield
        finally:
            del self._held[delivery]

    def _current(self) -> dict[Delivery, str]:
        now = time.time()
        return {lease: key for lease, (key, until) in self._held.copy().items() if now < until}

    def _run(self) -> None:
        asyncio.run(self._keep())

    async def _keep(self) -> None:
        link = Connection(self._settings, "worker", quiet=True)
        await link.connect()

        async def asked(message: Incoming) -> None:
            holds = message.data.decode() in self._current().values()
            await link.publish(message.reply, b"yes" if holds else b"no")

        async def counted(message: Incoming) -> None:
            await link.publish(message.reply, msgspec.json.encode(self.agents))

        await link.subscribe(link.names.subject("workers", self._worker), asked)
        await link.subscribe(link.names.subject("presence"), counted)
        await _reachable(link)
        self._ready.set()
        while not self._stopped:
            for lease in self._current():
                await link.publish(lease.reply, b"+WPI")
            await asyncio.sleep(self._settings.lease / 4)
        await link.close()


async def owner_holds(link: Connection, owner: str, key: str) -> bool:
    """Ask a worker whether it runs a run. Silence counts only while the broker itself answers."""
    silences = 0
    while silences < 2:
        began = time.monotonic()
        with suppress(Unavailable):
            subject = link.names.subject("workers", owner)
            return await link.request(subject, key.encode(), timeout=_ANSWER_WAIT) == b"yes"
        await asyncio.sleep(began + _ANSWER_WAIT - time.monotonic())
        # A wait that ran over means that this process was held up, and may have missed the answer.
        punctual = time.monotonic() - began < 2 * _ANSWER_WAIT
        trusted = punctual and link.connected_for > _RECONNECT_GRACE and await _reachable(link)
        silences = silences + 1 if trusted else 0
    return False


async def _reachable(link: Connection) -> bool:
    try:
        await link.request(link.new_inbox(), timeout=_ANSWER_WAIT)
    except Unavailable as error:
        return isinstance(error, NobodyThere)
    return True


async def live_workers(link: Connection) -> list[list[str]]:
    """The agents of each worker that answers a roll call."""
    answers: list[list[str]] = []

    async def receive(message: Incoming) -> None:
        if not message.status:
            answers.append(msgspec.json.decode(message.data))

    inbox = link.new_inbox()
    unsubscribe = await link.subscribe(inbox, receive)
    try:
        await link.publish(link.names.subject("presence"), reply=inbox)
        await asyncio.sleep(_ROLL_CALL)
    finally:
        await unsubscribe()
    return answers
