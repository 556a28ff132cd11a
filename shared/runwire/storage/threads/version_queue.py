"""A version's queue, to which the workers of other versions forward deliveries.

All workers of an agent pull from its one work queue. A worker that gets a delivery for another
version gives it back with a long delay, and stores a *ticket* that names it. A worker of that
version pulls the ticket once it has a free slot, and from then on holds the delivery as its own.

So the delivery stays unacknowledged throughout, and a ticket is only a shortcut: if one is lost,
the delivery comes again after its delay. One that comes twice is like a delivery that does.
"""

import hashlib
from collections.abc import Callable

import msgspec

from runwire.nats.connection import BrokerError, Unavailable
from runwire.nats.fast_client import Incoming
from runwire.nats.headers import WRITE_HEADER
from runwire.nats.journal import Journal
from runwire.nats.pulling import Puller, ensure_durable
from runwire.nats.receipts import Receipt
from runwire.storage.bus import TICKET_SECONDS, Bus
from runwire.storage.threads.work_queue import Delivery

# A delivery comes again after as long as its run has waited, within these limits.
_LEAST_DELAY, _MOST_DELAY = 10.0, 120.0
_DELAY_WITHOUT_TICKET = 1.0


class Ticket(msgspec.Struct, frozen=True):
    agent: str
    version: str
    seq: int
    write: str
    """These two name the record that was delivered."""
    reply: str

    async def delivery(self, bus: Bus) -> Delivery | None:
        """None if the record is gone, with its thread or with data that NATS has lost."""
        stored = await Journal.of_stream(bus, "threads").at(self.seq)
        if stored is None or stored.headers[WRITE_HEADER] != self.write:
            return None
        return Delivery.of(bus, self.agent, stored, self.reply)


_decode = msgspec.json.Decoder(Ticket).decode


async def forward(bus: Bus, delivery: Delivery, version: str, waited: float) -> None:
    await delivery.receipt.give_back(min(max(waited, _LEAST_DELAY), _MOST_DELAY))
    stored, subject = delivery.stored, bus.subjects.of("tickets", delivery.agent, version)
    write, reply = stored.headers[WRITE_HEADER], delivery.receipt.reply
    ticket = Ticket(delivery.agent, version, stored.seq, write, reply)
    try:
        await bus.call(subject, msgspec.json.encode(ticket), bus.stamped())
    except (Unavailable, BrokerError):  # The store may be full.
        await delivery.receipt.give_back(_DELAY_WITHOUT_TICKET)


async def oldest_tickets(bus: Bus) -> list[Ticket]:
    """One for each version that has any."""
    subjects = await Journal.of_stream(bus, "tickets").subjects()
    firsts = [await Journal(bus, "tickets", subject).next(0) for subject in subjects]
    return [_decode(stored.data) for stored in firsts if stored]


async def return_tickets(bus: Bus, agent: str, version: str) -> None:
    """Have the deliveries come again at once that wait for a version which has gone."""
    journal = Journal(bus, "tickets", bus.subjects.of("tickets", agent, version))
    after = 0
    while stored := await journal.next(after):
        await Receipt(bus, _decode(stored.data).reply).give_back()
        await journal.delete(after := stored.seq)


def version_queue(
    bus: Bus, agent: str, version: str, lease: float, take: Callable[[Ticket], bool]
) -> Puller:
    """`take` starts the work on a ticket. It returns False if the worker has no room for that."""

    async def receive(message: Incoming) -> None:
        ticket, receipt = _decode(message.data), Receipt(bus, message.reply)
        if not take(ticket):
            return await receipt.give_back()
        # This ends the delivery's long delay. If the worker dies now, it comes again after a lease.
        await Receipt(bus, ticket.reply).extend()
        return await receipt.acknowledge()

    subject = bus.subjects.of("tickets", agent, version)
    name = f"version_{hashlib.sha256(subject.encode()).hexdigest()[:32]}"
    config = {
        "durable_name": name,
        "filter_subject": subject,
        "ack_policy": "explicit",
        "ack_wait": int(lease * 1e9),
        "max_waiting": 16384,
        "inactive_threshold": TICKET_SECONDS * 10**9,
    }

    async def from_the_start() -> dict[str, str]:
        return {"deliver_policy": "all"}

    async def ensure() -> None:
        await ensure_durable(bus, "tickets", config, from_the_start)

    return Puller(bus, "tickets", name, ensure, receive)
