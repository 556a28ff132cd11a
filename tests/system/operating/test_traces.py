"""What an OTLP receiver gets from real processes."""

import json
import signal

import pytest

from tests.support.collector import Collector, tree
from tests.support.processes import eventually, free_port
from tests.support.script import approve, call, gate, script, task, tokens

CALLER = "ab" * 16
TOP = [
    "POST /agents/{agent}/runs",
    "  send runwire.threads.deep.{thread}",
    "    process runwire.threads.deep.{thread}",
    "      invoke_agent deep",
]


@pytest.fixture
async def collector(quick):
    async with Collector() as collector:
        quick.env |= collector.env()
        yield collector


async def trace_of(collector, thread, run):
    return await collector.trace((await thread.get(f"/runs/{run.id}"))["traceId"])


def below_agent(spans):
    lines = tree(spans)
    assert lines[:4] == TOP
    return [line[8:] for line in lines[4:]]


def named(spans, name):
    return [span for span in spans if span.name.startswith(name)]


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
async def test_one_trace_from_the_caller_to_a_span_in_a_tool(quick, collector, protocol):
    quick.env |= collector.env(protocol)
    thread = (await quick.start()).thread()
    nested = task(task(call("traced")), agent="lead")
    work = script(["PRIVATE", tokens(50), nested, task(call("traced_sync"))])
    headers = {"traceparent": f"00-{CALLER}-{'cd' * 8}-01"}
    answer = await quick.request("POST", thread.runs_url(), json=thread.body(work), headers=headers)
    assert answer.headers["Runwire-Trace-Id"] == CALLER
    spans = await collector.trace(CALLER)
    chats = ["chat scripted"] * 2
    assert below_agent(spans) == [
        *chats,
        "execute_tool task",
        "  invoke_agent helper",
        *(f"    {chat}" for chat in chats),
        "    execute_tool traced_sync",
        "      own sync span",
        "execute_tool task",
        "  invoke_agent lead",
        *(f"    {chat}" for chat in chats),
        "    execute_tool task",
        "      invoke_agent helper",
        *(f"        {chat}" for chat in chats),
        "        execute_tool traced",
        "          own span",
    ]
    [server], [process], [agent] = (named(spans, n) for n in ("POST", "process", "invoke_agent d"))
    assert (server.service, server.parent) == ("runwire-edge", "cd" * 8)
    assert process.service == "runwire-worker" and process.attributes["runwire.queue.wait"] >= 0
    assert agent.attributes["runwire.outcome"] == "success"
    assert agent.attributes["gen_ai.usage.input_tokens"] == 80
    for chat in named(spans, "chat"):
        assert chat.attributes["gen_ai.usage.output_tokens"] == 2
        assert chat.attributes["gen_ai.response.time_to_first_chunk"] >= 0
    await eventually(
        lambda: {"runwire.run.duration", "runwire.runs.queued"} <= {*collector.metrics}
    )
    assert b"PRIVATE" not in collector.raw and b"SECRET PROMPT" not in collector.raw


async def test_a_resume_and_a_viewer_link_to_the_run(quick, collector):
    thread = (await quick.start()).thread()
    tab = thread.tab()
    asked = await tab.run(script(task(call("send", to="a"))))
    first = await trace_of(collector, thread, asked)
    assert not any(span.failed for span in first)
    assert [s.attributes["runwire.outcome"] for s in named(first, "invoke")] == ["interrupted"] * 2
    await (await thread.watch(f"/runs/{asked.id}/events"))
    [viewer] = await eventually(lambda: [s for s in collector.spans if s.name.endswith("events")])
    assert viewer.links == [first[0].trace]
    second = await trace_of(collector, thread, await tab.run(resume=[approve(asked.interrupts[0])]))
    assert named(second, "invoke_agent deep")[0].links == [first[0].trace] != [second[0].trace]
    assert "    execute_tool send" in below_agent(second)


async def test_an_abort_ends_every_span(quick, collector):
    thread = (await quick.start()).thread()
    run = await thread.post(script([task(["half", gate("a")]), call("wait", gate="b")]))
    await thread.at_gate("a"), await thread.at_gate("b")
    await thread.abort(run.id)
    spans = await trace_of(collector, thread, await run)
    assert below_agent(spans) == [
        *("chat scripted", "execute_tool task", "  invoke_agent helper", "    chat scripted"),
        "execute_tool wait",
    ]
    outcomes = [span.attributes.get("runwire.outcome") for span in spans]
    assert outcomes.count("cancelled") == 5 and not any(span.failed for span in spans)


@pytest.mark.both_languages(slow=True)
async def test_a_takeover_continues_the_trace(quick, collector):
    thread = (await quick.start(workers=2, worker=["--lease", "0.5"])).thread()
    run = await thread.post(script(call("wait", gate="g")))
    quick.worker_of(await thread.at_gate("g")).kill()
    thread.ledger.open("g")
    spans = await trace_of(collector, thread, await run)
    assert tree(spans)[:6] == [*TOP, "        chat scripted", "        execute_tool wait"]
    assert named(spans, "process")[0].attributes["runwire.run.attempt"] == 2
    await eventually(lambda: "runwire.takeovers" in collector.metrics)


async def test_an_error_has_its_type_and_not_its_text(quick, collector):
    thread = (await quick.start()).thread()
    error = (await thread.tab().run(script(call("explode")))).events[-1]
    spans = await collector.trace(error["metadata"]["runwire"]["traceId"])
    assert {span.name: span.attributes["error.type"] for span in spans if span.failed} == {
        "execute_tool explode": "ValueError",
        "invoke_agent deep": "agent_error",
    }
    assert b"sk-12345" not in collector.raw


async def test_content_on_request(quick, collector):
    quick.env["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "true"
    thread = (await quick.start()).thread()
    spans = await trace_of(collector, thread, await thread.run(script(call("echo", text="hi"))))
    tool, chat = named(spans, "execute_tool")[0].attributes, named(spans, "chat")[-1].attributes
    assert json.loads(tool["gen_ai.tool.call.arguments"]) == {"text": "hi"}
    assert json.loads(tool["gen_ai.tool.call.result"]) == "hi"
    roles = [message["role"] for message in json.loads(chat["gen_ai.input.messages"])]
    assert roles == ["system", "user", "assistant", "tool"]
    assert json.loads(chat["gen_ai.output.messages"])[0]["parts"][0]["content"] == "ok"


async def test_a_dead_collector_holds_up_neither_a_run_nor_an_exit(quick):
    quick.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{free_port()}"
    quick.env |= {"OTEL_BSP_SCHEDULE_DELAY": "1", "OTEL_EXPORTER_OTLP_TIMEOUT": "100"}
    thread = (await quick.start()).thread()
    for _ in range(3):
        assert (await thread.run("hi")).outcome == "success"
    for process in (*quick.workers, *quick.edges):
        process.signal(signal.SIGTERM)
    assert [await process.exited() for process in (*quick.workers, *quick.edges)] == [0, 0]


async def test_with_no_variable_no_exporter_is_loaded(own):
    own.env["PYTHONPROFILEIMPORTTIME"] = "1"
    assert (await (await own.start()).thread().run("hi")).outcome == "success"
    for process in (*own.edges, *own.workers):
        assert "opentelemetry.sdk" in process.output
        assert "opentelemetry.exporter.otlp.proto" not in process.output


async def test_unknown_values_are_named_and_ignored(own):
    names = ("TRACES_EXPORTER", "EXPORTER_OTLP_PROTOCOL", "PROPAGATORS", "ATTRIBUTE_COUNT_LIMIT")
    own.env |= {f"OTEL_{name}": "odd" for name in (*names, "METRICS_EXEMPLAR_FILTER")}
    assert (await (await own.start()).thread().run("hi")).outcome == "success"
    for process in (*own.edges, *own.workers):
        assert [process.output.count(f"{name}: 'odd' is ignored") for name in names] == [1] * 4


async def test_values_that_the_sdk_refuses_leave_the_defaults(own):
    async with Collector() as collector:
        refused = {"OTEL_EXPORTER_OTLP_TRACES_COMPRESSION": "zstd", "OTEL_BSP_MAX_QUEUE_SIZE": "1"}
        own.env |= collector.env("grpc") | refused
        await own.start(workers=0)
        assert all(name in own.edges[0].output for name in refused)
        await own.request("GET", own.edges[0].url + "/inbox")
        await eventually(lambda: collector.spans)
