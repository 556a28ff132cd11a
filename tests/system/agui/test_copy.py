"""A copy has the history and the state of its thread, and a life of its own."""

from tests.support.official import user
from tests.support.script import approve, call, script, task


async def copy_of(thread, **body):
    response = await thread.request("POST", "/copy", **({"json": body} if body else {}))
    assert response.status == 201, response.body
    return thread.stack.thread(thread.agent, response.body["threadId"])


async def test_a_copy_goes_on_after_its_source_is_deleted(thread):
    await thread.run(script(call("write_file", file_path="/a", content="kept"), "one"))
    await thread.run(messages=[user("draft", "second")])
    await thread.run(messages=[user("edited " * 200, "second")])
    await thread.request("PATCH", json={"title": "Named", "metadata": {"k": 1}})
    source, copy = await thread.get(), await copy_of(thread)
    await thread.run("only in the source")
    await thread.delete()
    copied = await copy.get(edge=1)
    for field in ("messages", "state", "title", "metadata"):
        assert copied[field] == source[field]
    run = await copy.run(script(call("read_file", file_path="/a"), "done"))
    assert copy.model_saw()[:6] == [m.get("content") or "" for m in source["messages"]]
    assert run.outcome == "success" and "kept" in copy.model_saw()[-1]
    await copy.run(messages=[user("edited in the copy", "second")])
    assert copy.model_saw()[-2:] == ["one", "edited in the copy"]
    assert "NATS has lost" not in thread.stack.logs()


async def test_an_open_approval_is_answered_in_each_copy_by_itself(thread):
    await thread.run(script(task(call("send", to="ann"))))
    copy = await copy_of(await copy_of(thread))
    [interrupt] = (await copy.get())["interrupts"]
    assert (await copy.run(resume=[approve(interrupt)])).outcome == "success"
    assert (len(copy.ledger.read("send")), thread.ledger.read("send")) == (1, [])
    assert (await thread.get())["interrupts"] == [interrupt]
    await copy.agrees()


async def test_a_busy_thread_is_copied_as_its_last_run_left_it(thread):
    await thread.run("one")
    run = await thread.post(script(call("wait", gate="g")))
    await thread.at_gate("g")
    copy = await copy_of(thread)
    thread.ledger.open("g")
    await run, await copy.run("two")
    assert copy.model_saw() == ["one", "ok", "two"]


async def test_a_copy_with_a_chosen_id_is_safe_to_repeat(thread):
    other = thread.stack.thread()
    await thread.run("one"), await other.run("two")
    for _ in range(2):
        assert (await copy_of(thread, threadId=f"{thread.id}-copy")).id == f"{thread.id}-copy"
    assert (await thread.request("POST", "/copy", json={"threadId": other.id})).status == 409
