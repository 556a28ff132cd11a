"""Threads and runs, through the Python SDK."""

import uuid

import pytest
from langgraph_sdk import errors

from runwire.project.user import assistant_id_of
from tests.support.processes import eventually
from tests.support.script import approve, call, gate, said, script, tokens
from tests.support.sdk import collect, opened, reaches, saying, sdk_for, texts

APPROVE = {"decisions": [{"type": "approve"}]}


async def test_a_threads_life(sdk):
    team = uuid.uuid4().hex
    made = await sdk.threads.create(thread_id="t1", metadata={"team": team})
    assert (made["status"], made["values"], made["metadata"]) == ("idle", None, {"team": team})
    assert (await sdk.threads.get_state("t1"))["values"] == {}
    with pytest.raises(errors.ConflictError):
        await sdk.threads.create(thread_id="t1")
    assert await sdk.threads.create(thread_id="t1", if_exists="do_nothing") == made
    assert await sdk.threads.count(metadata={"team": team}) == 1
    await sdk.runs.wait("t1", "steps", input={"trail": []})
    patched = await sdk.threads.update("t1", metadata={"n": {"deep": 1}})
    assert patched["metadata"].keys() == {"team", "n", "graph_id", "assistant_id"}
    assert patched["created_at"] == made["created_at"]
    copy = await sdk.threads.copy("t1")
    await sdk.runs.wait(copy["thread_id"], "steps", input={"asks": True})

    async def found(**query):
        metadata = {"team": team, **query.pop("metadata", {})}
        return [one["thread_id"] for one in await sdk.threads.search(metadata=metadata, **query)]

    assert await found(metadata={"graph_id": "steps"}) == [copy["thread_id"], "t1"]
    assert await found(status="interrupted") == [copy["thread_id"]]
    assert await found(values={"trail": ["first", "last"]}) == ["t1"]
    assert await found(limit=1, offset=1) == await found(ids=["t1"]) == ["t1"]
    await sdk.threads.delete("t1")
    with pytest.raises(errors.NotFoundError):
        await sdk.threads.get("t1")
    assert await found() == [copy["thread_id"]]


async def test_a_thread_can_start_with_state(sdk):
    seed = [{"updates": [{"values": {"trail": ["seed"]}, "as_node": "inner"}]}]
    made = await sdk.threads.create(graph_id="steps", supersteps=seed)
    assert (made["values"], made["status"]) == ({"trail": ["seed"]}, "interrupted")
    assert await sdk.runs.wait(made["thread_id"], "steps") == {"trail": ["seed", "last"]}
    assert len(await sdk.runs.list(made["thread_id"])) == 1


async def test_how_runs_end(api, sdk):
    thread = await opened(sdk, api)

    async def statuses():
        [run] = await sdk.runs.list(thread.id, limit=1)
        return run["status"], (await sdk.threads.get(thread.id))["status"]

    waiting = await sdk.runs.wait(thread.id, "steps", input={"asks": True})
    assert waiting["__interrupt__"][0]["value"] == {"why": "?"}
    assert await statuses() == ("success", "interrupted")
    await sdk.runs.wait(thread.id, "steps", command={"resume": False})
    assert await statuses() == ("success", "idle")
    given = {"asks": False, "fails": True}
    *_, last = await collect(sdk.runs.stream(thread.id, "steps", input=given))
    assert last[:2] == ("error", {"error": "ValueError", "message": "it broke"})
    assert await statuses() == ("error", "error")
    [task] = (await sdk.threads.get_state(thread.id))["tasks"]
    assert (task["name"], task["error"]) == ("last", "ValueError('it broke')")
    with pytest.raises(Exception, match="it broke"):
        await sdk.runs.wait(thread.id, "steps")
    [newest] = await sdk.runs.list(thread.id, limit=1)
    await sdk.runs.delete(thread.id, newest["run_id"])
    assert len(await sdk.runs.list(thread.id)) == 3


@pytest.mark.parametrize(
    ("strategy", "first_status", "kept"),
    [
        ("enqueue", "success", ["one", "two"]),
        ("interrupt", "interrupted", ["two"]),
        ("rollback", None, ["two"]),
    ],
)
@pytest.mark.both_languages
async def test_a_second_run_on_a_busy_thread(api, sdk, strategy, first_status, kept):
    thread = await opened(sdk, api)
    slow = saying(script(call("wait", gate="g"), "one"))
    first = await sdk.runs.create(thread.id, "deep", input=slow)
    await thread.at_gate("g")
    assert (await sdk.threads.get(thread.id))["status"] == "busy"
    given = saying(script("two"))
    with pytest.raises(errors.ConflictError):
        await sdk.runs.create(thread.id, "deep", input=given, multitask_strategy="reject")
    with pytest.raises(errors.ConflictError):
        await sdk.threads.update_state(thread.id, {"messages": []})
    second = await sdk.runs.create(thread.id, "deep", input=given, multitask_strategy=strategy)
    if strategy == "enqueue":
        thread.ledger.open("g")
    values = await sdk.runs.join(thread.id, second["run_id"])
    assert texts(values) == kept
    assert sum(m["type"] == "human" for m in values["messages"]) == 1 + (strategy != "rollback")
    runs = {run["run_id"]: run["status"] for run in await sdk.runs.list(thread.id)}
    assert runs.get(first["run_id"]) == first_status
    await thread.agrees()


async def test_cancelling(api, sdk):
    thread = await opened(sdk, api)
    run = await sdk.runs.create(thread.id, "deep", input=saying(script(call("wait", gate="g"))))
    await thread.at_gate("g")
    await sdk.runs.cancel(thread.id, run["run_id"], wait=True)
    assert (await sdk.runs.get(thread.id, run["run_id"]))["status"] == "interrupted"
    with pytest.raises(errors.NotFoundError):
        await sdk.runs.cancel(thread.id, run["run_id"])
    slow = saying(script(gate("h")))
    stream = sdk.runs.stream(thread.id, "deep", input=slow, on_disconnect="cancel")
    run_id = (await anext(stream)).data["run_id"]
    await thread.at_gate("h")
    await stream.aclose()
    await reaches(sdk, {"thread_id": thread.id, "run_id": run_id}, "interrupted")


async def test_a_run_is_rejoined_on_another_edge_at_any_place(api, sdk):
    thread, modes = await opened(sdk, api), ["messages-tuple", "values"]
    given = saying(script([tokens(20, pause=0.005)]))
    whole = await collect(sdk.runs.stream(thread.id, "deep", input=given, stream_mode=modes))
    run_id = whole[0].data["run_id"]
    async with sdk_for(api, 1) as other:
        assert await collect(other.runs.join_stream(thread.id, run_id, last_event_id="-1")) == whole
        for n, part in enumerate(whole, 1):
            rest = other.runs.join_stream(thread.id, run_id, last_event_id=part.id)
            assert await collect(rest) == whole[n:]
        only = await collect(other.runs.join_stream(thread.id, run_id, stream_mode="values"))
    assert only == [part for part in whole if part.event != "messages"]


async def test_a_threads_stream_follows_every_run(api, sdk):
    thread, done = await opened(sdk, api), []
    runs = [await sdk.runs.create(thread.id, "steps", input={"trail": []}) for _ in range(2)]
    async for part in await sdk.threads.join_stream(thread.id, last_event_id="-"):
        if part.event == "metadata" and part.data.get("status") == "run_done":
            done.append(part.data["run_id"])
            if len(done) == 2:
                break
    assert done == [run["run_id"] for run in runs]


async def test_a_batch_and_runs_with_no_thread(sdk):
    before = await sdk.threads.count()
    bodies = [{"assistant_id": "steps", "input": {"trail": [name]}} for name in "ab"]
    runs = await sdk.runs.create_batch(bodies)
    joined = [await sdk.runs.join(run["thread_id"], run["run_id"]) for run in runs]
    assert [values["trail"][0] for values in joined] == ["a", "b"]
    assert await sdk.threads.count() == before


async def test_several_questions_are_answered_by_id(api, sdk):
    thread = await opened(sdk, api)
    asked = (await sdk.runs.wait(thread.id, "pair", input={"trail": []}))["__interrupt__"]
    with pytest.raises(errors.UnprocessableEntityError):
        await sdk.runs.create(thread.id, "pair", command={"resume": "which?"})
    for one in asked:
        resume = {one["id"]: one["value"].upper()}
        values = await sdk.runs.wait(thread.id, "pair", command={"resume": resume})
    assert sorted(values["trail"]) == ["a=A", "b=B"]


@pytest.mark.both_languages
async def test_an_approval_is_answered_through_the_other_api(api, sdk):
    thread = await opened(sdk, api)
    await sdk.runs.wait(thread.id, "deep", input=saying(script(call("send", to="a"), "sent")))
    tab = thread.tab()
    [asked] = (await tab.connect()).interrupts
    assert said((await tab.run(resume=[approve(asked)])).messages) == ["sent"]
    await tab.run(script(call("send", to="b"), "again"))
    for wrong in ("yes", {"decisions": []}, {"decisions": [{"type": "maybe"}]}):
        with pytest.raises(errors.UnprocessableEntityError):
            await sdk.runs.create(thread.id, "deep", command={"resume": wrong})
    watching = await thread.watch()
    values = await sdk.runs.wait(thread.id, "deep", command={"resume": APPROVE})
    assert texts(values) == ["sent", "again"]
    assert [entry["to"] for entry in thread.ledger.read("send")] == ["a", "b"]
    await watching.until_text("again")
    await eventually(lambda: watching.events[-1]["type"] == "RUN_FINISHED")
    await thread.agrees(watching)
    assert len(await sdk.runs.list(thread.id)) == 4


CALLBACKS = {"callbacks": [{"name": "tracer"}]}


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "named"),
    [
        ("POST", "/runs/wait", {"assistant_id": "nothing"}, 422, "nothing"),
        ("POST", "/runs/wait", {"assistant_id": str(uuid.UUID(int=1))}, 404, "assistant"),
        ("POST", "/runs/wait", {"assistant_id": "steps", "stream_mode": "all"}, 422, "stream_mode"),
        ("POST", "/runs", {"assistant_id": "steps", "feedback_keys": ["a"]}, 422, "feedback_keys"),
        ("POST", "/runs", {"assistant_id": "steps", "config": CALLBACKS}, 422, "callbacks"),
        ("POST", "/assistants", {"graph_id": "steps", "config": CALLBACKS}, 422, "callbacks"),
        ("POST", "/threads/none/runs", {"assistant_id": "steps"}, 404, "none"),
        ("GET", "/threads/none/runs/none/stream", None, 404, "none"),
        ("POST", "/threads", {"ttl": {"ttl": -5}}, 422, "ttl"),
        ("POST", "/threads/search", {"limit": 0}, 422, "limit"),
        ("POST", "/ui/x", {}, 404, "/ui/x"),
    ],
)
async def test_a_refusal_names_its_cause(api, method, path, body, status, named):
    response = await api.request(method, api.edges[0].url + path, json=body)
    assert response.status == status and named in response.body["detail"]


async def test_the_api_is_closed_by_default(stack):
    response = await stack.request("POST", stack.edges[0].url + "/threads", json={})
    assert response.status == 404 and "--langgraph-api" in response.body["detail"]


async def test_a_search_finds_a_thread_by_what_it_shows(api, sdk):
    thread = await opened(sdk, api, metadata={"user": {"id": 1, "name": "Ann"}})

    async def is_found(**asked):
        return bool(await sdk.threads.search(ids=[thread.id], **asked))

    wanted = [{"id": 1}, {}, {"id": 2}, {"id": 1, "more": 1}]
    assert [await is_found(metadata={"user": one}) for one in wanted] == [True, True, False, False]
    assistants = [(await sdk.assistants.create("deep"))["assistant_id"] for _ in range(2)]
    for assistant in assistants:
        await sdk.runs.wait(thread.id, assistant, input=saying("hi"))
    names = [*assistants, assistant_id_of("deep")]
    assert [await is_found(metadata={"assistant_id": n}) for n in names] == [False, True, False]
    assert (await sdk.threads.get(thread.id))["metadata"]["assistant_id"] == assistants[1]
    for action, status in (("rollback", "idle"), ("interrupt", "interrupted")):
        run = await sdk.runs.create(thread.id, "deep", input=saying(script([gate(action)])))
        await thread.at_gate(action)
        await sdk.runs.cancel(thread.id, run["run_id"], wait=True, action=action)
        await sdk.threads.update(thread.id, metadata={"last": action})
        assert (await sdk.threads.get(thread.id))["status"] == status
        assert [s for s in ("idle", "interrupted") if await is_found(status=s)] == [status]
    for assistant in assistants:
        await sdk.assistants.delete(assistant)
