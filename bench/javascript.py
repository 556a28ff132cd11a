"""A JavaScript graph on Runwire, alone, and on the server of LangGraph's JavaScript CLI."""

import asyncio
import json
import shutil

import psutil

from bench import langgraph_api
from bench.figures import median, samples
from bench.reply import Reply
from bench.servers import Bare, Server, in_turns, runwire
from tests.support.processes import ROOT, Process, free_port

FOLDER = ROOT / "tests/js"
LOADS = {
    "CPU per token, 20 runs flat out (µs)": (Reply(2000), 20),
    "CPU per token, 50 runs at 50 tokens/s (µs)": (Reply(250, 0.02), 50),
}


async def bare_graph(ours):
    port, command = free_port(), ["node", "--import", "tsx", "agents/bench.ts"]
    process = ours.stack.keep(Process(ours.stack.folder, command, {"BARE_PORT": str(port)}, FOLDER))
    await process.says("listening")
    return Bare("Bare graph", f"http://127.0.0.1:{port}", {"all": process}, ours.http)


async def their_server(ours, program):
    folder, port = ours.stack.folder / "project", free_port()
    folder.mkdir()
    shutil.copy(FOLDER / "agents/bench.ts", folder)
    (folder / "node_modules").symlink_to(FOLDER / "node_modules")
    (folder / "package.json").write_text('{"type": "module"}')
    project = {"node_version": "20", "graphs": {"bench": "./bench.ts:bench"}}
    (folder / "langgraph.json").write_text(json.dumps(project))
    command = [program, "dev", "--port", port, "--host", "127.0.0.1", "--no-browser", "-n", "50"]
    process = ours.stack.keep(Process(folder.parent, command, langgraph_api.OFFLINE, folder))
    theirs = Server("LangGraph's CLI", f"http://127.0.0.1:{port}", {"all": process}, ours.http)
    await langgraph_api.until_it_answers(theirs)
    return theirs


async def measure(report, options):
    totals = samples()
    async with runwire("bench=tests/js/agents/bench.ts:bench") as ours:
        servers = [ours, await bare_graph(ours)]
        if options.langgraphjs:
            servers.append(await their_server(ours, options.langgraphjs))

        async def load(one, reply, runs):
            if one in servers[:2]:
                return await one.load(reply, 1, runs)
            return await langgraph_api.load(one, reply, ["messages-tuple"], 1, runs)

        await asyncio.gather(*(load(one, Reply(200), 10) for one in servers))
        for title, (reply, runs) in LOADS.items():
            for one in in_turns(servers, options.rounds):
                async with one.metered() as used:
                    await load(one, reply, runs)
                totals[title][one.name].append(used.total() * 1e6 / reply.tokens / runs)
        # LangGraph's CLI leaves its children running when it is killed.
        for one in servers[2:]:
            for child in psutil.Process(one.parts["all"].pid).children(recursive=True):
                child.kill()
    for other, most in zip(servers[1:], (2, 1), strict=False):
        report.table("A JavaScript graph", "Runwire", other.name, "Ratio", "Target")
        for title, by_name in totals.items():
            series = by_name[ours.name], by_name[other.name]
            report.judged(title, *series, value=median(series[0]) / median(series[1]), most=most)
