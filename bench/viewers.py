"""Many viewers of one run, and many that only wait."""

import asyncio
import pickle
import sys
import uuid
from contextlib import asynccontextmanager

from yarl import URL

from bench.figures import median
from bench.reply import Reply
from bench.seed_store import broker, copy_thread
from bench.servers import Server, megabytes, runwire
from tests.support.processes import Process, eventually, free_port

IDLE = 10_000


class Socket(asyncio.Protocol):
    """A viewer that is cheap enough to have thousands of."""

    def __init__(self):
        self.size, self.finished, self.is_over = 0, 0, False

    def data_received(self, data):
        self.size += len(data)
        self.finished += data.count(b"RUN_FINISHED")
        self.is_over = data.endswith(b"0\r\n\r\n")


@asynccontextmanager
async def watching(urls):
    loop, open_now = asyncio.get_running_loop(), []
    try:
        for url in map(URL, urls):
            open_now.append(await loop.create_connection(Socket, url.host, url.port))
            open_now[-1][0].write(f"GET {url.path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
            if len(open_now) % 50 == 0:
                await eventually(lambda: all(socket.size for _, socket in open_now[-50:]))
        yield [socket for _, socket in open_now]
    finally:
        for transport, _ in open_now:
            transport.abort()


async def measure(report, options):
    report.table("Viewers", "Measured", "Judged", "Target")
    async with runwire() as ours:
        port, recording = free_port(), ours.stack.folder / "frames"
        command = [sys.executable, "-um", "bench.fanout", port, recording]
        server = ours.stack.keep(Process(ours.stack.folder, command))
        await server.says("Running on")
        bare = Server("bare", f"http://127.0.0.1:{port}", {"edge": server}, ours.http)
        pairs = [await fan_out(ours, bare, recording) for _ in range(options.rounds)]
    edge, plain = map(list, zip(*pairs, strict=True))
    report.row("1,000 viewers of 250 tokens: a bare aiohttp server's CPU (s)", plain, "", "")
    report.judged("The edge's, and its ratio", edge, value=median(edge) / median(plain), most=1.5)
    title, note = "10,000 idle viewers of {} (KB each)".format, "No NATS consumer"
    report.judged(title("100 threads"), note, value=await idle(100, stored=True), most=30)
    report.judged(title("a new thread each"), note, value=await idle(IDLE, stored=False), most=30)
    # A watched thread's messages are held too, and they can be of any size.
    report.row(title("a thread each, with its one turn"), note, [await idle(IDLE, stored=True)], "")


async def fan_out(ours, bare, recording):
    thread = uuid.uuid4().hex
    await ours.run(Reply(), thread=thread)
    async with watching([f"{ours.url}/agents/bench/threads/{thread}/events"] * 1000) as sockets:
        await eventually(lambda: all(socket.finished == 1 for socket in sockets))
        async with ours.metered() as used:
            seen, _ = await ours.run(Reply(250, 0.02), thread=thread)
            await eventually(lambda: all(socket.finished == 2 for socket in sockets))
    recording.write_bytes(pickle.dumps([(at - seen.began, chunk) for at, chunk in seen.chunks]))
    async with watching([f"{bare.url}/events"] * 1000) as sockets, bare.metered() as plain:
        await bare.http.post(f"{bare.url}/play")
        await eventually(lambda: all(socket.finished for socket in sockets))
    return used["edge"], plain["edge"]


async def idle(threads, *, stored):
    async with runwire() as ours, broker(ours.stack) as nats:
        ids = await copy_thread(ours, nats, Reply(50), threads) if stored else range(threads)
        urls = [f"{ours.url}/agents/bench/threads/{ids[n % threads]}/events" for n in range(IDLE)]
        memory, consumers = megabytes(ours.parts["edge"]), await count_consumers(nats)
        async with watching(urls) as sockets:
            await eventually(lambda: all(socket.finished == stored for socket in sockets))
            grown = megabytes(ours.parts["edge"]) - memory
            # The index has a consumer for a while, as it catches up on the copied threads.
            assert await count_consumers(nats) <= consumers + 1
            return grown * 1e3 / IDLE


async def count_consumers(nats):
    return (await nats.jetstream().account_info()).consumers
