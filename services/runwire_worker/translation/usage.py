"""The tokens that a run used, by provider and model."""

from collections import Counter, defaultdict

from langchain_core.messages.ai import UsageMetadata

from runwire.protocol.events import Usage


class Tally:
    def __init__(self) -> None:
        self._counts: dict[tuple[str | None, str | None], Counter[str]] = defaultdict(Counter)

    def add(self, provider: str | None, model: str | None, usage: UsageMetadata) -> None:
        inputs = usage.get("input_token_details", {})
        counts = {
            "input_tokens": usage["input_tokens"],
            "output_tokens": usage["output_tokens"],
            "total_tokens": usage["total_tokens"],
            "reasoning_tokens": usage.get("output_token_details", {}).get("reasoning"),
            "cached_input_tokens": inputs.get("cache_read"),
            "cache_write_input_tokens": inputs.get("cache_creation"),
        }
        self._counts[provider, model].update({k: n for k, n in counts.items() if n is not None})

    def total(self) -> list[Usage] | None:
        usage = [Usage(provider=p, model=m, **counts) for (p, m), counts in self._counts.items()]
        return usage or None
