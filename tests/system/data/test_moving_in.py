"""`runwire import --from`. Another Runwire stands in for LangGraph's server here."""

import pytest

from tests.oracle.api.moving_in import check, write_project
from tests.support.access import SECRET, token_for
from tests.support.commands import command
from tests.support.processes import free_port
from tests.support.script import call, said, script
from tests.support.sdk import API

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


async def test_a_wrong_address_or_key_is_named(quick):
    await quick.start(workers=0, edge=[*API, *OLD, "--jwt-secret", SECRET])
    importing, url = ("import", *quick.targets("plain"), "--from"), quick.edges[0].url
    assert "Cannot read" in await command(quick, *importing, f"127.0.0.1:{free_port()}", code=1)
    assert "--from-key" in await command(quick, *importing, url, code=1)
    header = f"Authorization: Bearer {token_for('ann')}"
    output = await command(quick, *importing, url, "--from-header", header, code=1)
    assert "The cron listing was left out" in output
