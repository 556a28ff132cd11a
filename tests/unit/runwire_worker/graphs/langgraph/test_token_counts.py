"""A call is priced as its provider bills it, from the usage that its integration really gives."""

import time

import pytest
from anthropic.types import Usage
from langchain_anthropic.chat_models import _create_usage_metadata as from_anthropic
from langchain_openai.chat_models.base import _create_usage_metadata as from_openai

from runwire.agui.reports import CallUsage
from runwire.prices import Prices
from runwire_worker.graphs.langgraph.token_counts import token_counts

NOW = int(time.time() * 1000)


def cost(provider, model, usage):
    return Prices({}).cost(CallUsage(provider=provider, model=model, **token_counts(usage)), NOW)


@pytest.mark.parametrize(("tier", "factor"), [(None, 1), ("flex", 0.5), ("priority", 2)])
def test_a_tier_keeps_its_cached_tokens(tier, factor):
    sent = {"prompt_tokens": 200_000, "completion_tokens": 1500}
    usage = from_openai(sent | {"prompt_tokens_details": {"cached_tokens": 180_000}}, tier)
    assert cost("openai", "gpt-5", usage) == pytest.approx(0.0625 * factor)


@pytest.mark.parametrize(("kept", "dollars"), [("5m", 0.375), ("1h", 0.6)])
def test_a_write_to_the_cache_costs_by_how_long_it_is_kept(kept, dollars):
    written = {f"ephemeral_{time}_input_tokens": 100_000 * (time == kept) for time in ("5m", "1h")}
    usage = Usage(
        input_tokens=0, output_tokens=0, cache_creation_input_tokens=100_000, cache_creation=written
    )
    assert cost("anthropic", "claude-sonnet-4-5", from_anthropic(usage)) == pytest.approx(dollars)


def test_anthropic_on_bedrock_has_a_price():
    model = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
    assert cost("anthropic-bedrock", model, {"input_tokens": 100_000}) == pytest.approx(0.33)


def test_each_call_is_priced_by_its_own_length():
    def calls(*sizes):
        usage = (CallUsage(model="claude-sonnet-4-5", input_tokens=size) for size in sizes)
        return Prices({}).of_calls(usage, NOW)

    assert (calls(250_000), calls(125_000, 125_000)) == pytest.approx((1.5, 0.75))
