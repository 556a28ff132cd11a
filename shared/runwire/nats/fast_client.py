"""A nats-py client that spends less CPU on each message.

nats-py validates headers character by character, and gives each subscription a queue and a task.
Together that costs a third of an edge's CPU. The overrides use private methods, so `pyproject.toml`
holds nats-py to one minor version.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import msgspec
import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg

log = logging.getLogger("runwire.bus")


# The NATS protocol identifies errors by fixed texts, and has no codes for them.
_SUBSCRIPTIONS_EXCEEDED = "maximum subscriptions exceeded"
_LIMIT_BELIEVED = 30.0


class TooManySubscriptions(Exception):
    def __init__(self) -> None:
        super().__init__("the connection is at the server's or the account's max_subscriptions")


class Incoming(msgspec.Struct, frozen=True, gc=False):
    subject: str
    reply: str
    data: bytes
    headers: dict[str, str]

    @property
    def status(self) -> str | None:
        """The status code, if the server itself made this message."""
        return self.headers.get("Status")


Receive = Callable[[Incoming], Awaitable[None]]
"""A message handler. It runs in the task that reads the socket, so it must not await a reply."""
Unsubscribe = Callable[[], Awaitable[None]]


def parse_headers(block: bytes) -> dict[str, str]:
    first, *lines = block.decode(errors="replace").split("\r\n")
    headers = {}
    for line in lines:
        name, _, value = line.partition(":")
        if name:
            headers[name] = value.strip()
    if status := first[len("NATS/1.0 ") :][:3]:
        headers["Status"] = status
    return headers


class FastClient(Client):
    def __init__(self) -> None:
        super().__init__()
        self._receivers: dict[int, Receive] = {}
        self._no_queue: asyncio.Queue[Msg] = asyncio.Queue()
        self._most_subscriptions: tuple[int, float] = (0, 0)
        """The limit that the server was last found to have, and until when to believe it."""

    async def listen(self, subject: str, receive: Receive, queue: str = "") -> Unsubscribe:
        most, until = self._most_subscriptions
        if len(self._receivers) >= most and time.monotonic() < until:
            raise TooManySubscriptions
        sid = self._sid + 1
        self._receivers[sid] = receive
        try:
            # With a future it starts no task, and still subscribes again after a reconnect.
            subscription = await self.subscribe(subject, queue, future=asyncio.Future())
        except BaseException:
            del self._receivers[sid]
            raise
        subscription._pending_queue = self._no_queue

        async def unsubscribe() -> None:
            self._receivers.pop(sid, None)
            with suppress(nats.errors.Error):
                await subscription.unsubscribe()

        return unsubscribe

    async def _process_info(self, info: dict[str, Any], initial_connection: bool = False) -> None:
        """An account's own limit comes in a second INFO, which nats-py does not apply."""
        self._max_payload = info.get("max_payload", self._max_payload)
        await super()._process_info(info, initial_connection)

    async def _process_err(self, err_msg: str) -> None:
        """nats-py closes the connection on this error, although the server keeps it open."""
        if _SUBSCRIPTIONS_EXCEEDED in err_msg:
            self._most_subscriptions = len(self._receivers) - 1, time.monotonic() + _LIMIT_BELIEVED
            await self._error_cb(TooManySubscriptions())
        else:
            await super()._process_err(err_msg)

    async def _process_msg(
        self, sid: int, subject: bytes, reply: bytes, data: bytes, headers: bytes
    ) -> None:
        if receive := self._receivers.get(sid):
            parsed = parse_headers(headers) if headers else {}
            try:
                await receive(Incoming(subject.decode(), reply.decode(), data, parsed))
            except Exception:
                log.exception("Failed to take a message on %r", subject)

    async def _send_publish(
        self,
        subject: str,
        reply: str,
        payload: bytes,
        payload_size: int,
        headers: dict[str, Any] | None,
    ) -> None:
        """Skip validation: every id has passed `subject_token` or `escape_header`."""
        if not subject:
            raise nats.errors.BadSubjectError
        if headers is None:
            start = f"PUB {subject} {reply} {payload_size}\r\n".encode()
        else:
            lines = "\r\n".join(["NATS/1.0", *map(": ".join, headers.items()), "\r\n"]).encode()
            sizes = f"{len(lines)} {len(lines) + payload_size}"
            start = f"HPUB {subject} {reply} {sizes}\r\n".encode() + lines
        await self._send_command(b"%b%b\r\n" % (start, payload))
        if self._flush_queue is not None and self._flush_queue.empty():
            await self._flush_pending()
