"""The methods that an editor calls."""

import logging
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any, cast

from acp import PROTOCOL_VERSION, Agent, RequestError, run_agent
from acp import Client as Editor
from acp import schema as acp

from runwire.client import AsyncClient, Refused, RunwireError
from runwire.errors import quote
from runwire_cli.acp.prompts import Block, content_of
from runwire_cli.acp.session import Session

log = logging.getLogger("runwire.acp")

_NOT_FOUND, _INVALID_PARAMS, _INTERNAL_ERROR = -32002, -32602, -32603
_CODES = {400: _INVALID_PARAMS, 401: -32000, 404: _NOT_FOUND, 413: _INVALID_PARAMS}


async def serve(client: AsyncClient, agent: str, context: Mapping[str, Any]) -> None:
    # The package answers "method not found" for each optional method that an agent lacks.
    await run_agent(cast(Agent, RemoteAgent(client, agent, context)))


class RemoteAgent:
    def __init__(self, client: AsyncClient, agent: str, context: Mapping[str, Any]) -> None:
        self._client, self._agent, self._context = client, client.agent(agent), context
        self._sessions: dict[str, Session] = {}
        self._editor: Editor

    def on_connect(self, conn: Editor) -> None:
        self._editor = conn

    async def initialize(self, protocol_version: int, **_: Any) -> acp.InitializeResponse:
        takes = acp.PromptCapabilities(image=True, audio=True, embedded_context=True)
        return acp.InitializeResponse(
            protocol_version=PROTOCOL_VERSION,
            agent_capabilities=acp.AgentCapabilities(load_session=True, prompt_capabilities=takes),
            agent_info=acp.Implementation(
                name="runwire", title=self._agent.name, version=version("runwire")
            ),
        )

    async def new_session(
        self, cwd: str, mcp_servers: Sequence[Any] | None = None, **_: Any
    ) -> acp.NewSessionResponse:
        with _as_request_errors():
            names = [agent["name"] for agent in await self._client.agents()]
        if self._agent.name not in names:
            message = (
                f"The edge has no agent {quote(self._agent.name)}. It has: {', '.join(names)}."
            )
            raise RequestError(_NOT_FOUND, message)
        session = self._new(str(uuid.uuid4()), mcp_servers)
        self._sessions[session.id] = session
        return acp.NewSessionResponse(session_id=session.id)

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: Sequence[Any] | None = None, **_: Any
    ) -> acp.LoadSessionResponse:
        session = self._new(session_id, mcp_servers)
        with _as_request_errors():
            await session.load()
        self._sessions[session_id] = session
        return acp.LoadSessionResponse()

    async def prompt(self, session_id: str, prompt: list[Block], **_: Any) -> acp.PromptResponse:
        if session_id not in self._sessions:
            raise RequestError(_NOT_FOUND, f"Start or load the session {quote(session_id)} first.")
        if not prompt:
            raise RequestError(_INVALID_PARAMS, "The prompt is empty.")
        with _as_request_errors():
            reason = await self._sessions[session_id].prompt(content_of(prompt))
        return acp.PromptResponse(stop_reason=reason)

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session := self._sessions.get(session_id):
            session.cancel()

    def _new(self, thread_id: str, mcp_servers: Sequence[Any] | None) -> Session:
        if mcp_servers:
            log.warning("The agent runs on a worker, so it does not get the editor's MCP servers.")
        return Session(self._editor, self._agent, thread_id, self._context)


@contextmanager
def _as_request_errors() -> Iterator[None]:
    try:
        yield
    except RunwireError as error:
        code = _CODES.get(error.status if isinstance(error, Refused) else 0, _INTERNAL_ERROR)
        raise RequestError(code, str(error), {"code": error.code}) from None
