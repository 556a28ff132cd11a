"""The Prometheus rules: when each fires, and that their metrics are the ones that Runwire gives."""

import re
import subprocess

import pytest
import yaml

from tests.support.docs import page_text, samples
from tests.support.metrics import scrape
from tests.support.processes import ROOT, eventually, free_port
from tests.support.script import call, script
from tests.support.sdk import API, saying, sdk_for
from tests.support.stack import targets
from tests.support.webhooks import Receiver

FILE = ROOT / "deploy/alerts.yml"
RULES = {rule["alert"]: rule for rule in yaml.safe_load(FILE.read_text())["groups"][0]["rules"]}
SERIES = r'((?:runwire|gen_ai_client)_\w+)(?:{runwire_outcome="(\w+)"})?'
AGENT = '{gen_ai_agent_name="a"}'
QUEUED, RUNNING = f"runwire_runs_queued{AGENT}", f"runwire_runs_running{AGENT}"
WORKERS, FREE = f"runwire_workers{AGENT}", f"runwire_slots_free{AGENT}"
ENDED = 'runwire_run_duration_seconds_count{gen_ai_agent_name="a",runwire_outcome="%s"}'
TOKENS = f"gen_ai_client_inference_usage_input_tokens_total{AGENT}"
USED, SIZE = "runwire_store_used_bytes", "runwire_store_size_bytes"
GIVEN_UP, REFUSED = (
    'runwire_webhooks_total{runwire_outcome="given_up"}',
    "runwire_cron_failures_total",
)

# A value for each minute, in promtool's notation. Each case is judged at minute 1,500.
HEALTHY = {
    "runwire_nats_reachable": "1x1500",
    QUEUED: "3x1500",
    RUNNING: "0x1500",
    WORKERS: "2x1500",
    FREE: "5x1500",
    ENDED % "success": "0+100x1500",
    ENDED % "error": "0+1x1500",
    f"runwire_takeovers_total{AGENT}": "0x1478 60x21",
    USED: "500x1500",
    SIZE: "1000x1500",
    TOKENS: "0+1000000x1500",
    REFUSED: "1x1500",
    GIVEN_UP: "1x1500",
}
FAULTS = [
    (None, {}),
    (None, {QUEUED: "0x1500", WORKERS: "0x1500", FREE: "0x1500"}),
    ("RunwireNoEdge", {"runwire_nats_reachable": "1x1490"}),
    ("RunwireNatsAway", {"runwire_nats_reachable": "1x1496 0x3"}),
    ("RunwireNoWorker", {WORKERS: "0x1500", FREE: "0x1500"}),
    ("RunwireWorkersFull", {FREE: "0x1500"}),
    ("RunwireRunsFail", {ENDED % "error": "0+20x1500"}),
    ("RunwireWorkersLost", {f"runwire_takeovers_total{AGENT}": "0+1x1500"}),
    ("RunwireStoreFills", {USED: "850x1500"}),
    ("RunwireStoreFills", {USED: "0x1100 0+1x399"}),
    ("RunwireTokensSurge", {TOKENS: "0+1000x1440 1440000+1000000x59"}),
    ("RunwireCronRefused", {REFUSED: "_x1490 1x10"}),
    ("RunwireCronRefused", {REFUSED: "1x1490 2x9"}),
    ("RunwireWebhookGivenUp", {GIVEN_UP: "_x1490 1x10"}),
    ("RunwireWebhookGivenUp", {GIVEN_UP: "1x1490 2x9"}),
]


def case(alert, changed):
    firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else []
    query = 'count by (alertname) (ALERTS{alertstate="firing"})'
    return {
        "name": f"{alert}: {changed}",
        "input_series": [{"series": k, "values": v} for k, v in (HEALTHY | changed).items()],
        "interval": "1m",
        "promql_expr_test": [{"expr": query, "eval_time": "1500m", "exp_samples": firing}],
    }


@pytest.mark.timeout(900)
def test_each_fault_fires_its_alert_and_no_other(program, tmp_path):
    assert {alert for alert, _ in FAULTS if alert} == RULES.keys()
    assert re.findall(r"^\| `(\w+)`", page_text("alerts.md"), re.M) == list(RULES)
    cases = {"rule_files": [str(FILE)], "tests": [case(*fault) for fault in FAULTS]}
    (tmp_path / "cases.yml").write_text(yaml.dump(cases))
    subprocess.run([program("promtool"), "test", "rules", tmp_path / "cases.yml"], check=True)


def test_the_manuals_configuration_loads_them(program, tmp_path):
    (tmp_path / "alerts.yml").symlink_to(FILE)
    (tmp_path / "config.yml").write_text(samples("alerts.md", "yaml")[0])
    said = subprocess.check_output(
        [program("promtool"), "check", "config", tmp_path / "config.yml"]
    )
    assert f"{len(RULES)} rules found" in said.decode()


async def test_a_deployment_gives_every_series_that_the_rules_use(quick):
    port = free_port()
    async with Receiver(410) as receiver:
        await quick.start(edge=(*API, "--webhook-url", receiver.url))
        await (busy := quick.thread()).submit(script(call("wait", gate="g")))
        await busy.at_gate("g")
        quick.workers[0].kill()
        await quick.add_worker(*targets("deep"), "--metrics-port", port)
        await quick.thread().run(script(call("explode")))
        async with sdk_for(quick) as sdk:
            how = {"schedule": "* * * * * *", "multitask_strategy": "reject"}
            await sdk.crons.create_for_thread(busy.id, "deep", input=saying("hi"), **how)

        async def missing():
            urls = quick.edges[0].url, f"http://127.0.0.1:{port}"
            given = [sample for url in urls for sample in await scrape(quick, url)]
            return [
                (name, outcome)
                for rule in RULES.values()
                for name, outcome in re.findall(SERIES, rule["expr"])
                if not any(
                    sample.name == name
                    and (not outcome or sample.labels.get("runwire_outcome") == outcome)
                    and ("by (" not in rule["expr"] or "gen_ai_agent_name" in sample.labels)
                    for sample in given
                )
            ]

        async def has_all():
            return not await missing()

        assert len(re.findall(SERIES, FILE.read_text())) > len(RULES)
        await eventually(has_all, 30)
