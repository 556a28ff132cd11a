"""Which errors are worth waiting out, and for how long."""

import time
from email.utils import formatdate

import pytest

from runwire_worker.execution.attempt.limits import next_wait
from runwire_worker.graphs.guards import BusyProvider
from runwire_worker.graphs.langgraph.provider_errors import busy_provider
from tests.agents.model import ProviderError


@pytest.mark.parametrize(
    ("error", "verdict"),
    [
        (ProviderError(429, "7"), ("rate_limit", 7)),
        (ProviderError(503, "soon"), ("overloaded", None)),
        (ProviderError(529, "nan"), ("overloaded", None)),
        (ProviderError(200, "-1", "{'type': 'overloaded_error'}"), ("overloaded", 0)),
        (ProviderError(429, "7", "GenerateRequestsPerDayPerProject"), None),
        (ProviderError(400, "7", "rate_limit_error is no model"), None),
        (ValueError("429"), None),
    ],
)
def test_busy_provider(error, verdict):
    assert busy_provider(error) == (verdict and BusyProvider(*verdict))


def test_a_wrapped_error_and_a_date():
    error = RuntimeError()
    error.__cause__ = ProviderError(429, formatdate(time.time() + 100, usegmt=True))
    assert 90 < busy_provider(error).retry_after <= 100


@pytest.mark.parametrize("jitter", [0, 1])
@pytest.mark.parametrize("asked", [None, 3])
def test_waits_grow_respect_the_provider_and_end_at_the_limit(asked, jitter):
    now, wait, pauses = 0, None, []
    while wait := next_wait(BusyProvider("rate_limit", asked), wait, 60, now, jitter):
        pauses.append(wait.until - now)
        now = wait.until
    assert 57 <= now < 60.01 and min(pauses[:-1]) >= (asked or 0.5)
    assert pauses[3] > 4 * pauses[0] or asked
