"""An agent's work: a durable consumer on the thread logs. A delivery means "look at this"."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from urllib.parse import unquote

from runwire.bus import names
from runwire.bus.driver import Incoming
from runwire.bus.jetstream import Bus
from runwire.bus.journal import Stored, delivered
from runwire.bus.pulling import Puller, consumer_info


def _consumer(agent: str) -> str:
    return f"workers_{names.token(agent)}"


async def first_open(bus: Bus, agent: str) -> int | None:
    """No record of an agent before this sequence waits for a worker. None if none waits at all."""
    info = await consumer_info(bus, "threads", _consumer(agent))
    if info is None or not (info["num_pending"] or info["num_ack_pending"]):
        return None
    return int(info["ack_floor"]["stream_seq"]) + 1


@dataclass(frozen=True, eq=False)
class Delivery:
    agent: str
    stored: Stored
    reply: str

    @property
    def thread_id(self) -> str:
        return unquote(self.stored.headers[names.THREAD])

    async def ack(self, bus: Bus) -> None:
        await bus.publish(self.reply, b"+ACK")

    async def give_back(self, bus: Bus) -> None:
        await bus.publish(self.reply, b"-NAK")


def work_queue(
    bus: Bus, agent: str, lease: float, take: Callable[[Delivery], Awaitable[None]]
) -> Puller:
    async def receive(message: Incoming) -> None:
        delivery = Delivery(agent, delivered(message), message.reply)
        if names.WAKE in delivery.stored.headers and not delivery.stored.unfinished:
            await take(delivery)
        else:
            await delivery.ack(bus)

    config = {
        "durable_name": _consumer(agent),
        "filter_subject": bus.names.subject("threads", agent) + ".*",
        "deliver_policy": "all",
        "ack_policy": "explicit",
        "ack_wait": int(lease * 1e9),
        "max_ack_pending": -1,
        "max_waiting": 16384,
    }
    return Puller(bus, "threads", config, receive)
