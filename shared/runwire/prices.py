"""What a model call cost, by the prices that `genai-prices` ships and by a file of overrides."""

import math
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import msgspec

from runwire.agui import events as ev
from runwire.agui.reports import CallUsage
from runwire.errors import SetupError

Dollars = Annotated[float, msgspec.Meta(ge=0)]
_MILLION = 1_000_000
# Some models cost more for a call with a long context. No provider's threshold is below this.
_SHORT_CONTEXT = 30_000
# LangChain's names that `genai-prices` would take for the model's maker.
_SELLERS = {"anthropic-bedrock": "aws", "anthropic-mantle": "aws"}


class Price(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """US dollars for a million tokens. Cached input costs as much as other input, unless set."""

    input: Dollars
    output: Dollars
    cached_input: Dollars | None = None
    cache_write_input: Dollars | None = None

    def of(self, usage: ev.Usage) -> float:
        read, written = usage.cached_input_tokens or 0, usage.cache_write_input_tokens or 0
        parts = (
            (max(0, (usage.input_tokens or 0) - read - written), self.input),
            (read, self.cached_input),
            (written, self.cache_write_input),
            (usage.output_tokens or 0, self.output),
        )
        return (
            sum(count * (self.input if rate is None else rate) for count, rate in parts) / _MILLION
        )


def read_overrides(path: str) -> dict[str, Price]:
    """Prices by `model` or by `provider:model`."""
    try:
        text = Path(path).expanduser().read_text("utf-8-sig") if path else "{}"
        return msgspec.json.decode(text, type=dict[str, Price])
    except (OSError, ValueError, msgspec.DecodeError) as error:
        example = '{"my-model": {"input": 3, "output": 15}}'
        raise SetupError(f"--prices {path}: {error}. Write JSON such as {example}.") from None


class Prices:
    def __init__(self, overrides: dict[str, Price]) -> None:
        self._overrides = overrides
        self._unknown: set[tuple[str | None, str]] = set()

    def load(self) -> None:
        """Load the built-in prices now. That takes a second, which the first `cost` would."""
        self.cost(ev.Usage(model="gpt-5", input_tokens=1), 0)

    def cost(self, usage: ev.Usage, at: int) -> float | None:
        """Dollars at a time in milliseconds. None for an unknown model, or with no token counts."""
        provider, model = usage.provider, usage.model
        if model is None or (usage.input_tokens is None and usage.output_tokens is None):
            return None
        if price := self._overrides.get(f"{provider}:{model}") or self._overrides.get(model):
            return price.of(usage)
        if (provider, model) in self._unknown:
            return None
        # Its tables take about 90 MB, which only a process that needs a price should pay.
        import genai_prices

        call = usage if isinstance(usage, CallUsage) else CallUsage()
        counts = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=usage.cached_input_tokens,
            cache_write_tokens=usage.cache_write_input_tokens,
            cache_write_1h_tokens=call.cache_write_hour_input_tokens,
        )
        try:
            moment = datetime.fromtimestamp(at / 1000, UTC)
            calculation = genai_prices.calc_price(
                counts,
                model,
                provider_id=_SELLERS.get(provider or "", provider),
                genai_request_timestamp=moment,
                price_context={"service_tier": call.service_tier} if call.service_tier else None,
            )
        except LookupError:
            self._unknown.add((provider, model))
            return None
        except ValueError:  # The counts contradict each other.
            return None
        return float(calculation.total_price)

    def of_calls(self, calls: Iterable[CallUsage], at: int) -> float | None:
        """None if a model has no price. `at` is for a call that has no time of its own."""
        costs = [self.cost(call, call.started_at or at) for call in calls]
        return None if None in costs else sum(filter(None, costs), 0.0)

    def estimate(self, totals: Iterable[ev.Usage], at: int) -> float | None:
        """As `of_calls`, for a run that a release before 0.3.0 has stored only totals of.

        Totals do not say how long each call was, so all tokens get the rate of a short context.
        """
        dollars = 0.0
        for usage in totals:
            calls = max(1, math.ceil((usage.input_tokens or 0) / _SHORT_CONTEXT))
            counts = msgspec.structs.asdict(usage).items()
            share = {name: count // calls for name, count in counts if isinstance(count, int)}
            if (cost := self.cost(msgspec.structs.replace(usage, **share), at)) is None:
                return None
            dollars += cost * calls
        return dollars
