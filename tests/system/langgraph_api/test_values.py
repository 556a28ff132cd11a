"""A thread's values and a run's frames, which are stored as differences and need no worker."""

import asyncio

import pytest
from langgraph_sdk.errors import UnprocessableEntityError

from tests.agents.growing import noise
from tests.support.network import stored
from tests.support.script import call, gate, script
from tests.support.sdk import API, SERVED, collect, opened, saying, sdk_for


async def agree_with_the_state(sdk, thread_id):
    thread, state = await sdk.threads.get(thread_id), await sdk.threads.get_state(thread_id)
    assert thread["values"] == state["values"]
    assert thread["interrupts"] == {
        t["id"]: t["interrupts"] for t in state["tasks"] if t["interrupts"]
    }
    return thread


@pytest.mark.both_languages
async def test_a_thread_has_the_values_of_its_state_whatever_has_changed_it(api, sdk):
    thread = await opened(sdk, api)
    write = call("write_file", file_path="/a", content="é😀" * 3000)
    await sdk.runs.wait(thread.id, "deep", input=saying(script(write, "Written")))
    first = (await agree_with_the_state(sdk, thread.id), await sdk.threads.get_state(thread.id))
    await thread.run(script("Over AG-UI"))
    await agree_with_the_state(sdk, thread.id)
    await sdk.runs.wait(thread.id, "deep", input=saying(script(call("send", to="x"))))
    assert (await agree_with_the_state(sdk, thread.id))["interrupts"]
    assert (await agree_with_the_state(sdk, (await sdk.threads.copy(thread.id))["thread_id"]))[
        "interrupts"
    ]
    await sdk.runs.wait(thread.id, "deep", command={"resume": {"decisions": [{"type": "approve"}]}})
    await sdk.runs.wait(thread.id, "deep", input=saying(script({"fail": "no"})), raise_error=False)
    await agree_with_the_state(sdk, thread.id)
    for action in ("interrupt", "rollback"):
        before = await sdk.threads.get(thread.id)
        run = await sdk.runs.create(thread.id, "deep", input=saying(script(gate(action))))
        await thread.at_gate(action)
        assert (await sdk.threads.get(thread.id))["values"] == before["values"]
        await sdk.runs.cancel(thread.id, run["run_id"], wait=True, action=action)
        after = await agree_with_the_state(sdk, thread.id)
        assert (after["values"] == before["values"]) == (action == "rollback")
    await sdk.threads.update_state(thread.id, saying("Updated"))
    await agree_with_the_state(sdk, thread.id)
    await sdk.runs.wait(thread.id, "deep", input=saying("Fork"), checkpoint=first[1]["checkpoint"])
    forked = await agree_with_the_state(sdk, thread.id)
    assert forked["values"]["messages"][:-2] == first[0]["values"]["messages"]


async def test_an_untracked_value_is_not_kept(api, sdk):
    thread = await opened(sdk, api)
    await sdk.runs.wait(thread.id, "untracked", input={"trail": []})
    assert (await agree_with_the_state(sdk, thread.id))["values"] == {"trail": ["told"]}


async def test_threads_searches_and_results_need_no_worker(quick):
    await quick.start(workers=0, edge=API)
    worker = await quick.add_worker(*SERVED)
    inputs = {"answering": {"question": "Why"}, "pair": {"trail": []}, "deep": saying("hi")}

    async def read_all(sdk):
        runs = {name: (await sdk.runs.list(name))[-1]["run_id"] for name in inputs}
        return (
            [await sdk.threads.get(name) for name in inputs],
            await sdk.threads.search(),
            await sdk.threads.search(values={"answer": "Why!"}),
            [await collect(sdk.runs.join_stream(name, run)) for name, run in runs.items()],
            [await sdk.runs.join(name, run) for name, run in runs.items()],
        )

    async with sdk_for(quick) as sdk:
        outputs = [
            await sdk.runs.wait(name, name, input=given, if_not_exists="create")
            for name, given in inputs.items()
        ]
        await quick.thread("deep", "deep").run("over AG-UI")
        before = await read_all(sdk)
    worker.kill()
    await quick.add_edge(*API)
    async with sdk_for(quick, edge=1) as sdk:
        assert await read_all(sdk) == before
    assert before[-1] == outputs and outputs[0] == {"answer": "Why!"}
    assert [thread["values"]["notes"] for thread in before[2]] == ["private"]


async def test_a_viewer_gets_each_state_from_any_cursor_and_across_a_takeover(quick):
    await quick.start(edges=2, workers=0, edge=API)
    worker = await quick.add_worker(*SERVED)
    async with sdk_for(quick) as sdk, sdk_for(quick, edge=1) as other:
        await sdk.runs.wait("t", "looping", input=saying("3 30000"), if_not_exists="create")
        given, modes = saying("40 3000") | {"waits_at": 20}, ["values", "updates"]
        run = await sdk.runs.create("t", "looping", input=given, stream_mode=modes)
        live = asyncio.create_task(collect(sdk.runs.join_stream("t", run["run_id"])))
        await quick.thread("looping", "t").at_gate("g")
        worker.kill()
        quick.thread("looping", "t").ledger.open("g")
        await quick.add_worker(*SERVED)
        parts = await live
        final = (await sdk.threads.get_state("t"))["values"]["messages"]
        states = [part.data["messages"] for part in parts if part.event == "values"]
        assert states[-1] == final and final[-1]["content"] == noise(44, 3000)
        assert all(state == final[: len(state)] for state in states) and len(states) > 20
        for seen in range(1, len(parts), 7):
            rest = other.runs.join_stream("t", run["run_id"], last_event_id=parts[seen].id)
            assert [p.data for p in await collect(rest)] == [p.data for p in parts[seen + 1 :]]
        only = await collect(other.runs.join_stream("t", run["run_id"], stream_mode="updates"))
        assert [p.data for p in only] == [p.data for p in parts if p.event != "values"]
    assert any(b"\t@[" in body for _, _, body in await stored(quick.nats.url, "frames"))


@pytest.mark.both_languages
@pytest.mark.parametrize("agent", ["deep", "plain"])
@pytest.mark.parametrize("messages", [5, [None], [{"no": "role"}], {"a": 1}, None])
async def test_an_update_of_the_wrong_type_is_refused_and_changes_nothing(
    api, sdk, agent, messages
):
    thread = await opened(sdk, api, agent)
    before = await sdk.runs.wait(thread.id, agent, input=saying("hi"))
    with pytest.raises(UnprocessableEntityError, match="cannot be updated"):
        await sdk.threads.update_state(thread.id, {"messages": messages})
    assert (await agree_with_the_state(sdk, thread.id))["values"]["messages"] == before["messages"]
    assert len((await sdk.runs.wait(thread.id, agent, input=saying("again")))["messages"]) == 4


@pytest.mark.both_languages
@pytest.mark.parametrize("agent", ["deep", "plain"])
async def test_a_message_added_after_a_stopped_call_breaks_no_later_turn(api, sdk, agent):
    thread = await opened(sdk, api, agent)
    run = await sdk.runs.create(thread.id, agent, input=saying(script(call("wait", gate="g"))))
    await thread.at_gate("g")
    await sdk.runs.cancel(thread.id, run["run_id"], wait=True)
    await sdk.threads.update_state(thread.id, saying("Added"))
    await sdk.runs.wait(thread.id, agent, input=saying("Next"))
    seen = [message["type"] for message in thread.ledger.read("model")[-1]["messages"]]
    assert seen == ["human", "ai", "tool", "human", "human"]
    assert (
        thread.model_saw()
        == [m.get("content") or "" for m in (await thread.get())["messages"]][:-1]
    )
    await thread.agrees()
