"""Read-only tokens for one thread. Their key is kept in NATS, so that every edge has it."""

import secrets

import jwt
from cachetools import TTLCache

from runwire.core.thread import Thread
from runwire.nats.key_value import KeyValue
from runwire.nats.positions import Reconnects
from runwire_edge.access.caller import Caller, ReadScope, unauthorized
from runwire_edge.nats_guard import NatsGuard

READ_TOKEN_PREFIX = "rwt_"


class ReadTokens:
    def __init__(self, nats: NatsGuard) -> None:
        self._nats = nats
        self._cache: TTLCache[str, bytes] = TTLCache(1, ttl=60)
        self._reconnects = Reconnects(nats.bus)

    async def mint(self, thread: Thread, expires: int) -> str:
        claims = {"read": [thread.agent, thread.id, thread.incarnation], "exp": expires}
        return READ_TOKEN_PREFIX + jwt.encode(claims, await self._key(), "HS256")

    async def verify(self, token: str) -> Caller:
        try:
            claims = jwt.decode(token.removeprefix(READ_TOKEN_PREFIX), await self._key(), ["HS256"])
        except jwt.ExpiredSignatureError:
            raise unauthorized("The read-only token has expired.") from None
        except (jwt.PyJWTError, ValueError):
            raise unauthorized("The read-only token is not valid.") from None
        return Caller(read_scope=ReadScope(*claims["read"]), expires=claims["exp"])

    async def _key(self) -> bytes:
        bus = self._nats.bus
        subject = bus.subjects.of("keys", "grants")
        if self._reconnects.reset():
            self._cache.clear()
        if (key := self._cache.get(subject)) is None:
            async with self._nats.guard():
                key = await KeyValue(bus, "keys").create(subject, secrets.token_bytes(32))
            self._cache[subject] = key
        return key
