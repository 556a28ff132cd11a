"""Tells a durable consumer what has become of a message that it delivered."""

from dataclasses import dataclass

from runwire.nats.connection import Connection


@dataclass(frozen=True, slots=True)
class Receipt:
    """Each answer can be lost. The message then comes again, so its handler must allow for that."""

    connection: Connection
    reply: str
    """The reply subject of the delivery."""

    async def acknowledge(self) -> None:
        await self.connection.publish(self.reply, b"+ACK")

    async def give_back(self, delay: float = 0) -> None:
        """Have the message delivered again after `delay` seconds, perhaps to another process."""
        options = b' {"delay":%d}' % int(delay * 1e9) if delay else b""
        await self.connection.publish(self.reply, b"-NAK" + options)

    async def extend(self) -> None:
        """Say that the work goes on, so that the deadline of the delivery starts again."""
        await self.connection.publish(self.reply, b"+WPI")
