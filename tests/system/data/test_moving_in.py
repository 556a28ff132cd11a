"""`runwire import --from`. Another Runwire stands in for LangGraph's server here."""

import pytest

from tests.oracle.api.moving_in import check, write_project
from tests.support.access import SECRET, token_for, with_token
from tests.support.commands import command
from tests.support.guarded import ADMIN_KEY, ok
from tests.support.network import stored
from tests.support.processes import free_port
from tests.support.script import call, said, script
from tests.support.sdk import API, saying, sdk_for

OLD = ("--prefix", "old")


@pytest.mark.slow
async def test_a_project_moves_in_and_catches_up(quick):
    project = write_project(quick.folder / "project")
    await quick.start(workers=0, edge=[*API, *OLD])
    await quick.add_worker(project, *OLD)
    await check(quick, project, quick.edges.pop().url)


@pytest.mark.both_languages(slow=True)
async def test_a_conversation_goes_on_and_no_node_runs(quick):
    await quick.start(edge=[*API, *OLD], worker=OLD)
    thread = quick.thread()
    await thread.run(script(call("echo", text="once"), ["said"]))
    calls, url = len(thread.ledger.read()), quick.edges.pop().url
    assert "with no owner" in await command(quick, "import", *quick.targets("deep"), "--from", url)
    assert len(thread.ledger.read()) == calls
    await quick.start()
    await thread.agrees(await thread.tab().run("more"))
    assert thread.model_saw()[2:] == ["once", "said", "more"]
    assert said((await thread.get())["messages"]) == ["said", "ok"]


@pytest.mark.slow
async def test_importing_again_does_not_undo_an_erasure(quick):
    await quick.start(edge=[*API, *OLD], worker=OLD)
    async with sdk_for(quick) as sdk:
        thread_id = (await sdk.threads.create(metadata={"owner": "ann"}))["thread_id"]
        await sdk.runs.wait(thread_id, "deep", input=saying("private"))
        await sdk.store.put_item(["notes", "ann"], "k", {})
        await sdk.crons.create("deep", schedule="0 0 1 1 *", metadata={"owner": "ann"})
        await sdk.crons.create_for_thread(thread_id, "deep", schedule="0 0 1 1 *")
    url = quick.edges.pop().url
    importing = ("import", *quick.targets("deep"), "--from", url, "--owner-key", "owner")
    await quick.start(edge=[*API, "--api-keys", f"ops:{ADMIN_KEY}:admin"])
    assert "1 thread imported" in await command(quick, *importing)
    await ok(with_token(quick, ADMIN_KEY), "DELETE", "/users/ann?namespace=notes.ann")
    output = await command(quick, *importing)
    for count in ("1 thread", "2 crons", "1 item"):
        assert f"{count} left out, since it was erased" in output
    for kind in ("crons", "store"):
        assert not [body for _, _, body in await stored(quick.nats.url, kind) if b"ann" in body]
    assert "1 thread imported" in await command(quick, *importing, "--thread", thread_id)


async def test_a_wrong_address_or_key_is_named(quick):
    await quick.start(workers=0, edge=[*API, *OLD, "--jwt-secret", SECRET])
    importing, url = ("import", *quick.targets("plain"), "--from"), quick.edges[0].url
    assert "Cannot read" in await command(quick, *importing, f"127.0.0.1:{free_port()}", code=1)
    assert "--from-key" in await command(quick, *importing, url, code=1)
    header = f"Authorization: Bearer {token_for('ann')}"
    output = await command(quick, *importing, url, "--from-header", header, code=1)
    assert "The cron listing was left out" in output
