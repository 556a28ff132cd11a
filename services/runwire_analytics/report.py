"""The report's questions, as SQL."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from runwire.errors import SetupError, quote
from runwire_analytics.files import read_gaps
from runwire_analytics.query import tables_in
from runwire_analytics.rows import Row

_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_PERIOD = "run_ended_at >= $since AND run_ended_at < $until"


def _percentiles(column: str) -> str:
    return ", ".join(f"quantile_cont({column}, 0.{n}) AS p{n}_ms" for n in (50, 95, 99))


# By title: the column that its chart draws, and the query. The first columns label the bars.
_QUESTIONS = {
    "Runs by outcome": (
        "runs",
        f"""SELECT status AS outcome, error_code, count(*) AS runs,
            100 * count(*) / sum(count(*)) OVER () AS percent
        FROM runs WHERE {_PERIOD} GROUP BY 1, 2 ORDER BY runs DESC, 1, 2""",
    ),
    "Runs by day": (
        "runs",
        f"""SELECT CAST(day AS TEXT) AS day, count(*) AS runs,
            count(*) FILTER (status = 'error') AS errors,
            CAST(sum(total_tokens) AS BIGINT) AS total_tokens
        FROM runs WHERE {_PERIOD} GROUP BY 1 ORDER BY 1""",
    ),
    "Latency": (
        "p95_ms",
        f"""SELECT agent, measure, {_percentiles("ms")}
        FROM (UNPIVOT (SELECT agent, queue_ms AS "queue wait", first_token_ms AS "first token",
                duration_ms AS "whole run" FROM runs WHERE {_PERIOD})
            ON "queue wait", "first token", "whole run" INTO NAME measure VALUE ms)
        GROUP BY 1, 2 ORDER BY 1, p50_ms""",
    ),
    "Tokens by agent and model": (
        "total_tokens",
        f"""SELECT agent, model, count(*) AS calls,
            CAST(sum(input_tokens) AS BIGINT) AS input_tokens,
            CAST(sum(cached_input_tokens) AS BIGINT) AS of_them_cached,
            CAST(sum(output_tokens) AS BIGINT) AS output_tokens,
            CAST(sum(total_tokens) AS BIGINT) AS total_tokens
        FROM model_calls WHERE {_PERIOD} GROUP BY 1, 2 ORDER BY total_tokens DESC, 1, 2""",
    ),
    "Slowest tools": (
        "p95_ms",
        f"""SELECT tool_name, count(*) AS calls, {_percentiles("duration_ms")}
        FROM tool_calls WHERE {_PERIOD} AND duration_ms IS NOT NULL
        GROUP BY 1 ORDER BY p95_ms DESC, 1 LIMIT 10""",
    ),
    "Most failing tools": (
        "failures",
        f"""SELECT tool_name, count(*) FILTER (error) AS failures, count(*) AS calls,
            100 * failures / calls AS percent
        FROM tool_calls WHERE {_PERIOD}
        GROUP BY 1 HAVING failures > 0 ORDER BY failures DESC, 1 LIMIT 10""",
    ),
    "Approvals": (
        "approved_percent",
        f"""SELECT tool_name, count(*) AS answers,
            100 * count(*) FILTER (decision IN ('approve', 'edit')) / answers AS approved_percent,
            count(*) FILTER (decision = 'edit') AS edited,
            quantile_cont(wait_ms, 0.5) / 1000 AS p50_wait_s,
            quantile_cont(wait_ms, 0.95) / 1000 AS p95_wait_s
        FROM approvals WHERE {_PERIOD} AND tool_name IS NOT NULL
        GROUP BY 1 ORDER BY answers DESC, 1""",
    ),
}


@dataclass(frozen=True)
class Section:
    title: str
    charted: str
    columns: list[str]
    rows: list[Row]


@dataclass(frozen=True)
class Report:
    title: str
    warnings: list[str]
    sections: list[Section]


def build_report(folder: Path, since: str, until: str) -> Report:
    now = datetime.now(UTC)
    start, end = _moment("--since", since, now), _moment("--until", until, now)
    if start >= end:
        raise SetupError("--since must come before --until.")
    with tables_in(folder) as tables:
        sections = [
            Section(title, charted, *tables.query(sql, {"since": start, "until": end}))
            for title, (charted, sql) in _QUESTIONS.items()
        ]

    warnings = [
        f"Retention outran the sink: at {gap.noticed_at} it found {gap.messages} messages gone."
        for gap in read_gaps(folder)
        if datetime.fromisoformat(gap.noticed_at) >= start
    ]
    title = f"Runwire: runs that ended from {start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M} UTC"
    return Report(title, warnings, sections)


def _moment(flag: str, text: str, now: datetime) -> datetime:
    if text == "now":
        return now
    try:
        if ago := re.fullmatch(r"(\d+) ?([mhdw])", text.strip()):
            return now - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
        moment = datetime.fromisoformat(text.strip())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        hint = "Give an age such as 90m, 24h, 7d or 4w, or a date or time such as 2026-01-31."
        raise SetupError(f"{flag} cannot be {quote(text)}. {hint}") from None
