"""What the LangGraph API's frames cost: in the store, and for many viewers."""

import asyncio
import json
import uuid

from bench.figures import median, samples
from bench.langgraph_api import post, run_body, wait
from bench.reply import Reply
from bench.servers import AGENTS, in_turns, megabytes, runwire
from bench.viewers import watching
from tests.agents.growing import noise
from tests.support.network import stored_bytes
from tests.support.processes import eventually

SERVED = (*AGENTS, "looping=tests.agents.growing:looping")
API = {"RUNWIRE_LANGGRAPH_API": "true"}
VIEWERS = 200


async def start(ours, thread, body):
    """Give the path of a new run."""
    run = await post(ours, f"/threads/{thread}/runs", body | {"if_not_exists": "create"})
    return f"/threads/{thread}/runs/{json.loads(run)['run_id']}"


async def stored(report, options):
    report.table("Bytes stored", "MB", "Ratio", "Target")
    async with runwire(*SERVED, **API) as ours:

        async def total():
            await asyncio.sleep(1)  # A snapshot follows the end of its run.
            return (await stored_bytes(ours.stack.nats.url)).total() / 1e6

        before = await total()
        run = await start(ours, uuid.uuid4(), run_body("200 20000", "looping"))
        async with ours.http.get(f"{ours.url}{run}/join") as response:
            assert len((await response.json())["messages"]) == 201
        size = await total() - before
        title = "A default `runs.create` of 200 steps of 20 KB, to its messages"
        report.judged(title, [size], value=size / 4, most=5)
        thread, sizes = uuid.uuid4(), [await total()]
        for turn in range(200):
            values = await wait(ours, f"{Reply()} {noise(turn, 20_000)}", thread=thread)
            sizes += [await total()] if turn % 100 == 99 else []
        assert any("conversation_history" in path for path in values["files"])
        first, second = sizes[1] - sizes[0], sizes[2] - sizes[1]
        title = "A Deep Agent's turns 100 to 200 of 20 KB, to turns 0 to 100"
        report.judged(title, f"{second:.1f} and {first:.1f}", value=second / first, most=1.2)


async def viewers(report, options):
    found = samples()
    async with runwire(*SERVED, **API) as ours:
        grown = await memory_for_large_state(ours)
        for play in in_turns([live_over_agui, live_frames], options.rounds):
            async with ours.metered() as used:
                await play(ours, uuid.uuid4())
            found["edge"][play].append(used["edge"])
    agui, frames = found["edge"][live_over_agui], found["edge"][live_frames]
    report.table(f"{VIEWERS} viewers of one run", "Measured", "Judged", "Target")
    report.judged(
        "Edge memory for a `values` run with 2 MB of state (MB more)", "", value=grown, most=150
    )
    report.row("Edge CPU for 250 live tokens over AG-UI (s)", agui, "", "")
    report.judged(
        "The same in `messages-tuple`", frames, value=median(frames) / median(agui), most=1.3
    )


async def memory_for_large_state(ours):
    thread, edge = uuid.uuid4(), ours.parts["edge"]
    await wait(ours, "1 2000000", "looping", thread)
    before = most = megabytes(edge)
    run = await start(ours, thread, run_body("10 100", "looping"))

    async def view(number):
        await asyncio.sleep(number * 0.01)
        async with ours.http.get(f"{ours.url}{run}/stream") as response:
            return sum([len(chunk) async for chunk in response.content.iter_any()])

    views = asyncio.gather(*map(view, range(VIEWERS)))
    while not (await asyncio.wait([views], timeout=0.05))[0]:
        most = max(most, megabytes(edge))
    assert min(views.result()) == max(views.result()) > 11 * 2_000_000
    return most - before


PACED = Reply(250, 0.02)


async def live_over_agui(ours, thread):
    await ours.run(Reply(), thread=str(thread))
    async with watching([f"{ours.url}/agents/bench/threads/{thread}/events"] * VIEWERS) as sockets:
        await ours.run(PACED, thread=str(thread))
        await eventually(lambda: all(socket.finished == 2 for socket in sockets))


async def live_frames(ours, thread):
    await wait(ours, Reply(), thread=thread)
    run = await start(ours, thread, run_body(PACED) | {"stream_mode": "messages-tuple"})
    async with watching([f"{ours.url}{run}/stream"] * VIEWERS) as sockets:
        await eventually(lambda: all(socket.is_over for socket in sockets))
