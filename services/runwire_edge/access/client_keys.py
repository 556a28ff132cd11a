"""Decides what of a client's config, context and headers reaches the graph."""

import logging
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import parse_qsl

from cachetools import LRUCache

from runwire.core.config import USER_ID, RunConfig, SentConfig, admit, is_server_key
from runwire.errors import Refusal, quote
from runwire.project.config import HeaderPatterns
from runwire_edge.access.caller import Caller

log = logging.getLogger("runwire.edge")

# A run stores its headers, so no pattern passes these on. Only their full names do.
_CREDENTIALS = ("authorization", "proxy-authorization", "cookie", "x-api-key")


class ClientKeys:
    def __init__(self, setting: str) -> None:
        self._allowed = set(setting.replace(",", " ").split())
        self._logged: LRUCache[str, None] = LRUCache(256)

    def admit_listed(
        self, sent: SentConfig, caller: Caller, defaults: RunConfig | None = None
    ) -> RunConfig:
        """The config with only the keys that `--client-keys` opens to this caller."""
        admitted, left_out = admit(sent, lambda key: self.may_set(key, caller), defaults)
        for key in left_out:
            if key != USER_ID or not self.fixed_user_id(caller):
                self._note(key)
        return admitted

    def may_set(self, key: str, caller: Caller) -> bool:
        if key == USER_ID and caller.identity:
            return self.fixed_user_id(caller) is None
        is_admin = caller.admin and caller.identity is not None
        return not is_server_key(key) and (is_admin or not self._allowed.isdisjoint(("*", key)))

    def fixed_user_id(self, caller: Caller) -> str | None:
        """The `user_id` of all of a caller's runs. None if the caller may choose it."""
        may_choose = caller.admin or caller.is_api_key or USER_ID in self._allowed
        return None if caller.identity is None or may_choose else caller.identity.sub

    def check_user_ids(self, sent: Sequence[Any], caller: Caller, also_own: Any = None) -> None:
        """Refuse a user who claims another's id. `also_own` is one that the project gives them."""
        own = self.fixed_user_id(caller)
        if own is not None and any(str(value) != own and value != also_own for value in sent):
            message = (
                f"Only the server sets `user_id`. Leave it out, or send your own: {quote(own)}."
            )
            raise Refusal(403, "forbidden", message)

    def _note(self, key: str) -> None:
        if key[:100] not in self._logged:
            self._logged[key[:100]] = None
            is_ours = is_server_key(key)
            reason = "only the server sets it" if is_ours else "--client-keys does not list it"
            log.warning("A client set %s, which is left out: %s", quote(key), reason)


def forwarded_headers(headers: Mapping[str, str], wanted: HeaderPatterns | None) -> dict[str, str]:
    """The headers that a project's `http.configurable_headers` asks for, and LangSmith's own.

    With those, a graph can join the trace of its caller.
    """
    wanted = wanted or HeaderPatterns()
    includes = ["langsmith-trace", *(pattern.lower() for pattern in wanted.includes or ())]
    excludes = [pattern.lower() for pattern in wanted.excludes or ()]

    def is_wanted(name: str) -> bool:
        if is_server_key(name) or any(fnmatchcase(name, pattern) for pattern in excludes):
            return False
        if name in _CREDENTIALS:
            return name in includes
        return name.isascii() and any(fnmatchcase(name, pattern) for pattern in includes)

    found = {
        name.lower(): value.encode(errors="replace").decode()
        for name, value in headers.items()
        if is_wanted(name.lower())
    }
    if "langsmith-trace" in found:
        baggage = dict(parse_qsl(headers.get("baggage", ""), separator=","))
        found |= {key: baggage[key] for key in baggage.keys() & {"langsmith-project"}}
    return found
