"""Reads a model call's usage. LangChain names some counts after their price tier."""

from collections.abc import Mapping
from typing import Any

_TIERS = ("flex", "priority")


def token_counts(
    usage: Mapping[str, Any] | None, about: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """By the field of `CallUsage`. `about` is the reply's `response_metadata`.

    A reply from a cache may have no counts, or only some.
    """
    if not usage:
        return {}
    inputs, outputs = (usage.get(f"{side}_token_details") or {} for side in ("input", "output"))
    tier = next((t for t in _TIERS if t in inputs or t == (about or {}).get("service_tier")), None)

    def detail(details: Mapping[str, Any], name: str) -> Any:
        return details.get(f"{tier}_{name}", details.get(name))

    # With these two, Anthropic's integration gives a `cache_creation` of 0.
    minutes, hour = (inputs.get(f"ephemeral_{time}_input_tokens") or 0 for time in ("5m", "1h"))
    counts = {
        "input_tokens": usage.get("input_tokens"),
        "output_tokens": usage.get("output_tokens"),
        "total_tokens": usage.get("total_tokens"),
        "reasoning_tokens": detail(outputs, "reasoning"),
        "cached_input_tokens": detail(inputs, "cache_read"),
        "cache_write_input_tokens": minutes + hour or detail(inputs, "cache_creation"),
        "cache_write_hour_input_tokens": hour or None,
    }
    valid = {key: n for key, n in counts.items() if isinstance(n, int) and 0 <= n < 1 << 53}
    return valid | {"service_tier": tier} if valid and tier else valid
