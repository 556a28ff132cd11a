"""One JSON-RPC request to one agent."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from a2a.types import a2a_pb2 as a2a
from a2a.utils.errors import TaskNotFoundError
from aiohttp import web
from google.protobuf.message import Message

from runwire.core.chains import Chain
from runwire.errors import Refusal, quote
from runwire.storage.catalog.agents import AgentInfo
from runwire.storage.catalog.assistants import Assistant
from runwire_edge.api.a2a.tasks import TaskId
from runwire_edge.api.a2a.wire import as_json, error
from runwire_edge.api.chains.calling import chain_in, reading
from runwire_edge.api.http.jsonrpc import Json, RequestId, invalid_params, result_response
from runwire_edge.api.http.params import CALLER, EDGE
from runwire_edge.threads.thread_access import ThreadAccess


async def find_agent(request: web.Request, name: str) -> tuple[AgentInfo, Assistant | None]:
    """As on LangGraph's server, the name can also be the id of an assistant."""
    edge = request.app[EDGE]
    try:
        return await edge.agents.get(name), None
    except Refusal as refusal:
        if refusal.code != "unknown_agent":
            raise
        try:
            assistant = await edge.assistants.read(request[CALLER], name, for_run=True)
        except Refusal as second:
            raise (refusal if second.code == "unknown_assistant" else second) from None
    return await edge.agents.get(assistant.current.agent), assistant


@dataclass(frozen=True)
class Call:
    request: web.Request
    id: RequestId
    params: Json
    agent: AgentInfo
    assistant: Assistant | None

    def respond(self, result: Message) -> web.Response:
        return result_response(self.id, as_json(result))

    @asynccontextmanager
    async def task(self, text: str) -> AsyncIterator[tuple[ThreadAccess, Chain]]:
        """Open the task with this id. Another user's is refused like a missing one."""
        if not text:
            raise invalid_params("The id of the task is missing.")
        task_id, longest = TaskId.parse(text), self.request.app[EDGE].settings.max_id_length
        unknown = error(TaskNotFoundError, f"There is no task {quote(text)} that you can see.")
        if not 0 < len(task_id.thread_id) <= longest:
            raise unknown
        try:
            async with reading(self.request, self.agent, task_id.thread_id) as access:
                yield access, chain_in(access, task_id.run_id)
        except Refusal as refusal:
            raise (unknown if refusal.status == 404 else refusal) from None


def history_length(
    sent: a2a.SendMessageConfiguration | a2a.GetTaskRequest | a2a.ListTasksRequest,
) -> int | None:
    length = sent.history_length if sent.HasField("history_length") else None
    if length is not None and length < 0:
        raise invalid_params("`historyLength` cannot be negative.")
    return length
