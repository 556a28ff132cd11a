"""The filters that a project's auth handlers return."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class MetadataFilter:
    """Each key maps to a value, `{"$eq": value}` or `{"$contains": one or several}`."""

    conditions: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # An operator that we do not know must fail the request, and not widen it.
        self.matches({})

    def matches(self, metadata: dict[str, Any]) -> bool:
        results = [_holds(key, wanted, metadata) for key, wanted in self.conditions.items()]
        return all(results)


def _holds(key: str, wanted: Any, metadata: dict[str, Any]) -> bool:
    if key in ("$or", "$and"):
        results = [MetadataFilter(alternative).matches(metadata) for alternative in wanted]
        return any(results) if key == "$or" else all(results)
    value = metadata.get(key)
    match wanted:
        case {"$eq": equal} if len(wanted) == 1:
            return key in metadata and bool(value == equal)
        case {"$contains": items} if len(wanted) == 1:
            items = items if isinstance(items, list) else [items]
            return isinstance(value, list) and all(item in value for item in items)
        case dict() if any(name.startswith("$") for name in wanted):
            raise ValueError(f"An auth handler's filter for {key!r} has an unknown operator.")
    return key in metadata and bool(value == wanted)
