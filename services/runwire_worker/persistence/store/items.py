"""The store's items as they are kept in NATS: one subject each."""

from datetime import datetime
from typing import Any
from urllib.parse import unquote

import msgspec
from langgraph.store.base import Item, SearchItem

from runwire.nats.headers import escape_header
from runwire.nats.journal import StoredMessage
from runwire.nats.subjects import Subjects, subject_token

# This many levels of a namespace are subject tokens, which narrows a search to its prefix.
LEVELS = 8

EXPIRES_HEADER = "Runwire-Expires"
_NAMESPACE_HEADER = "Runwire-Namespace"
"""The namespace as JSON, if the subject does not show it and headers have room for it."""
_LONGEST_HEADER = 8 << 10


class StoredItem(msgspec.Struct, frozen=True, omit_defaults=True):
    namespace: tuple[str, ...]
    key: str
    value: dict[str, Any]
    created_at: datetime
    updated_at: datetime
    ttl: float | None = None
    """In seconds."""
    expires_at: float | None = None
    vectors: list[bytes] = []
    """The embeddings of its texts, as little-endian 32-bit floats."""

    def is_live(self, now: float) -> bool:
        return self.expires_at is None or self.expires_at > now

    def to_item(self) -> Item:
        return Item(**self._fields())

    def to_result(self, score: float | None) -> SearchItem:
        return SearchItem(**self._fields(), score=score)

    def _fields(self) -> dict[str, Any]:
        # The value is a copy, since a cache holds this item and the caller may change its own.
        value = msgspec.json.decode(msgspec.json.encode(self.value))
        times = {"created_at": self.created_at, "updated_at": self.updated_at}
        return {"namespace": self.namespace, "key": self.key, "value": value, **times}


def _as_builtin(value: object) -> object:
    """msgspec refuses subclasses, and the `text` of a LangChain message is a subclass of `str`."""
    for builtin in (str, int, float):
        if isinstance(value, builtin):
            return builtin(value)
    raise TypeError(f"The store takes JSON values, and {type(value).__name__} is not one")


encode_item = msgspec.json.Encoder(enc_hook=_as_builtin).encode

decode_item = msgspec.json.Decoder(StoredItem).decode


def subject_of(subjects: Subjects, namespace: tuple[str, ...], key: str) -> str:
    whole = encode_item([namespace, key]).decode()
    return subjects.of("store", *namespace[:LEVELS], whole)


def headers_of(item: StoredItem) -> dict[str, str]:
    headers = {EXPIRES_HEADER: str(item.expires_at)} if item.expires_at else {}
    is_shown = len(item.namespace) < LEVELS and all(subject_token(n) == n for n in item.namespace)
    if (
        not is_shown
        and len(text := escape_header(encode_item(item.namespace).decode())) < _LONGEST_HEADER
    ):
        headers[_NAMESPACE_HEADER] = text
    return headers


def namespace_of(stored: StoredMessage) -> tuple[str, ...] | None:
    """An item's namespace, from its subject and its headers. None if only its value has that."""
    if text := stored.headers.get(_NAMESPACE_HEADER):
        return msgspec.json.decode(unquote(text), type=tuple[str, ...])
    labels = tuple(stored.subject.split(".")[2:-1])
    return labels if len(labels) < LEVELS and all(subject_token(n) == n for n in labels) else None
