"""What the error of a model call says about its provider, whichever SDK raised it."""

import math
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from email.utils import parsedate_to_datetime

from langchain_core import exceptions

from runwire_worker.graphs.guards import BusyProvider

# An integration raises these for content that it cannot convert, among other causes.
_CONVERSION_ERRORS = (
    exceptions.ContextOverflowError,
    ValueError,
    TypeError,
    LookupError,
    NotImplementedError,
)
_REJECTING_STATUSES = (400, 413, 415, 422)
# Providers answer a spent quota with 429 too. Waiting for minutes does not help with that.
_SPENT_QUOTA = re.compile(
    r"insufficient_?quota|billing_hard_limit|spend_limit|usage_limit|PerDay", re.IGNORECASE
)
# An error within a stream has no status, and nor has one of Amazon's SDK.
_RATE_LIMIT = re.compile(r"rate_limit_error|rate_limit_exceeded|ThrottlingException")
_OVERLOAD = re.compile(r"overloaded_error|server_is_overloaded|ServiceUnavailableException")
_DEEPEST_CAUSE = 20


def is_refusal(error: BaseException) -> bool:
    """Whether a provider has refused a request for what is in it."""
    return _status_of(error) in _REJECTING_STATUSES


def may_concern_content(error: BaseException) -> bool:
    is_conversion = isinstance(error, _CONVERSION_ERRORS) or _is(error, "ModelInvalidRequestError")
    return is_refusal(error) or (is_conversion and not _status_of(error))


def busy_provider(error: BaseException) -> BusyProvider | None:
    """None unless the same call is likely to work a little later."""
    status = _status_of(error)
    text = " ".join(f"{one!r} {getattr(one, 'body', '')}" for one in causes_of(error))
    if _SPENT_QUOTA.search(text):
        return None
    if status in (503, 529) or (status is None and _OVERLOAD.search(text)):
        return BusyProvider("overloaded", _retry_after(error))
    is_limited = _is(error, "ModelRateLimitError") or _RATE_LIMIT.search(text)
    if status == 429 or (status is None and is_limited):
        return BusyProvider("rate_limit", _retry_after(error))
    return None


def causes_of(error: BaseException) -> Iterator[BaseException]:
    """An error, and those that it wraps."""
    cause: BaseException | None = error
    for _ in range(_DEEPEST_CAUSE):
        if cause is not None:
            yield cause
            cause = cause.__cause__


def _is(error: BaseException, class_name: str) -> bool:
    """Test for a class that only newer releases of LangChain have."""
    return isinstance(error, getattr(exceptions, class_name, ()))


def _status_of(error: BaseException) -> int | None:
    """SDKs keep the HTTP status in different places, and LangChain may wrap their errors."""
    for holder in (error, error.__cause__, getattr(error, "response", None)):
        for name in ("status_code", "code"):
            if isinstance(status := getattr(holder, name, None), int) and 400 <= status < 600:
                return status
    return None


def _retry_after(error: BaseException) -> float | None:
    for cause in causes_of(error):
        headers = getattr(getattr(cause, "response", cause), "headers", None) or {}
        for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
            if (seconds := _seconds_in(str(headers.get(name)), unit)) is not None:
                return seconds
    return None


def _seconds_in(header: str, unit: float) -> float | None:
    """The header has a number, or an HTTP date."""
    with suppress(ValueError):
        return max(0, float(header) * unit) if math.isfinite(float(header)) else None
    with suppress(ValueError):
        return max(0, parsedate_to_datetime(header).timestamp() - time.time())
    return None
