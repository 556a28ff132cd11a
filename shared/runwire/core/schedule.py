"""When a cron is due next."""

from datetime import datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from runwire.errors import quote

_MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


class BadSchedule(Exception):
    """The text is for the client."""


def next_due(schedule: str, timezone: str, after: float) -> float | None:
    """The first time of a schedule after a moment. It has five fields, or six with seconds last.

    As in Debian's cron, a fixed time of day comes once on a day when the clocks change.
    """
    try:
        zone = ZoneInfo(timezone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise BadSchedule(
            f"`timezone` cannot be {quote(timezone)}. Use a name such as Europe/Paris."
        ) from None
    fields = _MACROS.get(schedule.strip().lower(), schedule).split()
    try:
        if len(fields) not in (5, 6):
            raise CronSimError("It needs five fields, or six with seconds last")
        seconds = sorted(CronSim(" ".join([*fields[5:], *fields[:5]]), datetime.now(zone)).seconds)
        # The parser mends clock changes only for five fields, so the seconds are added here.
        for minute in CronSim(" ".join(fields[:5]), datetime.fromtimestamp(after - 60, zone)):
            for second in seconds:
                if (due := minute.timestamp() + second) > after:
                    return due
    except CronSimError as error:
        raise BadSchedule(f"`schedule` cannot be {quote(schedule)}: {error}.") from None
    return None
