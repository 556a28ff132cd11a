"""As much of an editor as it takes to stop at a line, by the Debug Adapter Protocol."""

import asyncio
import itertools
import json


class Debugger:
    def __init__(self, port):
        self._port, self._numbers, self._unread = port, itertools.count(1), []

    async def __aenter__(self):
        self._reader, self._writer = await asyncio.open_connection("127.0.0.1", self._port)
        return self

    async def __aexit__(self, *error):
        self._writer.close()
        await self._writer.wait_closed()

    async def attach(self, file, line):
        await self.ask("initialize", adapterID="python", linesStartAt1=True, pathFormat="path")
        self._send("attach", {"justMyCode": True})  # It is answered after the configuration.
        await self.event("initialized")
        await self.ask("setBreakpoints", source={"path": str(file)}, breakpoints=[{"line": line}])
        await self.ask("configurationDone")

    async def ask(self, command, **arguments):
        answer = await self._next("request_seq", self._send(command, arguments))
        assert answer["success"], answer

    async def event(self, name):
        return (await self._next("event", name)).get("body")

    def _send(self, command, arguments):
        number = next(self._numbers)
        request = {"seq": number, "type": "request", "command": command, "arguments": arguments}
        body = json.dumps(request).encode()
        self._writer.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        return number

    async def _next(self, key, value):
        while not (found := [message for message in self._unread if message.get(key) == value]):
            head = await self._reader.readuntil(b"\r\n\r\n")
            self._unread.append(json.loads(await self._reader.readexactly(int(head.split()[1]))))
        self._unread.remove(found[0])
        return found[0]
