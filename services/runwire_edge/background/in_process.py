"""Sends an HTTP request to an aiohttp server of this process, over a pair of sockets."""

import asyncio
import socket

import h11
from aiohttp import web

_PIECE_BYTES = 256 << 10


class InProcessResponse:
    """Close it when it is done with. If it has not ended, the server sees its client leave."""

    status: int
    headers: list[tuple[str, str]]

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, parser: h11.Connection
    ) -> None:
        self._reader, self._writer, self._parser = reader, writer, parser
        self._has_ended = False

    @property
    def is_streamed(self) -> bool:
        return any(name.lower() == "transfer-encoding" for name, _ in self.headers)

    async def read_start(self) -> None:
        while not isinstance(start := await self._next_event(), h11.Response):
            pass  # A response such as "100 Continue" comes before the real one.
        self.status = start.status_code
        self.headers = [
            (name.decode(), value.decode()) for name, value in start.headers.raw_items()
        ]

    async def read(self) -> bytes:
        """The next piece of the body, or no bytes at its end. Raises `ConnectionError` if cut."""
        if not self._has_ended and isinstance(event := await self._next_event(), h11.Data):
            return bytes(event.data)
        self._has_ended = True
        return b""

    async def read_all(self) -> bytes:
        pieces = []
        while piece := await self.read():
            pieces.append(piece)
        return b"".join(pieces)

    def close(self) -> None:
        self._writer.transport.abort()

    async def _next_event(self) -> object:
        try:
            while (event := self._parser.next_event()) is h11.NEED_DATA:
                self._parser.receive_data(await self._reader.read(_PIECE_BYTES))
        except h11.RemoteProtocolError as error:
            raise ConnectionResetError(str(error)) from None
        return event


async def request_in_process(
    server: web.Server, method: str, target: str, headers: dict[str, str], body: bytes
) -> InProcessResponse:
    """Return once the response has begun."""
    parser = h11.Connection(h11.CLIENT)
    headers = headers | {"Host": "api", "Content-Length": str(len(body))}
    fields = [(name.encode(), value.encode()) for name, value in headers.items()]
    request = parser.send(h11.Request(method=method, target=target, headers=fields))
    near, far = socket.socketpair()
    await asyncio.get_running_loop().connect_accepted_socket(server, far)
    reader, writer = await asyncio.open_connection(sock=near, limit=_PIECE_BYTES)
    response = InProcessResponse(reader, writer, parser)
    try:
        writer.write(request + parser.send(h11.Data(body)) + parser.send(h11.EndOfMessage()))
        await response.read_start()
    except BaseException:
        response.close()
        raise
    return response
