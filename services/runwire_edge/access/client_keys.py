"""Decides which of the context and config in `forwardedProps` reach the graph."""

import logging
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from cachetools import LRUCache

from runwire.core.config import RunConfig, admit, is_server_key, parse
from runwire.errors import quote
from runwire.project.config import HeaderPatterns
from runwire_edge.access.caller import Caller

log = logging.getLogger("runwire.edge")


class ClientKeys:
    def __init__(self, setting: str) -> None:
        self._allowed = set(setting.replace(",", " ").split())
        self._logged: LRUCache[str, None] = LRUCache(256)

    def config_of(self, props: Any, caller: Caller) -> RunConfig | None:
        config, context = _object_in(props, "config"), _object_in(props, "context")
        sent = parse(config, context, where="forwardedProps.config")
        admitted, left_out = admit(sent, partial(self.may_set, caller=caller))
        for key in left_out:
            self._note(key)
        return None if admitted == RunConfig() else admitted

    def may_set(self, key: str, caller: Caller) -> bool:
        is_admin = caller.admin and caller.identity is not None
        return not is_server_key(key) and (is_admin or not self._allowed.isdisjoint(("*", key)))

    def _note(self, key: str) -> None:
        if key[:100] not in self._logged:
            self._logged[key[:100]] = None
            is_ours = is_server_key(key)
            reason = "only the server sets it" if is_ours else "--client-keys does not list it"
            log.warning("A client set %s, which is left out: %s", quote(key), reason)


def forwarded_headers(headers: Mapping[str, str], wanted: HeaderPatterns | None) -> dict[str, str]:
    """The headers that a project's `http.configurable_headers` asks for."""

    def named(name: str, patterns: list[str] | None) -> bool:
        return any(fnmatchcase(name, pattern.lower()) for pattern in patterns or ())

    return {
        name: value.encode(errors="replace").decode()
        for name, value in ((key.lower(), value) for key, value in headers.items() if wanted)
        if wanted
        and named(name, wanted.includes)
        and not named(name, wanted.excludes)
        and not is_server_key(name)
        and name.isascii()
    }


def _object_in(holder: Any, key: str) -> dict[str, Any]:
    """A client may use these names for props of its own, so another type is no mistake."""
    value = holder.get(key) if isinstance(holder, dict) else None
    return value if isinstance(value, dict) else {}
