"""The little that an archive must know of an item of the store."""

import time
from datetime import datetime

import msgspec

from runwire.nats.headers import AFTER_HEADER, PIECE_HEADER, WRITE_HEADER
from runwire.nats.journal import Entry

_OF_ONE_WRITE = (AFTER_HEADER, PIECE_HEADER, WRITE_HEADER)


class ItemName(msgspec.Struct, frozen=True):
    namespace: tuple[str, ...]
    key: str
    updated_at: datetime
    expires_at: float | None = None

    @property
    def has_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= time.time()

    def __str__(self) -> str:
        return f"{'.'.join(self.namespace)}/{self.key}"


def kept_headers(entry: Entry) -> dict[str, str]:
    """Its format is among them, since that tells an item from before the store had scopes."""
    own = (item for item in entry.headers.items() if item[0].startswith("Runwire-"))
    return {name: value for name, value in own if name not in _OF_ONE_WRITE}
