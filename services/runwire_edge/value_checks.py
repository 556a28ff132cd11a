"""The limits on any JSON that a client stores."""

from typing import Annotated, Any

import msgspec

from runwire.agui.input import invalid
from runwire.core.expiry import Strategy, Ttl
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


class SentTtl(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    ttl: Annotated[float, msgspec.Meta(ge=0, le=1e9)]
    """In minutes."""
    strategy: Strategy | None = None


def ttl_from(sent: Any) -> Ttl | None:
    """A thread's time to live, from a request or a handler. A number stands for `delete`."""
    if sent is None or sent == {}:
        return None
    try:
        ttl = msgspec.convert(sent if isinstance(sent, dict | SentTtl) else {"ttl": sent}, SentTtl)
    except msgspec.ValidationError as error:
        raise invalid(f"`ttl` is wrong: {error}.") from None
    return Ttl(minutes=ttl.ttl, strategy=ttl.strategy or "delete")
