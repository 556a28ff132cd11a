"""A graph process's link to its supervisor. `supervisor/supervisor.py` has the rules."""

import asyncio
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import prometheus_client

from runwire.core.lifecycle import OWNER_GRACE
from runwire.storage.threads.work_queue import Delivery
from runwire_worker.execution.activity import attributed_to
from runwire_worker.supervisor.messages import (
    Adopt,
    Channel,
    ChannelMessage,
    Drop,
    Hold,
    Launch,
    Metrics,
    Ready,
    Scrape,
)
from runwire_worker.supervisor.shared_state import HEARTBEAT_EVERY, OVERBOOKING, SharedState


class SupervisorLink:
    def __init__(
        self, socket_descriptor: int, memory_descriptor: int, on_lost: Callable[[], object]
    ) -> None:
        """`on_lost` is called if the supervisor ends, after which no lease is kept."""
        self._on_lost = on_lost
        self._channel = Channel(socket.socket(fileno=socket_descriptor))
        self._channel.socket.set_inheritable(False)
        self._channel.socket.setblocking(True)
        self._state = SharedState(memory_descriptor)
        os.close(memory_descriptor)
        [launch] = self._receive()
        assert isinstance(launch, Launch)
        self.launch = launch
        self._free_slots = list(range(OVERBOOKING * launch.settings["concurrency"]))

    @property
    def leases_kept(self) -> bool:
        return self._state.leases_kept

    async def serve(self, agents: dict[str, str], adopt: Callable[[Adopt], None]) -> None:
        """Report that the process is ready, and from then on that its event loop runs."""

        def receive() -> None:
            for message in self._receive():
                if isinstance(message, Adopt):
                    adopt(message)
                elif isinstance(message, Scrape):
                    self._channel.send(Metrics(prometheus_client.generate_latest().decode()))

        asyncio.get_running_loop().add_reader(self._channel.socket, receive)
        self._channel.send(Ready(agents))
        while True:
            self._state.beat()
            await asyncio.sleep(HEARTBEAT_EVERY)

    @contextmanager
    def holding(self, delivery: Delivery, end_by: float, **about_run: Any) -> Iterator[None]:
        """Keep a delivery alive while the context is open, but not past the run's time limit."""
        slot, until = self._free_slots.pop(), end_by + OWNER_GRACE
        hold = Hold(
            delivery.agent, delivery.stored.seq, delivery.receipt.reply, until, slot, **about_run
        )
        self._channel.send(hold)
        try:
            with attributed_to(self._state, slot):
                yield
        finally:
            self.drop(delivery.receipt.reply)
            self._free_slots.append(slot)

    def drop(self, reply: str) -> None:
        self._channel.send(Drop(reply))

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._channel.socket)
        self._channel.closed = True
        self._channel.socket.close()

    def _receive(self) -> list[ChannelMessage]:
        messages = self._channel.receive()
        if self._channel.closed:
            self._on_lost()
        return messages
