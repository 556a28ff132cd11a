"""The Node process that runs a graph process's JavaScript graphs.

Each line on their socket is the number of an exchange, a space, and JSON. This side opens an
exchange with one of `child/operations.mjs`. Node sends lists of records until one is "done" or
"failed". An "ask" record calls the checkpointer, the store or the API. Once an exchange is over,
its records are dropped, so nothing that a run does late is stored. An exchange fails if it sends
faster than this side reads, and gets 256 MiB ahead.

If Node dies or stalls, this process exits too. Its supervisor then treats the runs as it does after
any crash.
"""

import asyncio
import itertools
import logging
import os
import shutil
import socket
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Any

import msgspec

from runwire.errors import SetupError
from runwire.tasks import Tasks
from runwire_worker.graphs.node.values import Decoder

log = logging.getLogger("runwire.node")

NodeRecord = list[Any]
Answerer = Callable[[str, list[Any]], Awaitable[Any]]

_MAIN = Path(__file__).parent / "child" / "main.mjs"
_LONGEST_LINE = 1 << 30
_READ_BYTES = 1 << 20
_CRASH_CODE = 70


def node_program(file: Path) -> str:
    if program := shutil.which("node"):
        return program
    raise SetupError(
        f"{file} is JavaScript, and `node` is not on PATH. Install Node.js 20 or newer."
    )


class Exchange:
    """One operation in Node."""

    def __init__(self, node: "NodeProcess", number: int, answer: Answerer | None) -> None:
        self.values = Decoder()
        self.result: Any = None
        self.lines: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._node, self._number, self._answer = node, number, answer

    def send(self, message: dict[str, Any]) -> None:
        self._node.write(b"%d %b\n" % (self._number, msgspec.json.encode(message)))

    async def records(self, request: dict[str, Any]) -> AsyncGenerator[NodeRecord, None]:
        """Yield what is no question. Raises the operation's error. Closing it aborts."""
        self._node.exchanges[self._number] = self
        try:
            self.send(request)
            while line := await self.lines.get():
                for record in self.values.decode(line):
                    if record[0] == "done":
                        self.result = record[1]
                        await self._settled()
                        return
                    if record[0] == "failed":
                        await self._settled()
                        raise self.values.error(record[1])
                    if record[0] == "ask":
                        self._node.tasks.start("answer Node", self._reply(*record[1:]))
                    else:
                        yield record
            raise SetupError("Node.js has stopped. Its output is above.")
        finally:
            del self._node.exchanges[self._number]
            self.send({"abort": True})

    async def _settled(self) -> None:
        """Let the writes that came in the same line begin."""
        await asyncio.sleep(0)

    async def _reply(self, number: int, method: str, arguments: list[Any]) -> None:
        assert self._answer is not None
        try:
            reply = {"value": await self._answer(method, arguments)}
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {error}"}
        if number:
            self.send({"answer": number, **reply})


class NodeProcess:
    def __init__(self) -> None:
        self.exchanges: dict[int, Exchange] = {}
        self.tasks = Tasks()
        self._numbers = itertools.count()
        self._is_serving = False
        self._process: asyncio.subprocess.Process
        self._writer: asyncio.StreamWriter

    async def start(self, program: str, folder: Path) -> None:
        """`folder` becomes its working directory, where a tsconfig.json is looked for."""
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = await asyncio.create_subprocess_exec(
                *(program, _MAIN, str(theirs.fileno()), str(os.getpid())),
                cwd=folder,
                pass_fds=[theirs.fileno()],
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
                limit=_LONGEST_LINE,
            )
        reader, self._writer = await asyncio.open_unix_connection(sock=ours, limit=_READ_BYTES)
        for output, level in (
            (self._process.stdout, logging.INFO),
            (self._process.stderr, logging.WARNING),
        ):
            assert output is not None
            self.tasks.start("log the output of Node", _log_lines(output, level))
        self.tasks.start("read from Node", self._read(reader))

    def guard(self, stall_timeout: float) -> None:
        """From now on, this process ends with Node."""
        self._is_serving = True
        self.tasks.start("watch Node", self._watch(stall_timeout))

    async def close(self) -> None:
        self._is_serving = False
        self._kill()
        await self._process.wait()
        await self.tasks.cancel()
        self._writer.close()

    def write(self, line: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(line)

    def exchange(self, answer: Answerer | None = None) -> Exchange:
        return Exchange(self, next(self._numbers), answer)

    async def call(self, request: dict[str, Any], answer: Answerer | None = None) -> Any:
        exchange = self.exchange(answer)
        async with aclosing(exchange.records(request)) as records:
            async for _ in records:
                pass
        return exchange.result

    def tell(self, request: dict[str, Any]) -> None:
        """Start an operation, and drop its answer."""
        self.exchange().send(request)

    async def _read(self, reader: asyncio.StreamReader) -> None:
        with suppress(ConnectionError):
            async for line in _lines(reader):
                number, _, records = line.partition(b" ")
                if exchange := self.exchanges.get(int(number)):
                    exchange.lines.put_nowait(records)
        code = await self._process.wait()
        await asyncio.sleep(0.05)  # Its last output says why.
        if self._is_serving:
            log.error("Node.js has ended with code %d", code)
            os._exit(_CRASH_CODE)
        for exchange in self.exchanges.values():
            exchange.lines.put_nowait(None)

    async def _watch(self, timeout: float) -> None:
        with suppress(TimeoutError):
            while True:
                await asyncio.wait_for(self.call({"operation": "ping"}), timeout)
                await asyncio.sleep(min(1.0, timeout / 4))
        log.error("The event loop of Node.js was blocked for %g s (--stall-timeout)", timeout)
        self._kill()

    def _kill(self) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()


async def _lines(reader: asyncio.StreamReader) -> AsyncIterator[bytes]:
    """Read no faster than the exchanges take their lines, so that the backlog stays in Node."""
    start = bytearray()
    while data := await reader.read(_READ_BYTES):
        *lines, rest = data.split(b"\n")
        for line in lines:
            yield bytes(start + line) if start else line
            start.clear()
        start += rest
        if len(data) == _READ_BYTES:
            await asyncio.sleep(0)


async def _log_lines(output: asyncio.StreamReader, level: int) -> None:
    async for line in output:
        log.log(level, "%s", line.decode(errors="replace").rstrip())
