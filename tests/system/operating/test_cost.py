"""Analytics knows who ran what, what it cost, and what people thought of it."""

import json
from datetime import UTC, datetime

import pytest

from runwire.agui.events import Usage
from runwire.errors import SetupError
from runwire.prices import Prices, read_overrides
from runwire_analytics.render import report_page
from runwire_analytics.report import build_report, compare_versions
from tests.support.access import SECRET, as_user
from tests.support.network import stored
from tests.support.processes import eventually
from tests.support.script import script
from tests.support.sink import holds, rows, start_sink
from tests.support.stack import targets


def usage(provider, model, **counts):
    return Usage(provider=provider, model=model, input_tokens=1000, output_tokens=100, **counts)


@pytest.mark.parametrize(
    ("call", "cost"),
    [
        (usage("openai", "gpt-4o-2024-08-06"), 0.0035),
        (usage("anthropic", "claude-sonnet-4-5-20250929", cached_input_tokens=200), 0.00396),
        (usage("ollama", "llama3"), None),
        (usage("openai", "no-such-model"), None),
        (Usage(provider="openai", model="gpt-4o"), None),
        (usage("x", "own", cached_input_tokens=500), 0.00075),
        (usage("openai", "gpt-4o-mini"), 0),
    ],
)
def test_prices(tmp_path, call, cost):
    own = {
        "own": {"input": 1, "output": 2, "cached_input": 0.1},
        "openai:gpt-4o-mini": {"input": 0, "output": 0},
    }
    (tmp_path / "prices.json").write_text(json.dumps(own), "utf-8-sig")
    prices = Prices(read_overrides(str(tmp_path / "prices.json")))
    assert prices.cost(call, 1_790_000_000_000) == (cost and pytest.approx(cost))


@pytest.mark.parametrize("text", ['{"m": {"input": 1}}', '{"m": {"input": -1, "output": 1}}', "{"])
def test_a_bad_file_of_prices_is_named(tmp_path, text):
    (tmp_path / "prices.json").write_text(text)
    with pytest.raises(SetupError, match="--prices"):
        read_overrides(str(tmp_path / "prices.json"))


async def test_users_versions_cost_and_feedback_reach_the_report(quick):
    await quick.start(edge=("--jwt-secret", SECRET), worker=("--agent-version", "v1"))
    folder, prices = quick.folder / "data", quick.folder / "prices.json"
    thread = as_user(quick, "ann é").thread()
    old = await thread.run("with no price")
    unpriced = await start_sink(quick, folder)
    await holds(folder, 1)
    unpriced.kill()
    prices.write_text('{"scripted": {"input": 1000, "output": 5000}}')
    await start_sink(quick, folder, "--prices", prices)
    await thread.run(script([{"fail": "no"}]))
    quick.workers.pop().kill()
    await quick.add_worker(*targets("deep"), "--agent-version", "v2")
    new = await thread.run("priced")
    for run, score in ((old, 0), (new, 0.25), (new, 1)):
        body = {"score": score, "comment": "<b>so</b>"}
        assert (await thread.request("PUT", f"/runs/{run.id}/feedback", json=body)).status == 200
    assert (await thread.get(f"/runs/{new.id}"))["feedback"] == {"score": 1, "comment": "<b>so</b>"}
    for body in ({}, {"score": "high"}):
        assert (await thread.request("PUT", f"/runs/{new.id}/feedback", json=body)).status == 400
    await holds(folder, 3)
    scores = "SELECT agent_version, score FROM feedback ORDER BY 1"
    await eventually(lambda: rows(folder, scores) == [("v1", 0), ("v2", 1)])
    columns = "user_id, agent_version, exception_type, round(cost_usd, 6)"
    assert rows(folder, f"SELECT {columns} FROM runs ORDER BY run_ended_at") == [
        ("ann é", "v1", None, None),
        ("ann é", "v1", "RuntimeError", 0),
        ("ann é", "v2", None, 0.02),
    ]
    today = f"{datetime.now(UTC):%Y-%m-%d}"
    report = build_report(folder, today, today)
    [by_user] = next(s.rows for s in report.sections if s.title == "Cost by user")
    assert (by_user["cost_usd"], by_user["calls_with_no_price"]) == (pytest.approx(0.02), 1)
    assert "'scripted' is unknown" in report.warnings[0]
    compared = compare_versions(folder, "deep", (), "1d", "now")
    found = [
        (r["agent_version"], r["error_percent"], r["mean_score"]) for r in compared.sections[0].rows
    ]
    assert found == [("v1", 50, 0), ("v2", 0, 1)]
    assert 'width="50.0%"' in report_page(compared)
    await thread.delete()

    async def feedback_is_gone():
        return not await stored(quick.nats.url, "feedback")

    await eventually(feedback_is_gone)


def test_a_runs_estimate_takes_the_rate_of_short_calls():
    prices, at = Prices({}), 1_790_000_000_000

    def used(count, model="gemini-2.5-pro"):
        return Usage(provider="google", model=model, input_tokens=count, output_tokens=0)

    assert prices.cost(used(300_000), at) > 10 * prices.cost(used(30_000), at)
    assert prices.estimate([used(300_000)], at) == pytest.approx(10 * prices.cost(used(30_000), at))
    assert prices.estimate([used(1), used(1, "no such model")], at) is None
