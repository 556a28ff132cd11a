"""When a cron is due next."""

from datetime import UTC, datetime

import pytest

from runwire.core.schedule import BadSchedule, next_due


def after(schedule, moment, timezone="UTC"):
    due = next_due(schedule, timezone, datetime.fromisoformat(moment).timestamp())
    return datetime.fromtimestamp(due, UTC).isoformat(timespec="seconds").removesuffix("+00:00")


def test_five_fields_six_fields_and_a_macro():
    assert after("*/5 * * * *", "2026-01-01T00:00:00Z") == "2026-01-01T00:05:00"
    assert after("* * * * * */20", "2026-01-01T00:00:45Z") == "2026-01-01T00:01:00"
    assert after(" @Daily", "2026-01-01T00:00:00Z") == "2026-01-02T00:00:00"


def test_a_time_that_the_clocks_pass_twice_comes_once():
    first = after("30 2 * * *", "2026-10-24T12:00:00Z", "Europe/Paris")
    assert first == "2026-10-25T00:30:00"
    assert after("30 2 * * *", first + "Z", "Europe/Paris") == "2026-10-26T01:30:00"


@pytest.mark.parametrize(("schedule", "timezone"), [("* *", "UTC"), ("* * * * *", "../etc")])
def test_a_mistake_names_its_field(schedule, timezone):
    with pytest.raises(BadSchedule, match=r"`(schedule|timezone)` cannot be"):
        next_due(schedule, timezone, 0)
