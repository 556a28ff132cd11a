"""Decides which of the context and config in `forwardedProps` reach the graph."""

import logging
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Any

import msgspec
from cachetools import LRUCache

from runwire.agui.input import invalid
from runwire.core.records import RunConfig
from runwire.errors import quote
from runwire.project.config import HeaderPatterns
from runwire_edge.access.caller import Caller

log = logging.getLogger("runwire.edge")

_RESERVED = frozenset(
    {"identity", "forwarded_props", "thread_id", "run_id", "graph_id", "assistant_id"}
    | {"checkpoint_id", "checkpoint_ns", "checkpoint_map", "run_attempt", "copilotkit"}
)
_RESERVED_PREFIXES = ("__", "langgraph_", "runwire_", "lc_", "ls_")
_OPTIONS: dict[str, Any] = {
    "recursion_limit": Annotated[int, msgspec.Meta(ge=1, le=1 << 31)],
    "max_concurrency": Annotated[int, msgspec.Meta(ge=1, le=1 << 31)],
    "run_name": str,
    "tags": list[str],
    "metadata": dict[str, Any],
}


class ClientKeys:
    def __init__(self, setting: str) -> None:
        self._allowed = set(setting.replace(",", " ").split())
        self._logged: LRUCache[str, None] = LRUCache(256)

    def config_of(self, props: Any, caller: Caller) -> RunConfig | None:
        any_key = self._takes_any_key(caller)
        config = _object_in(props, "config")
        given = _object_in(config, "configurable") | _object_in(props, "context")
        asked = {
            "recursion_limit" if key == "recursionLimit" else key: value
            for key, value in config.items()
            if key != "configurable" and value is not None
        }

        def allowed(values: dict[str, Any], *, all_keys: bool = any_key) -> dict[str, Any]:
            return {key: value for key, value in values.items() if self._admits(key, all_keys)}

        options = {}
        for key, value in allowed(asked).items():
            if key not in _OPTIONS:
                self._note(key, "Runwire does not take it in `config`")
                continue
            try:
                options[key] = msgspec.convert(value, _OPTIONS[key])
            except msgspec.ValidationError as error:
                raise invalid(f"`forwardedProps.config.{key}`: {error}.") from None
        options["metadata"] = allowed(options.get("metadata", {}), all_keys=True)
        found = RunConfig(context=allowed(given), **options)
        return None if found == RunConfig() else found

    def may_set(self, key: str, caller: Caller) -> bool:
        return not is_reserved(key) and (self._takes_any_key(caller) or key in self._allowed)

    def _takes_any_key(self, caller: Caller) -> bool:
        return "*" in self._allowed or (caller.admin and caller.identity is not None)

    def _admits(self, key: str, all_keys: bool) -> bool:
        if is_reserved(key):
            self._note(key, "only the server sets it")
        elif all_keys or key in self._allowed:
            return True
        else:
            self._note(key, "--client-keys does not list it")
        return False

    def _note(self, key: str, reason: str) -> None:
        if key[:100] not in self._logged:
            self._logged[key[:100]] = None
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
        and not is_reserved(name)
        and name.isascii()
    }


def is_reserved(key: str) -> bool:
    return key in _RESERVED or key.startswith(_RESERVED_PREFIXES)


def _object_in(holder: Any, key: str) -> dict[str, Any]:
    """A client may use these names for props of its own, so another type is no mistake."""
    value = holder.get(key) if isinstance(holder, dict) else None
    return value if isinstance(value, dict) else {}
