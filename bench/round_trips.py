"""How many round trips to NATS follow one another, from how a delay on the link slows a run."""

import asyncio
import uuid
from contextlib import asynccontextmanager, suppress

from bench.figures import median
from bench.reply import Reply
from bench.servers import AGENTS, runwire

ONE_WAY = 0.025
CALLS = 5


@asynccontextmanager
async def slow_link(port):
    """Gives the URL of a proxy that delays each direction, and keeps all bytes in flight."""
    loop, writers = asyncio.get_running_loop(), []

    async def forward(reader, writer):
        delayed = asyncio.Queue()

        async def deliver():
            while True:
                due, data = await delayed.get()
                await asyncio.sleep(due - loop.time())
                writer.write(data)

        delivering = asyncio.create_task(deliver())
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                delayed.put_nowait((loop.time() + ONE_WAY, data))
        delivering.cancel()

    async def accept(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        writers.extend([writer, far_writer])
        await asyncio.gather(forward(reader, far_writer), forward(far_reader, writer))

    server = await asyncio.start_server(accept, "127.0.0.1", 0)
    yield f"nats://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    server.close()
    for writer in writers:
        writer.close()


async def first_tokens(ours, rounds):
    """Seconds on a new thread, on a thread that goes on, and after tool calls."""
    thread = uuid.uuid4().hex
    await ours.load(Reply(), thread=thread)
    return [
        median(await ours.load(reply, waves=2 * rounds, thread=name))
        for reply, name in ((Reply(), ""), (Reply(), thread), (Reply(calls=CALLS), ""))
    ]


async def measure(report, options):
    async with runwire() as ours, slow_link(ours.stack.nats.port) as url:
        near = await first_tokens(ours, options.rounds)
        ours.parts["worker"].kill()
        await ours.stack.add_worker(*AGENTS, env={"RUNWIRE_NATS": url})
        ours.url = (await ours.stack.add_edge(env={"RUNWIRE_NATS": url})).url
        far = await first_tokens(await ours.warm_up(), options.rounds)
    new, later, tools = ((b - a) / (2 * ONE_WAY) for a, b in zip(near, far, strict=True))
    report.table("Round trips to NATS in a row", "Measured", "Target")
    report.judged("To the first token of a new thread", value=round(new), most=7)
    report.judged("To the first token of a later turn", value=round(later), most=7)
    report.judged("For each tool step", value=round((tools - new) / CALLS), most=5)
