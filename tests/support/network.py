"""Watching and breaking what goes to a test's own nats-server."""

import asyncio
import base64
import json
import re
from collections import Counter
from contextlib import asynccontextmanager, suppress

import nats


class FaultyProxy:
    """A TCP proxy to a server that can be pulled, or made to lose the next answer to a write."""

    def __init__(self, server, version=None, delay=0):
        self.bytes_from_server = 0
        self._delay = delay
        self._version = version
        self._port = server.port
        self._plugged = True
        self._open = asyncio.Event()
        self._open.set()
        self._writers = set()
        self._pipes = set()
        self._cut_after = None

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        self.url = f"nats://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *error):
        self._server.close()
        self.pull()
        await asyncio.gather(*self._pipes)

    def pull(self):
        self._plugged = False
        self._drop()

    def plug(self):
        self._plugged = True

    async def partition(self, seconds):
        """Pass nothing on for a while, and close nothing. What was sent arrives late."""
        self._open.clear()
        try:
            await asyncio.sleep(seconds)
        finally:
            self._open.set()

    def lose_answer_to(self, text):
        """Pass on the next write that holds a text, then drop the connections."""
        self._cut_after = text

    @property
    def armed(self):
        return self._cut_after is not None

    def _drop(self):
        for writer in self._writers:
            writer.close()
        self._writers.clear()

    async def _accept(self, reader, writer):
        self._pipes.add(asyncio.current_task())
        if not self._plugged:
            return writer.close()
        try:
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._port)
        except OSError:
            return writer.close()
        self._writers |= {writer, far_writer}
        return await asyncio.gather(
            self._pipe(reader, far_writer, True), self._pipe(far_reader, writer, False)
        )

    async def _pipe(self, reader, writer, outgoing):
        with suppress(OSError):
            while (data := await reader.read(1 << 16)) and not writer.is_closing():
                if self._version and data.startswith(b"INFO "):
                    data = re.sub(
                        rb'"version":"[^"]*"', b'"version":"%b"' % self._version.encode(), data
                    )
                self.bytes_from_server += 0 if outgoing else len(data)
                await self._open.wait()
                if self._delay:
                    await asyncio.sleep(self._delay)
                writer.write(data)
                if outgoing and self._cut_after and self._cut_after in data:
                    self._cut_after = None
                    self._drop()
        writer.close()


async def jetstream(url, name, body=None):
    client = await nats.connect(url.split(","))
    try:
        return await ask(client, name, body)
    finally:
        await client.close()


async def ask(client, name, body=None):
    data = json.dumps(body).encode() if body else b""
    return json.loads((await client.request(f"$JS.API.{name}", data, timeout=5)).data)


async def stored(url, kind):
    """Every message of a stream, as (subject, headers, body)."""
    return [message[1:] for message in await numbered(url, kind)]


async def numbered(url, kind, subjects=">"):
    client, found, seq = await nats.connect(url), [], 0
    try:
        while True:
            query = {"seq": seq + 1, "next_by_subj": f"runwire.{kind}.{subjects}"}
            message = (await ask(client, f"STREAM.MSG.GET.runwire_{kind}", query)).get("message")
            if message is None:
                return found
            lines = base64.b64decode(message["hdrs"]).decode().split("\r\n")
            headers = dict(line.split(": ", 1) for line in lines if ": " in line)
            seq, body = message["seq"], base64.b64decode(message.get("data", ""))
            found.append((seq, message["subject"], headers, body))
    finally:
        await client.close()


async def stored_bytes(url):
    """What each of Runwire's streams holds, by its kind."""
    streams = (await jetstream(url, "STREAM.LIST"))["streams"]
    return Counter(
        {s["config"]["name"].removeprefix("runwire_"): s["state"]["bytes"] for s in streams}
    )


@asynccontextmanager
async def messages_to_nats(url):
    """Gives a list, which holds the subjects of what clients sent meanwhile once it has ended."""
    client, subjects = await nats.connect(url), []
    from_server = ("_INBOX.", "$JS.EVENT.", "runwire.log.", "runwire.live")

    async def note(message):
        if not (message.subject.startswith(from_server) or message.reply.startswith("$JS.ACK.")):
            subjects.append(message.subject)

    await client.subscribe(">", cb=note)
    await client.flush()
    try:
        yield subjects
        seen = -1
        while seen < len(subjects):  # Acknowledgements and purges follow a run's last event.
            seen = len(subjects)
            await asyncio.sleep(0.1)
    finally:
        await client.close()
