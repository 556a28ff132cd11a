"""Turns a token into a caller."""

import ipaddress
import logging

from runwire.core.records import Principal
from runwire.errors import SetupError
from runwire.settings import EdgeSettings
from runwire_edge.access.api_keys import ApiKeys
from runwire_edge.access.caller import UNRESTRICTED, Caller, unauthorized
from runwire_edge.access.jwts import Jwts
from runwire_edge.access.project import EdgeProject
from runwire_edge.access.read_tokens import READ_TOKEN_PREFIX, ReadTokens
from runwire_edge.nats_guard import unavailable

log = logging.getLogger("runwire.edge")


class Authenticator:
    def __init__(
        self, settings: EdgeSettings, read_tokens: ReadTokens, project: EdgeProject
    ) -> None:
        if settings.jwt_previous_secret and not settings.jwt_secret:
            raise SetupError("--jwt-previous-secret needs --jwt-secret, which is the new one.")
        self._project = project
        self._read_tokens = read_tokens
        self._keys = ApiKeys(settings)
        self._jwts = Jwts(settings) if settings.jwt_secret or settings.jwks_url else None
        self.enabled = bool(self._jwts or settings.api_keys or project.auth)
        if project.auth and self._jwts:
            raise SetupError(
                "The project's `auth` decides who a token is. Unset RUNWIRE_JWT_SECRET and"
                " RUNWIRE_JWKS_URL, or leave out --project."
            )
        if project.auth and settings.api_keys:
            log.warning(
                "The keys of --api-keys follow Runwire's rules, and not the project's `auth`"
            )
        if settings.needs_approver and not self.enabled:
            raise SetupError(
                "--needs-approver must tell an approver from a thread's user. Set"
                " RUNWIRE_JWT_SECRET, RUNWIRE_JWKS_URL or RUNWIRE_API_KEYS."
            )
        if not (self.enabled or settings.allow_unauthenticated or is_loopback(settings.host)):
            raise SetupError(
                f"With no authentication, anyone who reaches {settings.host} could run your agents"
                " and read every thread. Set RUNWIRE_JWT_SECRET, RUNWIRE_JWKS_URL or"
                " RUNWIRE_API_KEYS, or add --allow-unauthenticated if that is meant."
            )

    def is_ours(self, token: str) -> bool:
        """Whether a token is one of Runwire's own, which a project's `auth` would not know."""
        return token.startswith(READ_TOKEN_PREFIX) or self._keys.find(token) is not None

    def acting_as(self, principal: Principal) -> Caller:
        """The caller for a run or a cron. It never has more power here than its user would."""
        if principal.by_project and self._project.auth is None:
            raise unavailable("This edge lacks the `auth` that knows this user (--project).")
        if not self.enabled:
            return Caller.acting_as(principal) if principal.identity else UNRESTRICTED
        if principal.identity is None:
            raise unauthorized("This edge does not know the user that this request acts for.")
        return Caller.acting_as(principal)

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
