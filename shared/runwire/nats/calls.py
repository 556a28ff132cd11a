"""Request and reply between two processes, for bodies of any size.

A body above the message limit is sent as its first piece, with a header that names an inbox. The
receiver fetches the other pieces from there, so all come from and go to the same two processes.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from runwire.nats.connection import Connection, Unavailable
from runwire.nats.fast_client import Incoming, Unsubscribe
from runwire.tasks import Tasks

_REST_HEADER = "Runwire-Rest"
_OFFERED_FOR = 10.0

Answerer = Callable[[bytes], Awaitable[bytes]]


async def call(connection: Connection, subject: str, body: bytes, timeout: float) -> bytes:
    """Raises `Unavailable` if no whole answer comes."""
    async with _offered(connection, body) as (first, headers, _):
        answer = await connection.exchange(subject, first, headers, timeout)
    return await _collect(connection, answer)


async def serve(
    connection: Connection, subject: str, answer: Answerer, tasks: Tasks
) -> Unsubscribe:
    """Answer calls. Of the processes that serve a subject, one gets each call."""

    async def reply(message: Incoming) -> None:
        with suppress(Unavailable, TimeoutError):
            body = await answer(await _collect(connection, message))
            async with _offered(connection, body) as (first, headers, fetched):
                await connection.publish(message.reply, first, headers=headers)
                if headers:
                    await asyncio.wait_for(fetched.wait(), _OFFERED_FOR)

    async def receive(message: Incoming) -> None:
        tasks.start(f"answer a call on {subject}", reply(message))

    return await connection.subscribe(subject, receive, queue="any")


@asynccontextmanager
async def _offered(
    connection: Connection, body: bytes
) -> AsyncIterator[tuple[bytes, dict[str, str] | None, asyncio.Event]]:
    size, fetched = connection.max_body, asyncio.Event()
    if len(body) <= size:
        yield body, None, fetched
        return

    async def send_piece(message: Incoming) -> None:
        start = int(message.data)
        await connection.publish(message.reply, body[start : start + size])
        if start + size >= len(body):
            fetched.set()

    inbox = connection.new_inbox()
    unsubscribe = await connection.subscribe(inbox, send_piece)
    try:
        yield body[:size], {_REST_HEADER: f"{inbox} {len(body)}"}, fetched
    finally:
        await unsubscribe()


async def _collect(connection: Connection, message: Incoming) -> bytes:
    if _REST_HEADER not in message.headers:
        return message.data
    inbox, size = message.headers[_REST_HEADER].split()
    body = bytearray(message.data)
    while len(body) < int(size):
        body += await connection.request(inbox, b"%d" % len(body))
    return bytes(body)
