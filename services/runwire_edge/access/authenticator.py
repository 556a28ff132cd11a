"""Turns a token into a caller."""

import ipaddress

from runwire.errors import SetupError
from runwire.settings import EdgeSettings
from runwire_edge.access.api_keys import ApiKeys
from runwire_edge.access.caller import Caller, unauthorized
from runwire_edge.access.jwts import Jwts
from runwire_edge.access.read_tokens import READ_TOKEN_PREFIX, ReadTokens


class Authenticator:
    def __init__(self, settings: EdgeSettings, read_tokens: ReadTokens) -> None:
        self._read_tokens = read_tokens
        self._keys = ApiKeys(settings)
        self._jwts = Jwts(settings) if settings.jwt_secret or settings.jwks_url else None
        self.enabled = bool(self._jwts or settings.api_keys)
        if not (self.enabled or settings.allow_unauthenticated or is_loopback(settings.host)):
            raise SetupError(
                f"With no authentication, anyone who reaches {settings.host} could run your agents"
                " and read every thread. Set RUNWIRE_JWT_SECRET, RUNWIRE_JWKS_URL or"
                " RUNWIRE_API_KEYS, or add --allow-unauthenticated if that is meant."
            )

    async def identify(self, token: str) -> Caller:
        if caller := self._keys.find(token):
            return caller
        if token.startswith(READ_TOKEN_PREFIX):
            return await self._read_tokens.verify(token)
        if self._jwts is None:
            raise unauthorized("The API key is not known.")
        return await self._jwts.verify(token)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().rstrip(".").rpartition(".")[2] == "localhost"
