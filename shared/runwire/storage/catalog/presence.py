"""The roll call of the live workers."""

import asyncio
from collections.abc import Callable

import msgspec

from runwire.nats.connection import Connection
from runwire.nats.fast_client import Incoming
from runwire.nats.versions import AgentVersion

_ROLL_CALL = 0.15


class Presence(msgspec.Struct, frozen=True):
    """What a worker answers."""

    versions: list[AgentVersion]
    free_slots: int
    """Its agents share these."""

    @property
    def agents(self) -> set[str]:
        return {agent for agent, _ in self.versions}


_decoder: msgspec.json.Decoder[Presence | list[str]] = msgspec.json.Decoder(Presence | list[str])


async def answer_roll_calls(connection: Connection, own: Callable[[], Presence | None]) -> None:
    """`own` gives None while the worker takes no work."""

    async def answer(message: Incoming) -> None:
        if presence := own():
            await connection.publish(message.reply, msgspec.json.encode(presence))

    await connection.subscribe(connection.subjects.of("presence"), answer)


async def live_workers(connection: Connection) -> list[Presence]:
    answers: list[Presence] = []

    async def receive(message: Incoming) -> None:
        if not message.status:
            answer = _decoder.decode(message.data)
            # During an upgrade, a worker of 0.2.0 names only its agents.
            if isinstance(answer, list):
                answer = Presence([(agent, "") for agent in answer], 0)
            answers.append(answer)

    inbox = connection.new_inbox()
    unsubscribe = await connection.subscribe(inbox, receive)
    try:
        await connection.publish(connection.subjects.of("presence"), reply=inbox)
        await asyncio.sleep(_ROLL_CALL)
    finally:
        await unsubscribe()
    return answers
