"""What one attempt may spend, and how long its run may wait for a provider."""

import asyncio
import hashlib
import logging
import random
import threading
import time
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from functools import cache

from runwire.agui import reports
from runwire.core.records import ProviderWait
from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.errors import quote
from runwire.nats.connection import BrokerError, StoreFull, Unavailable
from runwire.prices import Prices
from runwire.settings import WorkerSettings
from runwire.storage.outbox.usage import DailyUsage, limit_reached, tokens_in
from runwire_worker.graphs.guards import BusyProvider
from runwire_worker.graphs.interface import RunRefused
from runwire_worker.graphs.parts import BudgetReached, Caller, ModelCall

log = logging.getLogger("runwire.worker")

BUDGET_REASON = "runwire:budget"

_READ_USAGE_EVERY = 0.5
# Once a run must end and its model calls are over, its graph has this long to end by itself.
_GRACE = 0.5
_LONGEST_BACKOFF = 16.0
_GO_ON = " Go on, with as much again?"


class LimitReached(RunRefused):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def next_wait(
    provider: BusyProvider, last: ProviderWait | None, retry_for: float, now: float, jitter: float
) -> ProviderWait | None:
    """None if the run may wait no longer. `jitter`, from 0 to 1, keeps runs from coming at once."""
    since, count = (last.since, last.count) if last else (now, 0)
    backoff, give_up_at = min(_LONGEST_BACKOFF, 2.0 ** min(count, 10)), since + retry_for
    least = backoff / 2 if provider.retry_after is None else provider.retry_after
    if now >= give_up_at or now + (provider.retry_after or 0) > give_up_at:
        return None
    until = min(give_up_at, now + least + jitter * backoff / 2)
    shown = reports.Waiting(reason=provider.reason, until=int(until * 1000) + 1)
    return ProviderWait(shown=shown, since=since, count=count + 1)


class RunLimits:
    """Implements `Limits`."""

    def __init__(
        self,
        run: Run,
        settings: WorkerSettings,
        prices: Prices,
        usage: DailyUsage,
        on_stop: Callable[[], None],
    ) -> None:
        self.pause: BudgetReached | None = None
        self.stop: LimitReached | None = None
        self.wait: ProviderWait | None = None
        self.has_budget = bool(
            settings.max_run_tokens or settings.max_run_cost or run.accepted.daily_tokens
        )
        self._run, self._settings, self._prices, self._usage = run, settings, prices, usage
        self._on_stop, self._loop = on_stop, asyncio.get_running_loop()
        self._last_wait = run.wait
        self._tokens, self._dollars, self._tokens_of_others = 0, 0.0, 0
        self._inherited = 0
        """Those of its tokens that earlier runs have spent."""
        self._counting = threading.Lock()
        self._under_way: set[Hashable] = set()
        self._has_spent = asyncio.Event()
        self._cancel_at: float | None = None

    @property
    def cancel_at(self) -> float | None:
        """When to cancel a graph that must end and has not. Model calls under way finish first."""
        return None if self._under_way else self._cancel_at

    def inherit(self, thread: Thread) -> None:
        """No person has started the run that a deadline has, so it gets no budget of its own."""
        number = self._run.number
        while self.has_budget and thread.runs[number].accepted.is_deadline:
            number -= 1
            calls = ended.model_calls if (ended := thread.runs[number].ended) else []
            self._inherited += sum(map(tokens_in, calls))
            self.count(calls)

    def count(self, calls: Iterable[reports.CallUsage]) -> None:
        """Count model calls. Those of earlier attempts count too."""
        settings = self._settings
        with self._counting:
            for call in calls if self.has_budget else ():
                self._tokens += tokens_in(call)
                if settings.max_run_cost:
                    self._dollars += self._prices.cost(call, call.started_at or _now_ms()) or 0
        if settings.max_run_tokens and self._tokens >= settings.max_run_tokens:
            self._pause_for(f"{self._tokens:,} tokens", f"{settings.max_run_tokens:,}")
        elif settings.max_run_cost and self._dollars >= settings.max_run_cost:
            self._pause_for(f"${self._dollars:.4g}", f"${settings.max_run_cost:g}")
        self._check_daily_tokens()

    async def check_start(self) -> None:
        """Raises `RunRefused` if other runs have spent the day's tokens while this one waited."""
        if self._run.accepted.daily_tokens:
            await self._read_usage()
        if self.stop:
            raise self.stop

    async def share_usage(self) -> None:
        """Tell other processes what the run spends, and learn what its user's other runs do."""
        recorded = 0
        while True:
            self._has_spent.clear()
            with suppress(Unavailable, BrokerError, StoreFull):  # The next round makes up for it.
                if (tokens := self._tokens - self._inherited) > recorded:
                    await self._usage.record_so_far(self._run, tokens, time.time())
                    recorded = tokens
                await self._read_usage()
            with suppress(TimeoutError):
                async with asyncio.timeout(_READ_USAGE_EVERY):
                    await self._has_spent.wait()

    def check_model(self, provider: str | None, model: str | None) -> None:
        sample = reports.CallUsage(provider=provider, model=model, input_tokens=1)
        if self._settings.max_run_cost and self._prices.cost(sample, _now_ms()) is None:
            name = quote(":".join(filter(None, (provider, model))))
            self._stop_for(
                "no_price",
                f"The model {name} has no price, so --max-run-cost cannot hold."
                " Give it one in the worker's --prices",
            )

    def model_started(self, key: Hashable) -> None:
        self._under_way.add(key)

    def model_ended(self, key: Hashable, call: ModelCall) -> None:
        if call.caller is Caller.AGENT and not call.error:
            self._last_wait = None
        if not self.has_budget:
            return
        if not (call.error or call.tokens):
            _warn_of_no_usage(call.provider, call.model)
        self.count([call.report()])
        self._under_way.discard(key)
        self._loop.call_soon_threadsafe(self._has_spent.set)
        if self.stop:
            self._cancel_soon()

    def wait_for(self, provider: BusyProvider) -> bool:
        retry_for, now = self._settings.retry_for, time.time()
        if wait := next_wait(provider, self._last_wait, retry_for, now, random.random()):
            self.wait = max(wait, self.wait or wait, key=lambda one: one.until)
        return wait is not None

    def cannot_pause(self) -> None:
        assert self.pause is not None
        self._stop_for(
            "budget_exceeded",
            f"{self.pause.value['message'].removesuffix(_GO_ON)} It cannot pause within one node or"
            " tool, or in a subgraph that has no checkpointer",
        )

    def lacks_approver(self, tool: str) -> None:
        self._stop_for(
            "needs_approver",
            f"No approver has approved this call of {quote(tool)}, so it did not run. A tool that"
            " --needs-approver lists must have a gate, and each call of it must pass that gate",
        )

    async def _read_usage(self) -> None:
        run = self._run
        self._tokens_of_others = await self._usage.tokens(run.user, time.time(), apart_from=run.key)
        self._check_daily_tokens()

    def _check_daily_tokens(self) -> None:
        limit = self._run.accepted.daily_tokens
        spent = self._tokens - self._inherited + self._tokens_of_others
        if limit and spent >= limit:
            self._stop_for("daily_tokens", limit_reached(spent, limit, time.time()).rstrip("."))

    def _pause_for(self, spent: str, limit: str) -> None:
        value = {
            "reason": BUDGET_REASON,
            "message": f"The run has used {spent}, and its budget is {limit}.{_GO_ON}",
            "tokens": self._tokens,
            "cost": self._dollars if self._settings.max_run_cost else None,
        }
        self.pause = BudgetReached(hashlib.sha256(self._run.key.encode()).hexdigest()[:32], value)

    def _stop_for(self, code: str, message: str) -> None:
        if self.stop is None:
            self.stop = LimitReached(code, message)
            self._cancel_soon()

    def _cancel_soon(self) -> None:
        self._cancel_at = time.time() + _GRACE
        self._loop.call_soon_threadsafe(self._on_stop)


def _now_ms() -> int:
    return int(time.time() * 1000)


@cache
def _warn_of_no_usage(provider: str | None, model: str | None) -> None:
    log.warning(
        "The model %s of %s reports no tokens, so no budget or daily limit counts its calls."
        " With an OpenAI-compatible server, set stream_usage=True.",
        quote(str(model)),
        quote(str(provider)),
    )
