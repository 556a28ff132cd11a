"""API keys, for services."""

import hashlib

from runwire.core.records import Identity
from runwire.errors import SetupError
from runwire.settings import EdgeSettings
from runwire_edge.access.caller import API_KEY_PREFIX, Caller


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


class ApiKeys:
    """Looked up by digest, so the time of a lookup says nothing of a key."""

    def __init__(self, settings: EdgeSettings) -> None:
        self._callers: dict[str, Caller] = {}
        entries = settings.api_keys.replace(",", " ").split()
        for number, entry in enumerate(entries, 1):
            scopes: list[str]
            match entry.split(":"):
                case [key]:
                    name, scopes = _digest(key)[:12], []
                case [name, key] if name and key:
                    scopes = []
                case [name, key, "admin"] if name and key:
                    scopes = [settings.admin_scope]
                case _:
                    raise SetupError(
                        f"Entry {number} of --api-keys is not KEY, NAME:KEY or NAME:KEY:admin."
                    )
            identity = Identity(sub=API_KEY_PREFIX + name, scopes=scopes)
            self._callers[_digest(key)] = Caller(identity, admin=bool(scopes))

    def find(self, key: str) -> Caller | None:
        return self._callers.get(_digest(key))
