"""The report's questions, as SQL."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from runwire.errors import SetupError, quote
from runwire_analytics.files import read_gaps
from runwire_analytics.query import Tables, tables_in
from runwire_analytics.rows import Row

_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_PERIOD = "run_ended_at >= $since AND run_ended_at < $until"

_UNPRICED = "cost_usd IS NULL AND (total_tokens IS NOT NULL OR error IS NULL)"
_NOTES = {
    "Runs by outcome": "An interrupted run did not fail: it waits for a person to answer.",
    "Versions": "Oldest first. The cost of a run is averaged over the runs that have a price.",
}


def _percentiles(column: str) -> str:
    return ", ".join(f"quantile_cont({column}, 0.{n}) AS p{n}_ms" for n in (50, 95, 99))


def _cost_by(*columns: str) -> tuple[str, str]:
    labels = ", ".join(columns)
    return (
        "cost_usd",
        f"""SELECT {labels}, sum(cost_usd) AS cost_usd, count(*) AS calls,
            count(*) FILTER ({_UNPRICED}) AS calls_with_no_price
        FROM model_calls WHERE {_PERIOD} GROUP BY ALL ORDER BY cost_usd DESC, {labels} LIMIT 50""",
    )


def _versions(condition: str) -> str:
    return f"""SELECT agent, agent_version, count(*) AS runs,
        100 * count(*) FILTER (status = 'error') / count(*) AS error_percent,
        quantile_cont(duration_ms, 0.5) AS p50_ms, quantile_cont(duration_ms, 0.95) AS p95_ms,
        quantile_cont(first_token_ms, 0.5) AS p50_first_token_ms, avg(cost_usd) AS per_run_usd,
        count(*) - count(cost_usd) AS runs_with_no_price,
        count(score) AS scores, avg(score) AS mean_score
    FROM runs LEFT JOIN (SELECT agent, thread_id, run_id, run_ended_at, score FROM feedback)
        USING (agent, thread_id, run_id, run_ended_at)
    WHERE {_PERIOD} AND {condition} GROUP BY 1, 2 ORDER BY 1, min(run_ended_at)"""


# By title: the column that its chart draws, and the query. The first columns label the bars.
_QUESTIONS = {
    "Runs by outcome": (
        "runs",
        f"""SELECT status AS outcome, error_code, exception_type, count(*) AS runs,
            100 * count(*) / sum(count(*)) OVER () AS percent
        FROM runs WHERE {_PERIOD} GROUP BY 1, 2, 3 ORDER BY runs DESC, 1, 2, 3""",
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
    "Cost by user": _cost_by("user_id"),
    "Cost by agent": _cost_by("agent"),
    "Cost by model": _cost_by("provider", "model"),
    "Versions": (
        "error_percent",
        f"SELECT * EXCLUDE (scores, mean_score) FROM ({_versions('agent_version IS NOT NULL')})",
    ),
    "Feedback": (
        "mean_score",
        f"""SELECT agent, agent_version, count(score) AS scores, avg(score) AS mean_score,
            count(comment) AS comments
        FROM runs JOIN (SELECT agent, thread_id, run_id, run_ended_at, score, comment FROM feedback)
            USING (agent, thread_id, run_id, run_ended_at)
        WHERE {_PERIOD} GROUP BY 1, 2 ORDER BY 1, min(run_ended_at)""",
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

    @property
    def note(self) -> str:
        return _NOTES.get(self.title, "") if self.rows else ""


@dataclass(frozen=True)
class Report:
    title: str
    warnings: list[str]
    sections: list[Section]


def build_report(folder: Path, since: str, until: str) -> Report:
    period = _period(since, until)
    with tables_in(folder) as tables:
        sections = [
            Section(title, charted, *tables.query(sql, period))
            for title, (charted, sql) in _QUESTIONS.items()
        ]
        return Report(_title("runs", period), _warnings(folder, tables, period), sections)


def compare_versions(
    folder: Path, agent: str, versions: Sequence[str], since: str, until: str
) -> Report:
    """With no `versions`, the agent's two newest are compared."""
    period = _period(since, until)
    with tables_in(folder) as tables:
        sql = _versions("agent = $agent AND agent_version IS NOT NULL")
        columns, rows = tables.query(sql, {**period, "agent": agent})
        known = {row["agent_version"]: row for row in rows}
        wanted = list(versions) or list(known)[-2:]
        if len(wanted) < 2 or not known.keys() >= set(wanted):
            listed = ", ".join(map(quote, known)) or "none"
            raise SetupError(f"Name two versions of {quote(agent)}. This period has: {listed}.")
        section = Section(
            "Comparison", "error_percent", columns, [known[version] for version in wanted]
        )
        return Report(
            _title(f"runs of {agent}", period), _warnings(folder, tables, period), [section]
        )


def _title(what: str, period: dict[str, datetime]) -> str:
    start, end = (f"{moment:%Y-%m-%d %H:%M}" for moment in period.values())
    return f"Runwire: {what} that ended from {start} to {end} UTC"


def _warnings(folder: Path, tables: Tables, period: dict[str, datetime]) -> list[str]:
    sql = f"SELECT DISTINCT model FROM model_calls WHERE {_PERIOD} AND {_UNPRICED} ORDER BY 1"
    unpriced = [quote(row["model"] or "unnamed") for row in tables.query(sql, period)[1]]
    warnings = [
        f"Retention outran the sink: at {gap.noticed_at} it found {gap.messages} messages gone."
        for gap in read_gaps(folder)
        if datetime.fromisoformat(gap.noticed_at) >= period["since"]
    ]
    if unpriced:
        warnings.append(
            f"The cost of some calls to {', '.join(unpriced)} is unknown, and is left out of the"
            " sums. The sink takes prices from --prices."
        )
    return warnings


def _period(since: str, until: str) -> dict[str, datetime]:
    now = datetime.now(UTC)
    start, end = _moment("--since", since, now), _moment("--until", until, now)
    with suppress(ValueError, OverflowError):
        date.fromisoformat(until.strip())
        end += timedelta(days=1)  # A date with no time includes that day.
    if start >= end:
        raise SetupError("--since must come before --until.")
    return {"since": start, "until": end}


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
