"""JetStream requests that wait out an outage, and the creation of streams."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import cached_property
from typing import Any

import msgspec
from cachetools import TTLCache

from runwire.errors import SetupError
from runwire.nats.connection import BrokerError, Connection, NoResponders, StoreFull, Unavailable
from runwire.nats.headers import FORMAT, FORMAT_HEADER, WRITE_HEADER
from runwire.nats.overwriting import depends_on_stream, has_plain_blocks, versions_of

log = logging.getLogger("runwire.bus")

NO_STREAM = 10059
_NAME_IN_USE = 10058
_SUBJECTS_OVERLAP = 10065
_NO_PEERS = 10005
_MAX_BYTES_REQUIRED = 10113
_OVERWRITABLE_FOR = 5.0

free_some_room: ContextVar[Callable[[], Awaitable[bool]] | None] = ContextVar(
    "runwire.free_some_room", default=None
)
"""Where this is set, a write that finds the store full calls it, and tries again if it says so."""


class JetStream(Connection, ABC):
    _checked_at = 0.0

    @cached_property
    def _overwritable(self) -> TTLCache[tuple[str, int], bool]:
        """By the kind of stream, and the count of connects."""
        return TTLCache(1024, _OVERWRITABLE_FOR)

    async def can_overwrite(self, kind: str) -> bool:
        """Whether it is safe to overwrite messages of a stream. `overwriting.py` says when."""
        if (is_safe := self._overwritable.get(key := (kind, self.connects))) is None:
            # Every replica overwrites, and during an upgrade they are of different releases.
            versions = [self.server_version, *await versions_of(self.cluster_addresses)]
            is_safe = not any(map(depends_on_stream, versions))
            if not is_safe:
                info = await self.api(f"STREAM.INFO.{self.subjects.stream(kind)}")
                is_safe = has_plain_blocks(kind, info["config"])
            self._overwritable[key] = is_safe
        return is_safe

    @abstractmethod
    async def ensure_streams(self) -> None:
        """Check that the streams exist. This is called again whenever one is found missing."""

    async def wait_for_streams(self) -> None:
        warned = False
        while True:
            self.raise_if_closed()
            try:
                return await self.ensure_streams()
            except (Unavailable, BrokerError) as error:
                self._raise_if_misconfigured(error)
                if not warned:
                    log.warning("JetStream is not ready (%s); trying again", error)
                warned = True
            await asyncio.sleep(0.25)

    async def api(self, name: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
        """A JetStream API request that is safe to repeat, repeated until it is answered."""
        data = msgspec.json.encode(body) if body is not None else b""
        return await self._call_until_answered(f"$JS.API.{name}", data)

    async def store(self, subject: str, data: bytes, headers: dict[str, str] | None = None) -> None:
        """Store a small message with no compare-and-swap. After an outage it may be there twice."""
        await self._call_until_answered(subject, data, self.stamped(headers))

    def stamped(self, headers: dict[str, str] | None = None) -> dict[str, str]:
        """Add the headers that every stored write has: its format, and its id."""
        return {FORMAT_HEADER: str(FORMAT), **(headers or {}), WRITE_HEADER: self.unique_id()}

    async def _call_until_answered(
        self, subject: str, data: bytes, headers: dict[str, str] | None = None
    ) -> dict[str, Any]:
        while True:
            try:
                return await self.call(subject, data, headers)
            except (Unavailable, BrokerError) as error:
                await self.pause_before_retry(error)

    async def pause_before_retry(self, error: Unavailable | BrokerError) -> None:
        """Sleep before the next try, or raise the error if waiting will not help."""
        if isinstance(error, StoreFull) and (free := free_some_room.get()) and await free():
            return
        if isinstance(error, BrokerError) and not error.temporary:
            raise error
        missing = isinstance(error, NoResponders) or getattr(error, "code", 0) == NO_STREAM
        if missing and time.monotonic() > self._checked_at + 1:
            self._checked_at = time.monotonic()
            with suppress(Unavailable, BrokerError):
                await self.ensure_streams()
        await asyncio.sleep(0.1)

    def _raise_if_misconfigured(self, error: Unavailable | BrokerError) -> None:
        if isinstance(error, BrokerError) and error.code == _NO_PEERS:
            return
        # Without JetStream an old server has no responder, and a new one says so.
        off = isinstance(error, NoResponders) and self.connected_for > 5
        if off or getattr(error, "code", 0) in (10039, 10076):
            raise SetupError("This NATS server has no JetStream. Start it with --jetstream.")
        if getattr(error, "code", 0) == _SUBJECTS_OVERLAP:
            raise SetupError(
                f"Another NATS stream stores subjects under {self.settings.prefix!r}."
                " Choose another --prefix, or change that stream."
            )
        if getattr(error, "code", 0) == _MAX_BYTES_REQUIRED:
            raise SetupError(
                "This NATS account has max_bytes_required, and Runwire's streams have no size limit"
                " of their own. Turn that off, and limit the account's storage instead."
            )
        if isinstance(error, BrokerError) and not error.temporary:
            raise SetupError(f"NATS refused to create a stream: {error}.")

    async def has_stream(self, kind: str) -> bool:
        while True:
            try:
                await self.call(f"$JS.API.STREAM.INFO.{self.subjects.stream(kind)}")
                return True
            except (Unavailable, BrokerError) as error:
                if getattr(error, "code", 0) == NO_STREAM:
                    return False
                await self.pause_before_retry(error)

    async def find_or_create_stream(self, config: dict[str, Any]) -> dict[str, Any]:
        """Return a stream's configuration, and create the stream if it is missing.

        When several processes create it at once, NATS 2.9 may tell the losers that subjects
        overlap. So an overlap counts only if the stream is still missing afterwards.
        """
        overlap = None
        while True:
            try:
                return dict((await self.call(f"$JS.API.STREAM.INFO.{config['name']}"))["config"])
            except BrokerError as error:
                if error.code != NO_STREAM:
                    raise
            if overlap:
                raise overlap
            try:
                create = f"$JS.API.STREAM.CREATE.{config['name']}"
                return dict((await self.call(create, msgspec.json.encode(config)))["config"])
            except BrokerError as error:
                if error.code == _SUBJECTS_OVERLAP:
                    overlap = error
                elif error.code != _NAME_IN_USE:
                    raise
