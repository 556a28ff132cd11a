"""Runwire's streams, and JetStream requests that wait out an outage."""

import asyncio
import logging
import math
import time
from contextlib import suppress
from typing import Any

import msgspec

from runwire.bus.connection import BrokerError, Connection, NobodyThere, Unavailable
from runwire.protocol.errors import SetupError
from runwire.settings import BusSettings

log = logging.getLogger("runwire.bus")

NO_STREAM = 10059
_NAME_IN_USE = 10058
_SUBJECTS_OVERLAP = 10065
_NO_PEERS = 10005
_SAFE_REPLICAS = (2, 10, 27)
_LEFT_AS_IT_IS = (
    "The stream %s was made with another %s, and stays so. `nats stream edit` changes it."
)


class Bus(Connection):
    _checked_at = 0.0
    retention = math.inf
    """Seconds that the stream keeps events, which an operator may have changed."""

    async def open(self) -> None:
        """Connect, and create the streams that are missing. A reader only waits for them."""
        await self.connect()
        if (
            isinstance(self.settings, BusSettings)
            and self.settings.replicas > 1
            and self.server_version < _SAFE_REPLICAS
        ):
            found = ".".join(map(str, self.server_version))
            raise SetupError(
                f"Replicas need nats-server 2.10.27 or newer, and this is {found}. On older servers"
                " two writers can both win a compare-and-swap on a replicated stream, which breaks"
                " the lock on a thread. Upgrade, or use one replica."
            )
        warned = False
        while True:
            try:
                return await self._create_streams()
            except (Unavailable, BrokerError) as error:
                self._refuse_setup(error)
                if not warned:
                    log.warning("JetStream is not ready (%s); trying again", error)
                warned = True
            await asyncio.sleep(0.25)

    async def api(self, name: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
        """A JetStream API request that is safe to repeat, repeated until it is answered."""
        data = msgspec.json.encode(body) if body is not None else b""
        return await self.call_until_answered(f"$JS.API.{name}", data)

    async def call_until_answered(
        self, subject: str, data: bytes, headers: dict[str, str] | None = None
    ) -> dict[str, Any]:
        while True:
            try:
                return await self.call(subject, data, headers)
            except (Unavailable, BrokerError) as error:
                await self.wait_out(error)

    async def wait_out(self, error: Unavailable | BrokerError) -> None:
        """Pause before the next try, or raise an error that will not pass."""
        if isinstance(error, BrokerError) and not error.passing:
            raise error
        missing = isinstance(error, NobodyThere) or getattr(error, "code", 0) == NO_STREAM
        if missing and time.monotonic() > self._checked_at + 1:
            self._checked_at = time.monotonic()
            with suppress(Unavailable, BrokerError):
                await self._create_streams()
        await asyncio.sleep(0.1)

    def _refuse_setup(self, error: Unavailable | BrokerError) -> None:
        if isinstance(error, BrokerError) and error.code == _NO_PEERS:
            return
        # Without JetStream an old server has no responder, and a new one says so.
        off = isinstance(error, NobodyThere) and self.connected_for > 5
        if off or getattr(error, "code", 0) in (10039, 10076):
            raise SetupError("This NATS server has no JetStream. Start it with --jetstream.")
        if getattr(error, "code", 0) == _SUBJECTS_OVERLAP:
            raise SetupError(
                f"Another NATS stream stores subjects under {self.settings.prefix!r}."
                " Choose another --prefix, or change that stream."
            )
        if isinstance(error, BrokerError) and not error.passing:
            raise SetupError(f"NATS refused to create a stream: {error}.")

    async def _create_streams(self) -> None:
        if not isinstance(self.settings, BusSettings):
            await self.call(f"$JS.API.STREAM.INFO.{self.names.stream('events')}")
            return
        for config in self._streams(self.settings):
            found = await self._find_or_create(config)
            if "max_age" in config:
                self.retention = found["max_age"] / 1e9 or math.inf
            for key, flag in (("max_age", "--retention"), ("num_replicas", "--replicas")):
                if found[key] != config.get(key, found[key]):
                    log.warning(_LEFT_AS_IT_IS, config["name"], flag)

    async def _find_or_create(self, config: dict[str, Any]) -> dict[str, Any]:
        """Of processes that create it together, NATS 2.9 may tell the losers of an overlap."""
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

    def _streams(self, settings: BusSettings) -> list[dict[str, Any]]:
        names = self.names

        def stream(kind: str, echo: str | None = None, **limits: int) -> dict[str, Any]:
            return {
                "name": names.stream(kind),
                "subjects": [names.under(kind)],
                "storage": "file",
                "num_replicas": settings.replicas,
                "republish": echo and {"src": names.under(kind), "dest": names.under(echo)},
                **limits,
            }

        return [
            stream("threads", echo="log"),
            stream("events", echo="live", max_age=int(settings.retention * 1e9)),
            stream("checkpoints"),
            stream("store"),
            stream("agents"),
            stream("listing"),
            stream("keys"),
        ]
