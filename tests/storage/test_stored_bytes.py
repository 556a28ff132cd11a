"""What is stored is in line with what has changed."""

import pytest

from tests.agents.growing import noise
from tests.support.network import jetstream, messages_to_nats, stored_bytes
from tests.support.official import user
from tests.support.script import call, script, task, tokens
from tests.support.sdk import API, collect, opened, saying, sdk_for
from tests.support.stack import targets

LOOPING = "looping=tests.agents.growing:looping"
MODES = [
    "values",
    "updates",
    "messages",
    "messages-tuple",
    "tasks",
    "checkpoints",
    "debug",
    "events",
]


@pytest.fixture
async def sdk(quick):
    await quick.start(edges=2, workers=0, edge=API)
    await quick.add_worker(LOOPING, *targets("deep", "deep_summarizing"))
    async with sdk_for(quick) as client:
        yield client


async def test_a_default_run_stores_under_five_times_its_messages(quick, sdk):
    run = await sdk.runs.create(None, "looping", input=saying("100 20000"), on_completion="keep")
    assert len((await sdk.runs.join(run["thread_id"], run["run_id"]))["messages"]) == 101
    assert (await stored_bytes(quick.nats.url)).total() < 5 * 100 * 20_000


@pytest.mark.slow
async def test_every_stream_mode_stores_what_changed(quick, sdk):
    for mode in [*MODES, MODES]:
        before = (await stored_bytes(quick.nats.url))["frames"]
        parts = await collect(
            sdk.runs.stream(None, "looping", input=saying("40 20000"), stream_mode=mode)
        )
        assert noise(40, 20_000) in str(parts[-6:]), mode
        stored = (await stored_bytes(quick.nats.url))["frames"] - before
        assert stored < 40 * 20_000 * (2.1 if mode == "events" else 1.6), mode


async def test_a_growing_reply_and_the_files_of_subagents_are_stored_once(quick, sdk):
    files = {"/big": {"content": noise(1, 500_000), "encoding": "utf-8"}}
    text = script(*[task("done")] * 3, tokens(60, size=2000, pause=0.02))
    options = {"stream_mode": ["messages", "values", "debug"], "stream_subgraphs": True}
    parts = await collect(
        sdk.runs.stream(None, "deep", input=saying(text) | {"files": files}, **options)
    )
    replies = [part.data[0]["content"] for part in parts if part.event == "messages/partial"]
    assert len(replies[-1]) == 120_000 and sum(map(len, replies)) > 600_000
    assert (await stored_bytes(quick.nats.url))["frames"] < 620_000 * 1.5


async def test_later_turns_store_what_they_add_also_on_a_new_worker(quick, sdk):
    thread = await opened(sdk, quick)
    for number in range(3):
        image = {"type": "image", "base64": noise(number, 1_500_000), "mime_type": "image/png"}
        await sdk.runs.wait(thread.id, "deep", input=saying([image]))
    before = (await stored_bytes(quick.nats.url)).total()
    for turn in range(6):
        if turn == 3:
            quick.workers[-1].kill()
            await quick.add_worker()
        parts = await collect(sdk.runs.stream(thread.id, "deep", input=saying("hi")))
    assert parts[-1].data == (await sdk.threads.get_state(thread.id))["values"]
    assert (await stored_bytes(quick.nats.url)).total() - before < 6 * 30_000


@pytest.mark.slow
async def test_what_a_deep_agent_has_summarized_is_stored_once_and_stays_whole(quick, sdk):
    thread, sizes = quick.thread("deep_summarizing"), []
    for turn in range(1, 69):
        await thread.run(noise(turn, 20_000))
        sizes += [(await stored_bytes(quick.nats.url)).total()] if turn % 34 == 0 else []
    assert sizes[1] - sizes[0] < 1.2 * sizes[0]
    [(path, shown)] = (state := (await thread.get())["state"])["files"].items()
    assert "too long to show" in shown["content"]
    state["files"]["/mine"] = {"content": "from the client", "encoding": "utf-8"}
    await thread.run("one more", state=state)
    files = (await sdk.threads.get(thread.id))["values"]["files"]
    assert files["/mine"]["content"] == "from the client"
    assert all(noise(turn, 20_000) in files[path]["content"] for turn in (1, 60))


async def test_a_minimal_turn_takes_no_more_messages_or_bytes_than_it_did(quick):
    """Timers add messages to some turns, and never take any away. So the least count is judged."""
    # No tick comes within a turn, and no lease is renewed, however slow the machine is.
    await quick.start(edge=API, worker=("--tick", 600, "--lease", 600))

    async def over_agui(_):
        await quick.thread().run("hi")

    async def with_a_new_thread(sdk):
        thread_id, modes = (await sdk.threads.create())["thread_id"], ["messages-tuple", "values"]
        await collect(sdk.runs.stream(thread_id, "deep", input=saying("hi"), stream_mode=modes))

    async def waiting(sdk):
        await sdk.runs.wait(quick.thread().id, "deep", input=saying("hi"), if_not_exists="create")

    limits = {over_agui: (15, 18_500), with_a_new_thread: (26, 26_000), waiting: (17, 19_500)}
    for turn, (most_messages, most_bytes) in limits.items():
        counts, before = [], (await stored_bytes(quick.nats.url)).total()
        for _ in range(10):
            async with sdk_for(quick) as sdk, messages_to_nats(quick.nats.url) as subjects:
                await turn(sdk)
            # A busy machine stores a task's writes apart from the checkpoint that follows them.
            others = [subject for subject in subjects if ".checkpoints." not in subject]
            assert len(subjects) - len(others) <= 12
            counts.append(len(others))
        size = ((await stored_bytes(quick.nats.url)).total() - before) / 10
        assert min(counts) <= most_messages and size <= most_bytes, (turn.__name__, counts, size)


@pytest.mark.parametrize("agent", ["deep", "plain"])
@pytest.mark.slow
async def test_checkpoints_grow_in_line_and_every_turn_rewinds_whole(quick, agent):
    thread, sizes = (await quick.start(agents=[agent])).thread(agent), []
    for turn in range(60):
        write = call("write_file", file_path=f"/{turn}", content="x" * 300)
        step = write if agent == "deep" else call("echo", text="x" * 300)
        await thread.run(messages=[user(script(step, f"Answer {turn}"), f"u{turn}")])
        if turn % 20 == 19:
            info = await jetstream(quick.nats.url, "STREAM.INFO.runwire_checkpoints")
            sizes.append(info["state"]["bytes"])
    print(sizes)
    # Later turns also pay for snapshots. Saving each state whole would give 5 here.
    assert sizes[2] - sizes[1] < 1.3 * sizes[0]
    whole = [message["id"] for message in (await thread.get())["messages"]]
    for turn in reversed(range(60)):
        if turn % 20 == 19:
            quick.workers[-1].kill()
            await quick.add_worker(*targets(agent))
        await thread.run(messages=[user("edited", f"u{turn}")])
        seen = [message["id"] for message in thread.ledger.read("model")[-1]["messages"]]
        assert seen == whole[: 4 * turn + 1]
        files = (await thread.get())["state"].get("files", {})
        assert len(files) == (turn if agent == "deep" else 0)
