"""The promises of docs/explanation/guarantees.md, each on every API."""

import pytest

from tests.support.access import SECRET, as_user
from tests.support.script import call, gate, script, tokens
from tests.support.sdk import API

HALVES = script(["Half ", gate("g"), "and whole"])


@pytest.mark.both_languages
async def test_viewers_agree_wherever_they_joined(client):
    run_id = await client.started(HALVES)
    early = await client.watch(run_id)
    await early.has_text("Half ")
    midway = await client.on_edge(1).watch(run_id)
    client.thread.ledger.open("g")
    await early.ended()
    late = await client.watch(run_id)
    for viewer in (early, midway, late):
        assert (await viewer.ended()).text == "Half and whole"
    assert await client.replies() == ["Half and whole"]


async def test_a_cursor_loses_and_repeats_nothing_on_any_edge(client):
    run_id = await client.started(script(tokens(12, pause=0.02)))
    whole = (await (await client.watch(run_id)).ended()).frames
    for seen, frame in enumerate(whole[:-1], 1):
        if frame.cursor:
            rest = await (await client.on_edge(1).watch(run_id, frame.cursor)).ended()
            assert [later.data for later in rest.frames] == [later.data for later in whole[seen:]]
    assert sum(bool(frame.cursor) for frame in whole) > 4


async def test_one_run_at_a_time_writes_to_a_thread(client):
    await client.started(HALVES)
    await client.thread.at_gate("g")
    second = await client.on_edge(1).started(script("Second"))
    assert len(client.thread.ledger.read("model")) == 1
    client.thread.ledger.open("g")
    await (await client.watch(second)).ended()
    assert await client.replies() == ["Half and whole", "Second"]


@pytest.mark.both_languages
async def test_a_gated_call_runs_only_after_its_approval(client):
    await client.run(script(call("send", to="a"), "Sent"))
    assert client.thread.ledger.read("send") == []
    await (await client.watch(client.run_id_in(await client.approve()))).ended()
    assert len(client.thread.ledger.read("send")) == 1
    assert await client.replies() == ["Sent"]


async def test_at_the_end_of_a_stream_every_edge_has_the_result(client):
    for turn in range(1, 6):
        await client.run(script(f"Reply {turn}"))
        assert (await client.on_edge(1).replies())[-1] == f"Reply {turn}"


async def test_an_aborted_run_ends_and_frees_its_thread(client):
    run_id = await client.started(HALVES)
    viewer = await client.watch(run_id)
    await viewer.has_text("Half ")
    assert (await client.on_edge(1).abort(run_id)).status == 200
    assert (await viewer.ended()).text == "Half "
    assert (await client.run(script("Next"))).text == "Next"


async def test_a_run_outlives_its_worker_and_saved_work_is_not_done_again(new_driver, quick):
    client = new_driver(await quick.start(workers=2, edge=API, worker=("--lease", 1)))
    run_id = await client.started(script(call("echo", text="a"), call("wait", gate="g"), "Done"))
    viewer = await client.watch(run_id)
    quick.worker_of(await client.thread.at_gate("g")).kill()
    await client.thread.at_gate("g", count=2)
    client.thread.ledger.open("g")
    assert (await viewer.ended()).text == "Done"
    assert len(client.thread.ledger.read("echo")) == 1


async def test_a_stranger_can_do_nothing_with_a_thread(new_driver, quick):
    await quick.start(edge=(*API, "--jwt-secret", SECRET))
    ann = new_driver(as_user(quick, "ann"))
    bob = new_driver(as_user(quick, "bob"), ann.thread.id)
    run_id = await ann.started(HALVES)
    await ann.thread.at_gate("g")
    for response in (await bob.read(), await bob.abort(run_id), await bob.delete()):
        assert response.status == 404
    refused = await bob.start(script("Mine"))
    assert refused.status == 404 or refused.body["error"] == "no_such_run"
    assert (await bob.watch(run_id)).status == 404
    ann.thread.ledger.open("g")
    await (await ann.watch(run_id)).ended()
    assert await ann.replies() == ["Half and whole"]


async def test_every_stream_counts_against_its_users_limit(new_driver, quick):
    await quick.start(edge=(*API, "--jwt-secret", SECRET, "--max-streams", 2))
    client = new_driver(as_user(quick, "ann"))
    run_id = await client.started(HALVES)
    assert [(await client.watch(run_id)).status for _ in range(3)] == [200, 200, 429]
