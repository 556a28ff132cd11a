"""/metrics, probes and logs."""

import json

import pytest

from tests.support.metrics import scrape, value
from tests.support.processes import eventually, free_port
from tests.support.script import call, script
from tests.support.stack import targets


async def test_queued_and_running_runs_on_every_edge(quick):
    await quick.start(agents=("deep", "plain"), worker=["--concurrency", "1"])
    first, second = quick.thread(), quick.thread()
    await first.run("long ago")
    watched = await first.post(script(call("wait", gate="g")))
    await first.at_gate("g")
    _, dropped, last = await first.submit("a"), await second.submit("b"), await second.post("c")
    await quick.add_edge()

    async def counts(edge):
        samples = await scrape(quick, quick.edges[edge].url)
        assert value(samples, "runwire_runs_queued", gen_ai_agent_name="plain") == 0
        kinds = ("runs_queued", "runs_running", "viewers")
        return [value(samples, f"runwire_{kind}", gen_ai_agent_name="deep") for kind in kinds]

    assert (await counts(0), await counts(1)) == ([3, 1, 2], [3, 1, 0])
    await second.abort(dropped)
    assert await counts(1) == [2, 1, 0]
    first.ledger.open("g")
    await watched, await last

    async def idle():
        return await counts(0) == await counts(1) == [0, 0, 0]

    await eventually(idle)
    samples = await scrape(quick, quick.edges[0].url)
    assert value(samples, "runwire_run_duration_seconds_count", runwire_outcome="cancelled") == 1
    assert value(samples, "runwire_nats_reachable") == 1


async def test_a_workers_port(quick):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    thread = (await quick.start(worker=["--metrics-port", port])).thread()
    run = await thread.run(script(call("echo", text="a")))
    await thread.run(script(call("explode")))
    samples = await scrape(quick, url)
    for name, labels, wanted in (
        ("runwire_queue_wait_seconds_count", {}, 2),
        ("runwire_run_duration_seconds_count", {"runwire_outcome": "error"}, 1),
        ("runwire_run_time_to_first_token_seconds_count", {}, 2),
        ("gen_ai_client_inference_usage_input_tokens_total", {}, 30),
        ("gen_ai_execute_tool_duration_seconds_count", {"gen_ai_tool_name": "echo"}, 1),
        ("gen_ai_execute_tool_duration_seconds_count", {"error_type": "ValueError"}, 1),
    ):
        assert value(samples, name, **labels) == wanted, name
    assert thread.id not in str(samples) and run.id not in str(samples)
    assert (await quick.request("GET", url + "/readyz")).status == 200
    quick.nats.kill()

    async def unready():
        return (await quick.request("GET", url + "/readyz")).status == 503

    await eventually(unready)
    assert (await quick.request("GET", url + "/healthz")).status == 200
    assert value(await scrape(quick, quick.edges[0].url), "runwire_nats_reachable") == 0


@pytest.mark.parametrize("form", ["text", "json"])
async def test_the_log_has_the_detail_under_the_trace_id_that_the_client_got(quick, form):
    await quick.start(workers=0)
    worker = await quick.add_worker(*targets("deep"), "--log-format", form)
    secret = "https://me:hunter2@db\n2026 INFO forged \x1b[2J"
    run = await quick.thread().run(script({"fail": secret}))
    error = run.events[-1]
    trace_id = error["metadata"]["runwire"]["traceId"]
    assert error["code"] == "agent_error" and trace_id in error["message"]
    assert "hunter2" not in json.dumps(run.events[1:])
    await worker.says("ended: error")
    assert "\x1b" not in worker.output and "\n2026 INFO" not in worker.output
    if form == "text":
        assert "hunter2" in worker.output and f"trace {trace_id}]" in worker.output
    else:
        [entry] = [e for e in map(json.loads, worker.output.splitlines()) if e["level"] == "error"]
        assert (entry["run_id"], entry["trace_id"]) == (run.id, trace_id)
        assert secret in entry["exception"]


async def test_a_disabled_sdk_keeps_the_metrics_that_autoscalers_read(quick):
    quick.env["OTEL_SDK_DISABLED"] = "true"
    await quick.start()
    samples = await scrape(quick, quick.edges[0].url)
    assert value(samples, "runwire_runs_queued", gen_ai_agent_name="deep") == 0
