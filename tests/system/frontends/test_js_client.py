"""`clients/js`: what it adds to the stock HttpAgent."""

import shutil
import signal

import pytest

from tests.support.processes import ROOT, Process
from tests.support.script import approve, call, gate, of_type, said, script, task, tokens


def tab_of(thread, **config):
    return thread.tab(client="runwire", **config)


async def test_runs_reloads_and_approvals(stack):
    thread = stack.thread(id="a/b ü?")
    tab = tab_of(thread)
    assert (await tab.connect()).messages == []
    asked = await tab.run(script([{"think": "hm"}, task("aside"), call("send", to="a")]))
    other = tab_of(thread, edge=1)
    assert (await other.connect()).interrupts == asked.interrupts
    run = await other.run(resume=[approve(asked.interrupts[0])])
    reloaded = await tab.connect()
    assert reloaded.interrupts == []
    await thread.agrees(run, reloaded)


@pytest.mark.parametrize("when", ["at once", "running", "watching"])
async def test_abort_run_stops_the_run_on_the_server(thread, when):
    tab, work = tab_of(thread), script(["half", call("wait", gate="g")])
    if when == "watching":
        await thread.submit(work)
        await thread.at_gate("g")
    run = tab.connect() if when == "watching" else tab.run(work)
    if when == "running":
        await thread.at_gate("g")
    tab.abort_run()
    assert (await run).outcome == "cancelled"
    assert [run["status"] for run in (await thread.get())["runs"]] == ["cancelled"]


async def test_following_a_thread_until_it_is_detached(thread):
    tab = tab_of(thread)
    await thread.run("one")
    following = tab.connect(follow=True)
    await following.until("RUN_FINISHED")
    await thread.run("two")
    await following.until("RUN_FINISHED", 2)
    tab.detach()
    await thread.agrees(await following)


async def test_a_refusal_is_reported_as_by_the_stock_client(stack):
    run = await tab_of(stack.thread("nobody")).run("hello").settled()
    assert "HTTP 404" in run.error and "unknown_agent" in run.error


async def test_it_reconnects_with_nothing_lost_or_repeated(quick):
    await quick.start()
    thread, [edge] = quick.thread(), quick.edges
    run = tab_of(thread).run(script([tokens(40, pause=0.02), gate("g"), "end"]))
    await run.until_text("3 ")
    watched = tab_of(thread).connect()
    await watched.until("RUN_STARTED")
    edge.kill()
    edge.start()
    await quick.edge_ready(edge)
    thread.ledger.open("g")
    for viewer in (await run, await watched):
        assert said(viewer.messages) == ["".join(f"{n} " for n in range(40)) + "end"]
        assert len(of_type(viewer.events, "RUN_STARTED")) == 1
    assert len(thread.ledger.read("model")) == 1


async def test_a_stream_that_is_cut_for_good_is_an_error(quick):
    await quick.start()
    run = tab_of(quick.thread(), patience=300).run(script(["half", gate("g")]))
    await run.until_text("half")
    quick.edges[0].signal(signal.SIGKILL)
    assert (await run.settled()).error.startswith("StreamCutError: Cannot reach the edge")


@pytest.mark.parametrize("flags", [[], ["--install-links"]], ids=["linked", "copied"])
@pytest.mark.slow
async def test_it_installs_from_its_folder(tmp_path, flags):
    source = shutil.copytree(
        ROOT / "clients/js", tmp_path / "js", ignore=shutil.ignore_patterns("node_modules")
    )
    (app := tmp_path / "app").mkdir()
    (app / "package.json").write_text("{}")
    use = 'import { RunwireAgent as A } from "@runwire/client"; console.log(new A({url: "u"}).url)'
    install = ["npm", "install", "--no-audit", "--prefer-offline", *flags, source]
    for command in (install, ["node", "--input-type=module", "--eval", use]):
        process = Process(tmp_path, command, cwd=app)
        assert await process.exited(150) == 0, process.output
    assert process.output == "u\n"
