"""Converts any Python value that a graph produces to JSON."""

import json
import sys
from collections import deque
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import msgspec
from pydantic import BaseModel


def _unknown(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump()
    if (types := sys.modules.get("langgraph.types")) and isinstance(value, types.Send):
        return {"node": value.node, "args": value.arg}
    if (v1 := sys.modules.get("pydantic.v1")) and isinstance(value, v1.BaseModel):
        return value.dict()
    # msgspec takes no subclass of these, and a message's `.text` is one. A tuple is a key.
    if isinstance(value, str | PurePath | tuple):
        return clean(str(value))
    if isinstance(value, int | float):
        return value.real if type(value.real) in (int, float) else float(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, deque):
        return list(value)
    if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        return value.tolist()
    # A repr could hold a credential.
    return f"<{type(value).__name__}>"


def _builtin(value: Any) -> Any:
    return msgspec.to_builtins(value, enc_hook=_unknown)


_encode = msgspec.json.Encoder(enc_hook=_unknown).encode


def to_json(value: Any) -> Any:
    """A copy of a value, exactly as a client will read it. This never raises."""
    try:
        try:
            return msgspec.json.decode(_encode(value))
        except (UnicodeEncodeError, TypeError):
            # Half a surrogate pair, or a key that JSON has no form for.
            text = json.dumps(value, default=_builtin, ensure_ascii=False, skipkeys=True)
            return json.loads(clean(text), parse_constant=lambda _: None)
    except Exception:
        # It contains itself, or its own serializer failed. Showing a value must not fail a run.
        return f"<{type(value).__name__}>"


def encode_json(value: Any) -> bytes:
    """The JSON of `to_json(value)`, in one pass for most values."""
    try:
        return _encode(value)
    except Exception:
        return _encode(to_json(value))


def clean(text: str) -> str:
    """Return a plain `str` that UTF-8 can encode. Lone surrogates are replaced."""
    if type(text) is str and text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def dump_json(value: Any) -> str:
    return msgspec.json.encode(to_json(value)).decode()


def text_or_none(value: Any) -> str | None:
    return clean(value) if isinstance(value, str) else None
