"""The graph gets what the client sent, and the client what the graph gave."""

import json

import pytest
from langgraph_sdk import errors

from tests.agents.passing import NAMES
from tests.support.script import call, gate, script, task
from tests.support.sdk import API, collect, opened, saying, sdk_for
from tests.support.stack import Stack, targets


@pytest.fixture(scope="module")
async def api_to_lend(tmp_path_factory, node, fork_server):
    async with Stack(tmp_path_factory.mktemp("passing"), node, fork_server) as stack:
        await stack.start(workers=0, edge=API)
        graphs = [f"{name}=tests.agents.passing:{name}" for name in NAMES]
        graphs += [*targets("deep", "plain"), "steps=tests.agents.served:steps"]
        await stack.add_worker(*graphs, "--show-errors", env={"TEST_API_URL": stack.edges[0].url})
        yield stack


@pytest.fixture
async def thread(api, sdk):
    return await opened(sdk, api)


async def streamed(sdk, graph, given, mode, **options):
    parts = await collect(sdk.runs.stream(None, graph, input=given, stream_mode=mode, **options))
    assert "error" not in [part.event for part in parts]
    return [part.data for part in parts[1:]]


async def command(api, thread, graph, given):
    body = {"id": 1, "method": "run.start", "params": {"assistant_id": graph, "input": given}}
    url = f"{api.edges[0].url}/threads/{thread.id}/commands"
    return (await api.request("POST", url, json=body)).body["result"]["run_id"]


async def test_a_subgraphs_messages_come_whole_without_subgraphs(sdk):
    given = saying(script(call("echo", text="a"), "Done"))
    parts = await streamed(sdk, "nesting", given, "messages-tuple")
    assert [message["type"] for message, _ in parts] == ["ai", "tool", "ai"]
    assert (parts[-1][0]["content"], parts[-1][1]["langgraph_node"]) == ("Done", "agent")


async def test_the_messages_of_a_remote_graph_are_streamed(sdk):
    given = saying(script("From afar"))
    parts = await streamed(sdk, "relaying", given, "messages-tuple", stream_subgraphs=True)
    assert "".join(m["content"] for m, _ in parts if m["type"] == "AIMessageChunk") == "From afar"


async def test_a_factory_reads_a_thread_with_the_config_of_its_run(sdk, thread):
    config = {"configurable": {"gates": ["echo"]}}
    assistant = (await sdk.assistants.create("gated_by_config", config))["assistant_id"]
    output = await sdk.runs.wait(thread.id, assistant, input=saying(script(call("echo", text="a"))))
    [asked] = (await sdk.threads.get_state(thread.id))["interrupts"]
    assert output["__interrupt__"] == [asked | {"response_schema": asked.get("response_schema")}]


async def test_a_run_goes_on_from_an_update_of_a_subgraph(sdk, thread):
    await sdk.runs.wait(thread.id, "stopping", input={"notes": []})
    [inner] = (await sdk.threads.get_state(thread.id, subgraphs=True))["tasks"]
    place = inner["state"]["checkpoint"]
    await sdk.threads.update_state(thread.id, {"given": "edited"}, checkpoint=place)
    assert (await sdk.runs.wait(thread.id, "stopping"))["notes"] == ["edited"]


async def test_an_entrypoint_gives_its_question_and_what_its_tasks_write(sdk, thread):
    assert await streamed(sdk, "drafting", "bees", "custom") == ["outlining bees"]
    output = await sdk.runs.wait(thread.id, "drafting", input="bees")
    assert [asked["value"] for asked in output["__interrupt__"]] == ["Publish?"]


async def test_a_question_has_its_schema_in_the_state(sdk, thread):
    await sdk.runs.wait(thread.id, "counting", input={"notes": []})
    [asked] = (await sdk.threads.get_state(thread.id))["interrupts"]
    assert asked["response_schema"]["required"] == ["count"]


APPROVAL = {
    "action_requests": [{"name": "ship", "args": {}}],
    "review_configs": [{"allowed_decisions": ["approve"]}],
}


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("Which commit?", {"c0ffee" * 6 + "c0ff": True}),
        (APPROVAL, {"decisions": [{"type": "approve", "ticket": 7}], "signed": "ann"}),
    ],
)
async def test_an_answer_reaches_the_graph_whole(sdk, thread, question, answer):
    await sdk.runs.wait(thread.id, "asking", input={"given": question})
    output = await sdk.runs.wait(thread.id, "asking", command={"resume": answer})
    assert output["notes"] == [answer]


async def test_a_thread_that_is_sent_to_its_end_is_idle(sdk, thread):
    await sdk.runs.wait(thread.id, "asking", input={"given": "?"})
    await sdk.runs.wait(thread.id, "asking", command={"goto": "__end__"})
    assert (await sdk.threads.get(thread.id))["status"] == "idle"
    assert (await sdk.threads.get_state(thread.id))["interrupts"] == []


@pytest.mark.parametrize(
    ("question", "given", "notes"), [("?", "yes", ["yes"]), (APPROVAL, saying("No, wait."), [])]
)
async def test_run_start_answers_a_question(api, sdk, thread, question, given, notes):
    await sdk.runs.wait(thread.id, "asking", input={"given": question})
    output = await sdk.runs.join(thread.id, await command(api, thread, "asking", given))
    assert (output["notes"], len(output["messages"])) == (notes, 0 if notes else 1)


async def test_the_protocol_keeps_a_named_event_and_says_a_reply_once(api, sdk, thread):
    await sdk.runs.join(thread.id, await command(api, thread, "narrating", {"notes": []}))
    url, events = f"{api.edges[0].url}/threads/{thread.id}/stream/events", []
    wanted = {"channels": ["custom:gauge", "messages", "lifecycle"]}
    async with api.http.post(url, json=wanted) as response:
        while not events or events[-1].get("event") != "completed":
            if (line := await response.content.readline()).startswith(b"data: "):
                events.append(json.loads(line[6:])["params"]["data"])
    assert {"name": "gauge", "level": 3} in events
    assert "".join(event["delta"]["text"] for event in events if "delta" in event) == "said once"


async def test_a_node_knows_its_run_its_trace_and_its_server(sdk, thread):
    headers = {"langsmith-trace": "parent", "baggage": "langsmith-project=my%20app,other=1"}
    run = await sdk.runs.create(thread.id, "introspecting", input={"notes": []}, headers=headers)
    assert (await sdk.runs.join(thread.id, run["run_id"]))["given"] == {
        "run": run["run_id"],
        "status": "busy",
        "langsmith-trace": "parent",
        "langsmith-project": "my app",
    }


async def test_unusual_values(sdk):
    output = await sdk.runs.wait(None, "unusual", input={"notes": []})
    assert (output["given"], output["notes"]) == ("eHl6", [{"size": 1}, {"node": "a", "args": 1}])


async def test_debug_names_its_checkpoints(sdk):
    parts = await streamed(sdk, "steps", {"trail": []}, "debug")
    first, second, third, *_ = (part["payload"] for part in parts if part["type"] == "checkpoint")
    assert second["parent_checkpoint"] == first["checkpoint"] and not first["parent_checkpoint"]
    assert third["tasks"][0]["checkpoint"]["checkpoint_ns"].startswith("inner:")


async def test_events_have_each_chains_input_output_and_error(sdk):
    parts = sdk.runs.stream(None, "steps", input={"fails": True}, stream_mode="events")
    events = [part.data for part in await collect(parts) if part.event == "events"]
    given, made = {"trail": [], "fails": True}, {"trail": ["first"]}
    assert [(e["event"], e["data"]) for e in events if e["name"] == "first"] == [
        ("on_chain_start", {"input": given}),
        ("on_chain_stream", {"chunk": made}),
        ("on_chain_end", {"input": given, "output": made}),
    ]
    assert (events[-1]["event"], events[-1]["name"]) == ("on_chain_error", "steps")
    assert events[-1]["data"]["error"] == {"error": "ValueError", "message": "it broke"}


async def test_lifecycle_tells_of_each_subagent(sdk):
    parts = await streamed(sdk, "deep", saying(script(task("Done", id="c"))), "lifecycle")
    assert [(part["event"], part["tool_call_id"]) for part in parts] == [
        ("started", "c"),
        ("completed", "c"),
    ]


async def test_select_narrows_a_state_and_a_history(sdk, thread):
    await sdk.runs.wait(thread.id, "steps", input={"asks": False})
    select, wanted = ["next", "values.trail"], {"next": [], "values": {"trail": ["first", "last"]}}
    place = (await sdk.threads.get_state(thread.id))["checkpoint"]
    assert await sdk.threads.get_state(thread.id, select=select) == wanted
    assert await sdk.threads.get_state(thread.id, place, select=select) == wanted
    assert await sdk.threads.get_history(thread.id, limit=1, select=select) == [wanted]
    assert await sdk.threads.search(ids=[thread.id], select=["context"]) == [{"context": {}}]
    with pytest.raises(errors.UnprocessableEntityError, match="valeus"):
        await sdk.threads.get_state(thread.id, select=["valeus"])
    with pytest.raises(errors.BadRequestError, match="exclude_metadata"):
        await sdk.threads.get_state(thread.id, params={"exclude_metadata": "true"})


async def test_a_cancel_keeps_its_reason(sdk, thread):
    await sdk.runs.wait(thread.id, "deep", input=saying("hi"))
    run = await sdk.runs.create(thread.id, "deep", input=saying(script([gate("g")])))
    await sdk.runs.cancel(thread.id, run["run_id"], wait=True, params={"reason": "taken"})
    taken, done = await sdk.runs.list(thread.id, select=["cancel_reason"])
    assert taken["cancel_reason"].startswith("taken:") and done == {"cancel_reason": None}


async def test_the_requests_that_only_the_javascript_sdk_makes(api, sdk, thread):
    url = api.edges[0].url
    run = await sdk.runs.create(None, "steps", input={"trail": []})
    assert b'"last"' in (await api.request("GET", f"{url}/runs/{run['run_id']}/stream")).body
    await api.request("PATCH", f"{url}/threads/{thread.id}/state", json={"metadata": {"a": 1}})
    assert (await sdk.threads.get(thread.id))["metadata"] == {"a": 1}
    modes = "stream_mode=lifecycle&stream_mode=run_modes&stream_modes=lifecycle,run_modes"
    async with api.http.get(f"{url}/threads/{thread.id}/stream?{modes}") as response:
        assert response.status == 200


async def test_a_state_that_langgraph_cannot_read_is_refused_with_the_cause(api_to_lend):
    async with sdk_for(api_to_lend) as sdk:
        thread = (await sdk.threads.create())["thread_id"]
        await sdk.runs.wait(thread, "asking", input={"given": "Sure?"})
        for _ in range(2):
            command = {"update": {"given": 1}}
            await sdk.runs.wait(thread, "asking", command=command, raise_error=False)
        with pytest.raises(errors.BadRequestError, match="only one value per step"):
            await sdk.threads.get_state(thread)


async def test_a_breakpoint_at_the_end_of_a_subgraph_that_has_asked_is_seen(sdk, thread):
    await sdk.runs.wait(thread.id, "pausing", input={"given": "Sure?"})
    await sdk.runs.wait(thread.id, "pausing", command={"resume": "yes"})
    assert (await sdk.threads.get(thread.id))["status"] == "interrupted"
    assert (await sdk.threads.get_state(thread.id))["next"] == ["inner"]
    assert (await sdk.runs.wait(thread.id, "pausing", input=None))["notes"] == ["yes"]


async def test_the_approval_of_a_factorys_graph_starts_each_task_once(sdk, thread):
    config = {"configurable": {"gates": ["echo"]}}
    given, command = saying(script(call("echo", text="a"))), {"resume": {"approved": True}}
    await sdk.runs.wait(thread.id, "gated_by_config", input=given, config=config)
    parts = await collect(
        sdk.runs.stream(thread.id, "gated_by_config", command=command, stream_mode="tasks")
    )
    started = [part.data["name"] for part in parts if "input" in part.data]
    assert started[:3] == ["HumanInTheLoopMiddleware.after_model", "tools", "model"]


async def test_the_question_of_a_node_that_goto_began_is_in_the_output(sdk, thread):
    await sdk.runs.wait(thread.id, "asking", input={"given": "Sure?"})
    await sdk.runs.wait(thread.id, "asking", command={"resume": "yes"})
    output = await sdk.runs.wait(thread.id, "asking", command={"goto": "ask"})
    assert [interrupt["value"] for interrupt in output["__interrupt__"]] == ["Sure?"]


async def test_a_run_with_no_input_that_fails_is_retried_from_where_it_was(sdk, thread):
    await sdk.runs.wait(thread.id, "failing", input={"notes": []}, raise_error=False)
    copy = (await sdk.threads.copy(thread.id))["thread_id"]
    for _ in range(2):
        await sdk.runs.wait(copy, "failing", input=None, raise_error=False)
    assert (await sdk.threads.get_state(copy))["values"]["notes"] == ["once"]


async def test_a_breakpoint_after_a_node_that_goto_began_is_seen(sdk, thread):
    await sdk.runs.wait(thread.id, "chained", input={"notes": []})
    await sdk.runs.wait(thread.id, "chained", command={"goto": "first"}, interrupt_after=["first"])
    assert (await sdk.threads.get(thread.id))["status"] == "interrupted"
    assert (await sdk.runs.wait(thread.id, "chained", input=None))["notes"] == ["1", "2"] * 2
