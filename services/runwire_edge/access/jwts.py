"""Users' JWTs, signed with a shared secret or by a provider's published keys."""

import asyncio
import logging
import math
import time
from contextlib import suppress
from typing import Any

import aiohttp
import jwt
import msgspec

from runwire.core.planning.approvals import APPROVE_SCOPE
from runwire.core.records import Identity
from runwire.errors import Refusal, SetupError
from runwire.settings import EdgeSettings
from runwire_edge.access.caller import API_KEY_PREFIX, Caller, unauthorized

log = logging.getLogger("runwire.edge")

_KEYS_KEPT = 300.0
# However many tokens name unknown keys, the provider is asked no more often than this.
_FETCH_EVERY = 1.0

_LEEWAY = 30.0


class _PublishedKeys:
    def __init__(self, url: str) -> None:
        self._url = url
        self._keys: list[jwt.PyJWK] = []
        self._fetched_at = -math.inf
        self._fetching: asyncio.Task[None] | None = None

    async def get(self, key_id: str | None) -> jwt.PyJWK:
        stale = time.monotonic() > self._fetched_at + _KEYS_KEPT
        if stale or self._find(key_id) is None:
            if self._fetching is None or self._fetching.done():
                self._fetching = asyncio.create_task(self._fetch())
            await asyncio.shield(self._fetching)
        if not self._keys:
            raise Refusal(503, "unavailable", "The edge cannot fetch the keys of --jwks-url.")
        if key := self._find(key_id):
            return key
        raise unauthorized("The token is signed with an unknown key.")

    def _find(self, key_id: str | None) -> jwt.PyJWK | None:
        only = key_id is None and len(self._keys) == 1
        return next((key for key in self._keys if only or key.key_id == key_id), None)

    async def _fetch(self) -> None:
        """Fetch the provider's keys. If that fails, the keys from before stay in use."""
        await asyncio.sleep(max(0, self._fetched_at + _FETCH_EVERY - time.monotonic()))
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(3), trust_env=True) as http,
                http.get(self._url, raise_for_status=True) as response,
            ):
                published = msgspec.json.decode(await response.read(), type=dict[str, Any])
            keys = jwt.PyJWKSet.from_dict(published).keys
            self._keys = [k for k in keys if k.key_type != "oct" and k.public_key_use != "enc"]
        except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError, jwt.PyJWTError) as error:
            log.warning("Cannot fetch the keys of --jwks-url: %s", str(error) or "no answer")
        self._fetched_at = time.monotonic()


class Jwts:
    def __init__(self, settings: EdgeSettings) -> None:
        if settings.jwks_url and not (settings.jwt_issuer and settings.jwt_audience):
            raise SetupError(
                "--jwks-url needs --jwt-issuer and --jwt-audience. Without them, a token that the"
                " provider made for any other application would pass."
            )
        if settings.jwks_url and not settings.jwks_url.startswith(("https://", "http://")):
            raise SetupError("--jwks-url must start with https://.")
        self._settings = settings
        self._published = _PublishedKeys(settings.jwks_url) if settings.jwks_url else None

    async def verify(self, token: str) -> Caller:
        settings = self._settings
        try:
            claims = self._claims_of(token, *await self._keys_for(jwt.get_unverified_header(token)))
            _check_audience(claims, settings.jwt_audience)
            if float(claims.get("nbf", 0)) > time.time() + _LEEWAY:
                raise jwt.ImmatureSignatureError
            msgspec.json.encode(claims)
        except jwt.ExpiredSignatureError:
            raise unauthorized("The token has expired.") from None
        except (jwt.PyJWTError, ValueError, TypeError, RecursionError) as error:
            raise unauthorized(f"The token is not valid ({type(error).__name__}).") from None
        if type(claims.get("sub")) not in (str, int) or claims["sub"] == "":
            raise unauthorized("The token has no `sub`, so it names nobody.")
        if str(claims["sub"]).startswith(API_KEY_PREFIX):
            raise unauthorized(
                f"The token's `sub` starts with `{API_KEY_PREFIX}`, as only keys do."
            )
        identity = Identity(
            sub=str(claims["sub"]),
            scopes=_words(claims.get("scope") or claims.get("scp")),
            claims=claims,
        )
        roles = _words(_claim(claims, settings.admin_claim)) if settings.admin_claim else []
        admin = settings.admin_scope in (*identity.scopes, *roles)
        is_approver = APPROVE_SCOPE in (*identity.scopes, *roles)
        expires = float(claims.get("exp", math.inf))
        return Caller(identity, admin, expires=expires, is_approver=is_approver)

    async def _keys_for(self, header: dict[str, Any]) -> tuple[list[Any], str]:
        """The key decides the algorithm. The token only picks among the keys."""
        if self._published and header.get("alg") != "HS256":
            key = await self._published.get(header.get("kid"))
            return [key], key.algorithm_name
        if not self._settings.jwt_secret:
            raise jwt.InvalidAlgorithmError
        secrets = self._settings.jwt_secret, self._settings.jwt_previous_secret
        return [secret for secret in secrets if secret], "HS256"

    def _claims_of(self, token: str, keys: list[Any], algorithm: str) -> dict[str, Any]:
        for key in keys:
            with suppress(jwt.InvalidSignatureError):
                return jwt.decode(
                    token,
                    key,
                    [algorithm],
                    # A provider's clock may be ahead, and some give `sub` as a number.
                    {
                        "verify_aud": False,
                        "verify_nbf": False,
                        "verify_iat": False,
                        "verify_sub": False,
                    },
                    issuer=self._settings.jwt_issuer or None,
                )
        raise jwt.InvalidSignatureError


def _check_audience(claims: dict[str, Any], wanted: str) -> None:
    """The access tokens of Cognito and Clerk have no `aud`, and name their client instead."""
    named = claims.get("aud") or claims.get("client_id") or claims.get("azp")
    if wanted and wanted not in (named if isinstance(named, list) else [named]):
        raise jwt.InvalidAudienceError


def _claim(claims: Any, name: str) -> Any:
    """A claim by its name, which may be a URL, or by a path such as `realm_access.roles`."""
    if name in claims:
        return claims[name]
    for key in name.split("."):
        claims = claims.get(key) if isinstance(claims, dict) else None
    return claims


def _words(claim: Any) -> list[str]:
    if isinstance(claim, list):
        return [word for word in claim if isinstance(word, str)]
    return claim.split() if isinstance(claim, str) else []
