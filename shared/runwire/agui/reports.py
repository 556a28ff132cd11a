"""The values of the CUSTOM events that report on a run. Timelines and analytics read them."""

from collections.abc import Iterable
from typing import Any, Literal

import msgspec

from runwire.agui import events as ev
from runwire.agui.messages import AguiStruct

COUNTS = ev.Usage.__struct_fields__[2:]
"""The fields of `Usage` that hold tokens."""


class CallUsage(ev.Usage, frozen=True, kw_only=True):
    """All that the price of one model call depends on."""

    cache_write_hour_input_tokens: int | None = None
    """Those of `cache_write_input_tokens` that are cached for an hour."""
    service_tier: str | None = None
    started_at: int | None = None


class ModelCall(CallUsage, frozen=True, kw_only=True):
    """One model call. It has no times if its worker died before reporting them."""

    message_id: str | None = None
    duration_ms: float | None = None
    first_chunk_ms: float | None = None
    error: str | None = None
    """The type of the exception, or `cancelled`."""


class Waiting(AguiStruct, frozen=True, kw_only=True):
    """Why a run has left its worker, and when it goes on."""

    reason: Literal["rate_limit", "overloaded"]
    until: int


class Call(AguiStruct, frozen=True, kw_only=True):
    tool_call_id: str
    name: str


class Answered(AguiStruct, frozen=True, kw_only=True):
    interrupt_id: str
    decision: str
    waited_ms: int
    tool_call_id: str | None = None
    name: str | None = None


class Continues(AguiStruct, frozen=True, kw_only=True):
    """What a run continues from earlier runs: open calls, and the interrupts that it answers."""

    calls: list[Call]
    answers: list[Answered]


def report(name: str, value: Any, subagent_id: str | None = None) -> ev.Custom:
    return ev.Custom(name=name, value=msgspec.to_builtins(value), subagent_run_id=subagent_id)


def model_calls(events: Iterable[ev.Event]) -> list[ModelCall]:
    return [
        msgspec.convert(event.value, ModelCall)
        for event in events
        if isinstance(event, ev.Custom) and event.name == ev.MODEL_CALL
    ]


def usage_by_call(calls: Iterable[ModelCall]) -> list[CallUsage]:
    """Calls that reported no tokens are left out."""
    counted = (call for call in calls if any(getattr(call, field) for field in COUNTS))
    return [
        CallUsage(**{name: getattr(call, name) for name in CallUsage.__struct_fields__})
        for call in counted
    ]


def total_usage(calls: Iterable[ev.Usage]) -> list[ev.Usage] | None:
    """Add up tokens by provider and model. Calls that reported no tokens are left out."""
    totals: dict[tuple[str | None, str | None], dict[str, int]] = {}
    for call in calls:
        for field in COUNTS:
            if (count := getattr(call, field)) is not None:
                total = totals.setdefault((call.provider, call.model), {})
                total[field] = total.get(field, 0) + count
    return [ev.Usage(provider=p, model=m, **counts) for (p, m), counts in totals.items()] or None
