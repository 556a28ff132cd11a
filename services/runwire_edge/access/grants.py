"""Read-only tokens for one thread. Their key is kept in NATS, so that every edge has it."""

import secrets

import jwt
from cachetools import TTLCache

from runwire.bus.values import Values
from runwire.protocol.thread import Thread
from runwire_edge.access.caller import Caller, Grant, unauthorized
from runwire_edge.edge import Edge

PREFIX = "rwt_"


class Grants:
    def __init__(self, edge: Edge) -> None:
        self._edge = edge
        self._keys: TTLCache[int, bytes] = TTLCache(1, ttl=60)

    async def mint(self, thread: Thread, expires: int) -> str:
        claims = {"read": [thread.agent, thread.id, thread.incarnation], "exp": expires}
        return PREFIX + jwt.encode(claims, await self._key(), "HS256")

    async def verify(self, token: str) -> Caller:
        try:
            claims = jwt.decode(token.removeprefix(PREFIX), await self._key(), ["HS256"])
        except jwt.ExpiredSignatureError:
            raise unauthorized("The read-only token has expired.") from None
        except (jwt.PyJWTError, ValueError):
            raise unauthorized("The read-only token is not valid.") from None
        return Caller(grant=Grant(*claims["read"]), expires=claims["exp"])

    async def _key(self) -> bytes:
        bus = self._edge.bus
        if (key := self._keys.get(bus.connects)) is None:
            async with self._edge.broker():
                subject = bus.names.subject("keys", "grants")
                key = await Values(bus, "keys").create(subject, secrets.token_bytes(32))
            self._keys[bus.connects] = key
        return key
