"""The LangGraph API beside `langgraph dev`, and what crons cost."""

import asyncio
import itertools
import json
import time
import uuid
from datetime import datetime

import aiohttp
import msgspec

from bench.figures import median, samples
from bench.reply import Reply, check
from bench.servers import Server, in_turns, runwire
from tests.support.network import messages_to_nats
from tests.support.processes import ROOT, Process, eventually, free_port

# What `LangGraphAgent` asks for.
ADAPTER = ["events", "values", "updates", "messages-tuple"]
CHAT = ["messages-tuple", "values"]
# The load, what one unit of it is in seconds of CPU, and the target as a share of the other's.
LOADS = {
    "CPU per token, `messages-tuple` (µs)": ((Reply(500), ["messages-tuple"], 1, 10), 200, 0.5),
    "CPU per token, modes of `LangGraphAgent` (µs)": ((Reply(500), ADAPTER, 1, 10), 200, 1 / 3),
    "CPU per minimal turn, one at a time (ms)": ((Reply(), CHAT, 8, 1), 1e3 / 8, 0.9),
    "CPU per minimal turn, ten at once (ms)": ((Reply(), CHAT, 3, 10), 1e3 / 30, 0.9),
}
OFFLINE = {"LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "true"}


async def post(server, path, body):
    async with server.http.post(server.url + path, json=body) as response:
        return await response.read()


def run_body(prompt, agent="bench"):
    return {
        "assistant_id": agent,
        "input": {"messages": [{"role": "user", "content": str(prompt)}]},
    }


async def is_served(server):
    async with server.http.get(server.url + "/info", raise_for_status=False) as response:
        return response.status == 200


async def wait(server, prompt, agent="bench", thread=None):
    body = run_body(prompt, agent) | {"if_not_exists": "create"}
    return json.loads(await post(server, f"/threads/{thread or uuid.uuid4()}/runs/wait", body))


async def waits(server, count):
    for _ in range(count):
        check(str(Reply()), (await wait(server, Reply()))["messages"][-1]["content"])


async def turn(server, reply, modes):
    thread = json.loads(await post(server, "/threads", {}))["thread_id"]
    body = run_body(reply) | {"stream_mode": modes}
    lines = (await post(server, f"/threads/{thread}/runs/stream", body)).splitlines()
    pairs = itertools.pairwise(lines)
    tuples = [msgspec.json.decode(data[6:]) for event, data in pairs if event == b"event: messages"]
    check(str(reply), "".join(message["content"] for message, _ in tuples))


async def load(server, reply, modes, waves, runs):
    for _ in range(waves):
        await asyncio.gather(*(turn(server, reply, modes) for _ in range(runs)))


async def langgraph_dev(ours, program):
    folder, port = ours.stack.folder, free_port()
    project = {"dependencies": ["."], "graphs": {"bench": "./served.py:graph"}}
    (folder / "langgraph.json").write_text(json.dumps(project))
    (folder / "served.py").write_text("from bench.agent import agent\ngraph = agent()")
    command = [program, "dev", "--port", port, "--no-browser", "--no-reload"]
    command += ["--n-jobs-per-worker", "10", "--server-log-level", "error"]
    env = OFFLINE | {"PYTHONPATH": str(ROOT), "LOG_LEVEL": "ERROR"}
    process = ours.stack.keep(Process(folder, command, env, cwd=folder))
    theirs = Server("langgraph dev", f"http://127.0.0.1:{port}", {"all": process}, ours.http)
    await until_it_answers(theirs)
    return theirs


async def until_it_answers(theirs):
    async def answers():
        try:
            return await post(theirs, "/assistants/search", {"graph_id": "bench"}) != b"[]"
        except (OSError, aiohttp.ClientError):
            return False

    await eventually(answers, 90)


async def measure(report, options):
    assert options.langgraph, "name the `langgraph` command with --langgraph"
    totals = samples()
    async with runwire(RUNWIRE_LANGGRAPH_API="true") as ours:
        servers = [ours, await langgraph_dev(ours, options.langgraph)]
        await asyncio.gather(*(load(one, Reply(50), ADAPTER, 1, 5) for one in servers))
        for title, (work, unit, _) in LOADS.items():
            for one in in_turns(servers, options.rounds):
                async with one.metered() as used:
                    await load(one, *work)
                totals[title][one.name].append(used.total() * unit)
    report.table("Median (least to most)", "Runwire", "`langgraph dev`", "Share", "Target")
    for title, by_name in totals.items():
        series = [by_name[one.name] for one in servers]
        share = median(series[0]) / median(series[1])
        report.judged(title, *series, value=share, most=round(LOADS[title][2], 2))


async def turns(report, options):
    """A minimal turn on this API, beside one over AG-UI in the same deployment."""
    found, counts = samples(), samples()
    async with runwire(RUNWIRE_LANGGRAPH_API="true") as ours:
        kinds = {
            "AG-UI": lambda count: ours.load(Reply(), count),
            "`runs.wait` with `if_not_exists`": lambda count: waits(ours, count),
            "`threads.create` and `runs.stream`": lambda count: load(ours, Reply(), CHAT, count, 1),
        }
        for name in in_turns(list(kinds), options.rounds):
            async with messages_to_nats(ours.stack.nats.url) as subjects:
                await kinds[name](20)
            counts["all"][name].append(len(subjects) / 20)
            async with ours.metered() as used:
                await kinds[name](50)
            found["all"][name].append(used.total() * 1e3 / 50)
    report.table("A minimal turn", "CPU (ms)", "Messages to NATS")
    for name in kinds:
        report.row(name, found["all"][name], counts["all"][name])
    agui, waiting, _ = (median(found["all"][name]) for name in kinds)
    report.table("The LangGraph API", "Judged", "Target")
    report.judged("CPU of `runs.wait`, to AG-UI's turn", value=waiting / agui, most=1.1)
    with_create = median(counts["all"][[*kinds][-1]])
    report.judged("Messages to NATS for a turn with `threads.create`", value=with_create, most=30)


async def crons(report, options):
    async with runwire(RUNWIRE_LANGGRAPH_API="true") as ours:
        body = {"assistant_id": "bench", "input": {"messages": [str(Reply())]}}
        for _ in range(200):
            never_now = body | {"schedule": "0 0 29 2 *"}
            await asyncio.gather(*(post(ours, "/runs/crons", never_now) for _ in range(50)))
        await asyncio.sleep(1)
        async with ours.metered() as used:
            await asyncio.sleep(15)
        thread = "/threads/" + json.loads(await post(ours, "/threads", {}))["thread_id"]
        await post(ours, thread + "/runs/crons", body | {"schedule": "* * * * * */2"})
        began = time.time()
        await asyncio.sleep(10.5)
        async with ours.http.get(f"{ours.url}{thread}/runs") as response:
            times = [datetime.fromisoformat(r["created_at"]) for r in await response.json()]
    assert len(times) >= (time.time() - began) // 2 - 1
    report.table("With 10,000 crons that are not due", "Measured", "Target")
    report.judged("CPU of an idle edge (% of a core)", value=used["edge"] / 15.2 * 100, most=1)
    late = max(at.timestamp() % 2 for at in times)
    report.judged("From a due time to its run, at worst (ms)", value=late * 1e3, most=1000)
