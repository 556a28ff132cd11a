"""The limits on any JSON that a client stores."""

from typing import Any

import msgspec

from runwire.agui.input import invalid
from runwire.errors import Refusal

_METADATA_BYTES = 64 << 10


def too_deep(field: str, limit: int) -> Refusal:
    return invalid(f"{field} nests deeper than {limit} levels (--max-depth). Flatten it.")


def check_values(field: str, value: Any, limit: int, depth: int = 0) -> None:
    """Refuse what a checkpoint cannot hold, or would take for an instruction."""
    if depth > limit:
        raise too_deep(f"`{field}`", limit)
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            check_values(field, item, limit, depth + 1)
    elif isinstance(value, int) and not -(1 << 63) <= value < 1 << 64:
        raise invalid(f"`{field}` holds an integer above 64 bits. Send it as a string.")


def check_metadata(metadata: dict[str, Any], depth: int) -> None:
    check_values("metadata", metadata, depth)
    if len(msgspec.json.encode(metadata)) > _METADATA_BYTES:
        raise Refusal(413, "too_large", f"`metadata` can take at most {_METADATA_BYTES} bytes.")
