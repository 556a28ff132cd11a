"""One connection to NATS, which reconnects for ever. It turns nats-py's errors into ours."""

import asyncio
import itertools
import logging
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import msgspec
import nats.errors

from runwire.errors import SetupError
from runwire.nats.credentials import credentials, hint_for
from runwire.nats.fast_client import (
    FastClient,
    Incoming,
    Receive,
    TooManySubscriptions,
    Unsubscribe,
)
from runwire.nats.subjects import Subjects
from runwire.settings import ConnectionSettings

log = logging.getLogger("runwire.bus")

RECONNECT_WAIT = 0.25
_REQUEST_TIMEOUT = 2.0
# The server closes a connection whose headers and body together pass its limit.
_HEADER_ROOM = 24 * 1024
_LEAST_PAYLOAD = 32 * 1024


class Unavailable(Exception):
    """No answer came. The request may or may not have taken effect."""


class NoResponders(Unavailable):
    """The server answered that nothing listens on the subject."""


class BrokerError(Exception):
    """JetStream turned a request down."""

    def __init__(self, error: dict[str, Any]) -> None:
        super().__init__(error.get("description", "unknown JetStream error"))
        self.code: int = error.get("err_code", 0)
        self.temporary = self.code not in (STORE_FAILED, *_STORE_FULL) and (
            error.get("code") in (429, 503) or self.code in _TEMPORARY
        )
        """The same request may succeed a moment later."""


class StoreFull(BrokerError):
    """JetStream has no room for a write, or Runwire keeps the room that is left for other work."""

    def __init__(self, error: dict[str, Any] | None = None) -> None:
        super().__init__(error or {"description": "the store of NATS is nearly full"})


# No leader, no stream (it is being made again), a stream offline, a write still in the cluster,
# too many requests.
_TEMPORARY = frozenset({10009, 10059, 10118, 10164, 10167})
STORE_FAILED = 10077
"""The stream did not store a message: it is full, or the server is shutting down."""
# The limit of the account, and that of the server.
_STORE_FULL = frozenset({10002, 10023})


class Connection:
    def __init__(
        self, settings: ConnectionSettings, role: str, *, label: str = "NATS", quiet: bool = False
    ) -> None:
        """`label` names this connection in log lines, and `quiet` turns them off."""
        self.settings = settings
        self.subjects = Subjects(settings.prefix)
        self.connects = 0
        self.on_reconnect: set[Callable[[], None]] = set()
        self._name = f"runwire-{role}"
        self._label, self._quiet = label, quiet
        self._client = FastClient()
        self._id = secrets.token_hex(8)
        # The inbox names the role, so that NATS permissions can keep roles from reading each
        # other's replies.
        self._inbox = f"_INBOX.{role}.{self._id}."
        self._numbers = itertools.count()
        self._waiting: dict[str, asyncio.Future[Incoming | None]] = {}
        self._connected_at = 0.0
        self._last_error = ""
        self._closed = asyncio.Event()

    @property
    def connected(self) -> bool:
        return self.connects > 0 and self._client.is_connected

    @property
    def connected_for(self) -> float:
        return time.monotonic() - self._connected_at if self.connected else 0.0

    @property
    def max_body(self) -> int:
        return self._client.max_payload - _HEADER_ROOM

    @property
    def server_version(self) -> tuple[int, int, int]:
        version = self._client.connected_server_version
        return version.major, version.minor, version.patch

    @property
    def cluster_addresses(self) -> list[tuple[str, int]]:
        """The hosts and ports of all servers that the client knows, if it knows more than one."""
        urls = self._client.servers
        return [(url.hostname or "", url.port or 0) for url in urls] if len(urls) > 1 else []

    async def connect(self) -> None:
        """Wait for the server, however long that takes."""
        servers = [url.strip() for url in self.settings.nats.split(",")]
        try:
            await self._client.connect(
                servers if len(servers) > 1 else servers[0],
                name=self._name,
                max_reconnect_attempts=-1,
                reconnect_time_wait=RECONNECT_WAIT,  # type: ignore[arg-type]
                ping_interval=2,
                # No buffer: a write made during an outage must not land long after its timeout.
                pending_size=0,
                skip_subject_validation=True,
                error_cb=self._failed,
                disconnected_cb=self._disconnected,
                reconnected_cb=self._reconnected,
                closed_cb=self._ended,
                **credentials(self.settings),
            )
        except (nats.errors.Error, ValueError) as error:
            raise SetupError(f"Cannot use --nats ({error}). Give nats://HOST:PORT.") from None
        await self._client.listen(self._inbox + "*", self._answered)
        self._note_connected()
        # An account's limits arrive before the answer to a first ping.
        with suppress(nats.errors.Error):
            await self._client.flush(int(_REQUEST_TIMEOUT))
        if self._client.max_payload < _LEAST_PAYLOAD:
            raise SetupError(
                f"NATS has a max_payload of {self._client.max_payload} bytes, for the server or for"
                f" this account. Runwire needs at least {_LEAST_PAYLOAD}."
            )

    async def close(self) -> None:
        self._quiet = True
        if self.connects:
            with suppress(nats.errors.Error, OSError, RuntimeError):
                await self._client.close()

    async def until_closed(self) -> None:
        """Raise once the server has closed the connection for good, as for bad credentials."""
        await self._closed.wait()
        raise self._closed_error()

    async def repeat(self, step: Callable[[], Awaitable[float]]) -> None:
        """Run a step for ever: after the seconds that it returns, and at once after a reconnect."""
        reconnected = asyncio.Event()
        self.on_reconnect.add(reconnected.set)
        try:
            while True:
                reconnected.clear()
                pause = await step()
                with suppress(TimeoutError):
                    await asyncio.wait_for(reconnected.wait(), pause)
        finally:
            self.on_reconnect.discard(reconnected.set)

    def raise_if_closed(self) -> None:
        if self._closed.is_set():
            raise self._closed_error()

    def _closed_error(self) -> SetupError:
        return SetupError(f"{self._label} closed the connection: {self._client.last_error}.")

    def unique_id(self) -> str:
        return f"{self._id}.{next(self._numbers)}"

    def new_inbox(self) -> str:
        return f"{self._inbox}own.{next(self._numbers)}"

    async def publish(
        self,
        subject: str,
        data: bytes = b"",
        reply: str = "",
        headers: dict[str, str] | None = None,
    ) -> None:
        """Send a message if connected. It can be lost, so the caller needs a way to notice."""
        with suppress(nats.errors.OutboundBufferLimitError, nats.errors.ConnectionClosedError):
            await self._client.publish(subject, data, reply, headers)

    async def subscribe(self, subject: str, receive: Receive, queue: str = "") -> Unsubscribe:
        try:
            return await self._client.listen(subject, receive, queue)
        except TooManySubscriptions as error:
            raise BrokerError({"description": str(error)}) from None
        except nats.errors.ConnectionClosedError:
            raise self._closed_error() from None

    async def request(
        self,
        subject: str,
        data: bytes = b"",
        headers: dict[str, str] | None = None,
        timeout: float = _REQUEST_TIMEOUT,
    ) -> bytes:
        return (await self.exchange(subject, data, headers, timeout)).data

    async def exchange(
        self, subject: str, data: bytes, headers: dict[str, str] | None, timeout: float
    ) -> Incoming:
        if not self.connected:
            raise Unavailable("not connected to NATS")
        loop = asyncio.get_running_loop()
        reply = f"{self._inbox}{next(self._numbers)}"
        future: asyncio.Future[Incoming | None] = loop.create_future()
        self._waiting[reply] = future
        timer = loop.call_later(timeout, self._settle, reply, None)
        try:
            await self._client.publish(subject, data, reply, headers)
            answer = await future
        except nats.errors.Error as error:
            raise Unavailable(str(error)) from error
        finally:
            timer.cancel()
            self._waiting.pop(reply, None)
        if answer is None:
            raise Unavailable("NATS did not answer")
        if answer.status == "503":
            raise NoResponders(f"nothing listens on {subject}")
        return answer

    async def call(
        self, subject: str, data: bytes = b"", headers: dict[str, str] | None = None
    ) -> dict[str, Any]:
        """One request to JetStream."""
        answer: dict[str, Any] = msgspec.json.decode(await self.request(subject, data, headers))
        if error := answer.get("error"):
            raise (StoreFull if error.get("err_code") in _STORE_FULL else BrokerError)(error)
        return answer

    def _settle(self, reply: str, answer: Incoming | None) -> None:
        future = self._waiting.pop(reply, None)
        if future and not future.done():
            future.set_result(answer)

    async def _answered(self, message: Incoming) -> None:
        self._settle(message.subject, message)

    async def _failed(self, error: Exception) -> None:
        text = str(error) or type(error).__name__
        if not self.connects and (hint := hint_for(error)):
            # nats-py would try for ever. An exception here makes `connect` raise.
            raise SetupError(f"Cannot connect to NATS ({text}). {hint}")
        if text != self._last_error and not self._quiet:
            log.warning("%s: %s%s", self._label, text, "" if self.connected else "; trying again")
        self._last_error = text

    async def _disconnected(self) -> None:
        for reply in list(self._waiting):
            self._settle(reply, None)

    async def _reconnected(self) -> None:
        if not self._quiet:
            log.info("Reconnected to %s", self._label)
        self._note_connected()
        for callback in list(self.on_reconnect):
            callback()

    async def _ended(self) -> None:
        self._closed.set()

    def _note_connected(self) -> None:
        self.connects += 1
        self._connected_at = time.monotonic()
        self._last_error = ""
