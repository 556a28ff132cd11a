"""An agent's work queue: a durable consumer on the logs of its threads.

A delivery is not a job. It only tells a worker to run `next_step` on that thread.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from urllib.parse import unquote

from runwire.nats.fast_client import Incoming
from runwire.nats.journal import StoredMessage, delivered, parse_reply
from runwire.nats.pulling import Puller, consumer_info
from runwire.nats.subjects import subject_token
from runwire.storage.bus import Bus
from runwire.storage.headers import THREAD_HEADER, WAKE_HEADER


def _consumer(agent: str) -> str:
    return f"workers_{subject_token(agent)}"


async def first_open(bus: Bus, agent: str) -> int | None:
    """The first sequence that an agent's workers have not acknowledged, or None."""
    info = await consumer_info(bus, "threads", _consumer(agent))
    if info is None or not (info["num_pending"] or info["num_ack_pending"]):
        return None
    return int(info["ack_floor"]["stream_seq"]) + 1


@dataclass(frozen=True, eq=False)
class Delivery:
    agent: str
    stored: StoredMessage
    reply: str

    @property
    def thread_id(self) -> str:
        return unquote(self.stored.headers[THREAD_HEADER])

    @property
    def times_delivered(self) -> int:
        return parse_reply(self.reply).times_delivered

    async def ack(self, bus: Bus) -> None:
        await bus.publish(self.reply, b"+ACK")

    async def give_back(self, bus: Bus, delay: float = 0) -> None:
        options = b' {"delay":%d}' % int(delay * 1e9) if delay else b""
        await bus.publish(self.reply, b"-NAK" + options)


def work_queue(
    bus: Bus, agent: str, lease: float, take: Callable[[Delivery], Awaitable[None]]
) -> Puller:
    async def receive(message: Incoming) -> None:
        delivery = Delivery(agent, delivered(message), message.reply)
        if WAKE_HEADER in delivery.stored.headers and not delivery.stored.unfinished:
            await take(delivery)
        else:
            await delivery.ack(bus)

    config = {
        "durable_name": _consumer(agent),
        "filter_subject": bus.subjects.of("threads", agent) + ".*",
        "deliver_policy": "all",
        "ack_policy": "explicit",
        "ack_wait": int(lease * 1e9),
        "max_ack_pending": -1,
        "max_waiting": 16384,
    }
    return Puller(bus, "threads", config, receive)
