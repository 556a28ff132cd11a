"""An agent's Python values as JSON."""

import json
from collections.abc import Mapping
from typing import Any

import msgspec
from pydantic import BaseModel


def _unknown(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump()
    if isinstance(value, Mapping):
        return dict(value)
    # A repr could hold a credential.
    return f"<{type(value).__name__}>"


_encode = msgspec.json.Encoder(enc_hook=_unknown).encode


def to_json(value: Any) -> Any:
    """A copy of a value, exactly as a client will read it."""
    try:
        return msgspec.json.decode(_encode(value))
    except (UnicodeEncodeError, TypeError):
        # Half a surrogate pair, or a key that JSON has no form for.
        text = json.dumps(value, default=_unknown, ensure_ascii=False, skipkeys=True)
        return json.loads(clean(text), parse_constant=lambda _: None)


def clean(text: str) -> str:
    """Text that UTF-8 can hold."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
