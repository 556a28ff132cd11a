"""Serves one WebSocket to an ASGI application, as uvicorn does."""

import asyncio
from typing import Any

from aiohttp import WSCloseCode, WSMsgType, web

from runwire.tasks import Tasks
from runwire_edge.api.project_app.http_exchange import (
    Message,
    call_logged,
    headers_of,
    server_error,
)

# The code that stands for a close frame with none.
_NO_STATUS = 1005
_PING_EVERY = 20.0


class ClientGone(OSError):
    """ASGI has `send` raise an `OSError` once a socket is closed."""


def is_websocket(request: web.Request) -> bool:
    """Firefox sends `Connection: keep-alive, Upgrade`."""
    wants = _listed(request, "Connection")
    return (
        "upgrade" in map(str.lower, wants)
        and request.headers.get("Upgrade", "").lower() == "websocket"
    )


def as_websocket(scope: Message, request: web.Request) -> Message:
    return {key: value for key, value in scope.items() if key != "method"} | {
        "type": "websocket",
        "scheme": "wss" if request.secure else "ws",
        "subprotocols": _listed(request, "Sec-WebSocket-Protocol"),
        "extensions": {"websocket.http.response": {}},
    }


def _listed(request: web.Request, header: str) -> list[str]:
    items = ",".join(request.headers.getall(header, ())).split(",")
    return [item.strip() for item in items if item.strip()]


class WebSocketExchange:
    def __init__(self, request: web.Request) -> None:
        self._request = request
        self._answer: asyncio.Future[web.StreamResponse] = asyncio.Future()
        """To the handshake: the socket, or a refusal."""
        self._socket: web.WebSocketResponse | None = None
        self._denial = web.Response(status=403)
        self._denial_body = b""
        self._incoming: asyncio.Queue[Message] = asyncio.Queue()
        self._incoming.put_nowait({"type": "websocket.connect"})
        self._taken = asyncio.Event()
        self._closing: Message | None = None
        """The last message that the application gets, once the socket is closed."""

    async def serve(self, app: Any, scope: Message, tasks: Tasks) -> web.StreamResponse:
        tasks.start("serve a project's WebSocket", self._run(app, scope))
        try:
            answer = await self._answer
            if self._socket is not None:
                await self._read(self._socket)
            return answer
        finally:
            self._note_closed(WSCloseCode.ABNORMAL_CLOSURE)

    async def _run(self, app: Any, scope: Message) -> None:
        succeeded = await call_logged(app, scope, self._receive, self._send)
        if not self._answer.done():
            self._answer.set_result(server_error())
        elif self._socket is not None and not self._closing:
            await self._close(
                self._socket, WSCloseCode.OK if succeeded else WSCloseCode.INTERNAL_ERROR
            )

    async def _read(self, socket: web.WebSocketResponse) -> None:
        """Read ahead by one message, so that pings are answered while the application is busy."""
        while (message := await socket.receive()).type in (WSMsgType.TEXT, WSMsgType.BINARY):
            while not (self._incoming.empty() or self._closing):
                self._taken.clear()
                await self._taken.wait()
            kind = "text" if message.type is WSMsgType.TEXT else "bytes"
            self._incoming.put_nowait({"type": "websocket.receive", kind: message.data})
        if message.type is WSMsgType.CLOSE:
            self._note_closed(message.data or _NO_STATUS, message.extra or "")

    def _note_closed(self, code: int, reason: str = "") -> None:
        if self._closing is None:
            self._closing = {"type": "websocket.disconnect", "code": int(code), "reason": reason}
            self._incoming.put_nowait(self._closing)
            self._taken.set()

    async def _close(self, socket: web.WebSocketResponse, code: int, reason: str = "") -> None:
        self._note_closed(code, reason)
        await socket.close(code=code, message=reason.encode())

    async def _receive(self) -> Message:
        if self._closing and self._incoming.empty():
            return self._closing
        message = await self._incoming.get()
        self._taken.set()
        return message

    async def _send(self, message: Message) -> None:
        if self._closing:
            raise ClientGone
        if (socket := self._socket) is None:
            return await self._answer_handshake(message)
        if message["type"] == "websocket.close":
            return await self._close(socket, message.get("code", 1000), message.get("reason") or "")
        if message.get("text") is not None:
            return await socket.send_str(message["text"])
        return await socket.send_bytes(message["bytes"])

    async def _answer_handshake(self, message: Message) -> None:
        match message["type"]:
            case "websocket.accept":
                socket = web.WebSocketResponse(
                    protocols=[chosen] if (chosen := message.get("subprotocol")) else [],
                    max_msg_size=self._request.client_max_size,
                    heartbeat=_PING_EVERY,
                )
                socket.headers.extend(headers_of(message))
                await socket.prepare(self._request)
                self._socket = socket
                self._answer.set_result(socket)
            case "websocket.close":
                self._answer.set_result(self._denial)
            case "websocket.http.response.start":
                self._denial = web.Response(status=message["status"], headers=headers_of(message))
            case "websocket.http.response.body":
                self._denial.body = self._denial_body = self._denial_body + message.get("body", b"")
                if not message.get("more_body"):
                    self._answer.set_result(self._denial)
            case other:
                raise RuntimeError(f"A socket that is not accepted cannot take {other}.")
