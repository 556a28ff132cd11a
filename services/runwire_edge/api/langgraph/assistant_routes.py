"""The routes of assistants, their schemas and their drawing."""

import re
import time
from operator import attrgetter
from typing import Literal

import msgspec
from aiohttp import web

from runwire.agui.input import invalid
from runwire.core.config import admit, parse
from runwire.errors import Refusal
from runwire.rpc.worker_queries import Describe, ask_worker
from runwire.storage.catalog.assistants import AssistantVersion
from runwire_edge.access.caller import Caller
from runwire_edge.access.permissions import Permission
from runwire_edge.api.http.params import CALLER, EDGE, Flag, Text, checked_id, path_id
from runwire_edge.api.http.route_table import RouteTable
from runwire_edge.api.langgraph.answers import (
    ApiAssistant,
    ApiAssistantVersion,
    api_assistant,
    api_version,
)
from runwire_edge.api.langgraph.exchange import (
    Json,
    Limit,
    Offset,
    Selection,
    answer,
    contains,
    new_id,
    page_answer,
    read_body,
)
from runwire_edge.api.langgraph.searching import Searching, ThreadSearchBody
from runwire_edge.catalog.assistants import config_of, mirrored
from runwire_edge.value_checks import check_values

routes = RouteTable()

_ASSISTANT = "/assistants/{assistant_id}"
_THREADS_AT_ONCE = 200
_DELETE_THREADS, _RECURSE, _XRAY = Flag("delete_threads"), Flag("recurse"), Text("xray", 5)


class AssistantWrite(msgspec.Struct, frozen=True):
    graph_id: str | None = None
    assistant_id: str | None = None
    name: str | None = None
    description: str | None = None
    config: Json | None = None
    context: Json | None = None
    metadata: Json | None = None
    if_exists: Literal["raise", "do_nothing"] | None = None

    def changes(self, depth: int) -> Json:
        """The fields of `AssistantVersion` that are set."""
        fields = {"agent": self.graph_id, "name": self.name, "description": self.description}
        values = {"config": self.config, "context": self.context, "metadata": self.metadata}
        check_values("The body", values, depth + 1)
        admit(parse(self.config), lambda _: True)  # It refuses a malformed option.
        return {key: value for key, value in (fields | values).items() if value is not None}


class AssistantSearch(msgspec.Struct, frozen=True):
    graph_id: str | None = None
    name: str | None = None
    metadata: Json | None = None
    limit: Limit = 10
    offset: Offset = 0
    sort_by: Literal["assistant_id", "graph_id", "name", "created_at", "updated_at"] | None = None
    sort_order: Literal["asc", "desc"] | None = None
    select: list[str] | None = None


class VersionSearch(msgspec.Struct, frozen=True):
    metadata: Json | None = None
    limit: Limit = 10
    offset: Offset = 0


class LatestVersion(msgspec.Struct, frozen=True):
    version: int


class Schemas(msgspec.Struct, frozen=True):
    """A schema is null if its type has no JSON Schema."""

    graph_id: str
    input_schema: Json | None
    output_schema: Json | None
    state_schema: Json | None
    config_schema: Json | None
    context_schema: Json | None


class Drawing(msgspec.Struct, frozen=True):
    nodes: list[Json]
    edges: list[Json]


def _named(request: web.Request) -> tuple[Caller, str]:
    return request[CALLER], path_id(request, "assistant_id")


@routes.add(
    "POST /assistants",
    Permission.CREATE_ASSISTANT,
    "Create an assistant",
    {200: ApiAssistant},
    body=AssistantWrite,
)
async def post_assistant(request: web.Request) -> web.Response:
    edge, body = request.app[EDGE], await read_body(request, AssistantWrite)
    if body.graph_id is None:
        raise invalid("`graph_id` is missing.")
    fields: Json = {"name": "Untitled"} | body.changes(edge.settings.max_depth)
    version = mirrored(AssistantVersion(number=1, at=time.time(), **fields), {})
    chosen = checked_id(request, "assistant_id", body.assistant_id or new_id(request))
    if_exists = body.if_exists or ("raise" if body.assistant_id else "do_nothing")
    assistant = await edge.assistants.create(request[CALLER], chosen, version, if_exists)
    return answer(api_assistant(assistant))


async def _matching(request: web.Request, body: AssistantSearch) -> list[ApiAssistant]:
    edge = request.app[EDGE]
    if body.graph_id:
        await edge.agents.get(body.graph_id)
    value: Json = {"graph_id": body.graph_id, "metadata": dict(body.metadata or {})}
    value |= {"limit": body.limit, "offset": body.offset}
    return [
        assistant
        for assistant in map(api_assistant, await edge.assistants.search(request[CALLER], value))
        if (body.graph_id or assistant.graph_id) == assistant.graph_id
        and (body.name or "").casefold() in assistant.name.casefold()
        and contains(assistant.metadata, body.metadata or {})
    ]


@routes.add(
    "POST /assistants/search",
    Permission.SEARCH_ASSISTANTS,
    "Find assistants",
    {200: (list[ApiAssistant], Selection)},
    body=AssistantSearch,
    filters=True,
)
async def search(request: web.Request) -> web.Response:
    body = await read_body(request, AssistantSearch)
    matches = await _matching(request, body)
    if body.sort_by or body.sort_order:
        matches.sort(key=attrgetter(body.sort_by or "created_at"), reverse=body.sort_order != "asc")
    rest = matches[body.offset :]
    return page_answer(rest[: body.limit], body.offset, len(rest) > body.limit, body.select)


@routes.add(
    "POST /assistants/count",
    Permission.SEARCH_ASSISTANTS,
    "Count assistants",
    {200: int},
    body=AssistantSearch,
    filters=True,
)
async def count(request: web.Request) -> web.Response:
    return answer(len(await _matching(request, await read_body(request, AssistantSearch))))


@routes.add(f"GET {_ASSISTANT}", Permission.READ_ASSISTANT, "An assistant", {200: ApiAssistant})
async def get_assistant(request: web.Request) -> web.Response:
    return answer(api_assistant(await request.app[EDGE].assistants.read(*_named(request))))


@routes.add(
    f"PATCH {_ASSISTANT}",
    Permission.UPDATE_ASSISTANT,
    "Give an assistant a new version",
    {200: ApiAssistant},
    body=AssistantWrite,
)
async def patch_assistant(request: web.Request) -> web.Response:
    edge, body = request.app[EDGE], await read_body(request, AssistantWrite)
    changes = body.changes(edge.settings.max_depth)
    return answer(api_assistant(await edge.assistants.update(*_named(request), changes)))


@routes.add(
    f"DELETE {_ASSISTANT}",
    (Permission.DELETE_ASSISTANT, Permission.SEARCH_THREADS, Permission.DELETE_THREAD),
    "Delete an assistant",
    {204: ()},
    _DELETE_THREADS,
)
async def delete_assistant(request: web.Request) -> web.Response:
    assistants = request.app[EDGE].assistants
    if _DELETE_THREADS.read(request):
        # The threads go first, so that a request that was cut short can be sent again.
        await _delete_threads_of(request, await assistants.check_delete(*_named(request)))
    await assistants.delete(*_named(request))
    return web.Response(status=204)


async def _delete_threads_of(request: web.Request, assistant_id: str) -> None:
    """Only those that the caller can both find and delete."""
    threads, caller, spared = request.app[EDGE].threads, request[CALLER], 0
    searching = await Searching.of(
        request, ThreadSearchBody(metadata={"assistant_id": assistant_id})
    )
    while rows := await searching.rows(_THREADS_AT_ONCE, spared):
        for row in rows:
            try:
                grant = await threads.authorize(caller, Permission.DELETE_THREAD, row.thread_id)
                async with threads.open(grant, row.agent, row.thread_id) as access:
                    await threads.delete(access)
            except Refusal as refusal:
                if refusal.status not in (403, 404):
                    raise
                spared += await threads.is_taken(row.thread_id)


@routes.add(
    f"POST {_ASSISTANT}/versions",
    Permission.READ_ASSISTANT,
    "An assistant's versions, newest first",
    {200: list[ApiAssistantVersion]},
    body=VersionSearch,
    filters=True,
)
async def get_versions(request: web.Request) -> web.Response:
    body = await read_body(request, VersionSearch)
    assistant = await request.app[EDGE].assistants.read(*_named(request))
    versions = [v for v in assistant.versions[::-1] if contains(v.metadata, body.metadata or {})]
    return answer([api_version(assistant, v) for v in versions[body.offset :][: body.limit]])


@routes.add(
    f"POST {_ASSISTANT}/latest",
    Permission.UPDATE_ASSISTANT,
    "Choose the version that runs get",
    {200: ApiAssistant},
    body=LatestVersion,
)
async def post_latest(request: web.Request) -> web.Response:
    assistants, body = request.app[EDGE].assistants, await read_body(request, LatestVersion)
    return answer(api_assistant(await assistants.set_latest(*_named(request), body.version)))


@routes.add(f"GET {_ASSISTANT}/schemas", Permission.READ_ASSISTANT, "Its schemas", {200: Schemas})
async def get_schemas(request: web.Request) -> web.Response:
    return await _describe(request, "schemas")


@routes.add(
    f"GET {_ASSISTANT}/graph", Permission.READ_ASSISTANT, "Its graph", {200: Drawing}, _XRAY
)
async def get_graph(request: web.Request) -> web.Response:
    return await _describe(request, "graph")


_SUBGRAPHS = Permission.READ_ASSISTANT, "Its subgraphs", {200: dict[str, Schemas]}, _RECURSE


@routes.add(f"GET {_ASSISTANT}/subgraphs", *_SUBGRAPHS)
@routes.add(f"GET {_ASSISTANT}/subgraphs/{{namespace}}", *_SUBGRAPHS)
async def get_subgraphs(request: web.Request) -> web.Response:
    return await _describe(request, "subgraphs")


async def _describe(
    request: web.Request, what: Literal["schemas", "graph", "subgraphs"]
) -> web.Response:
    edge, xray = request.app[EDGE], _XRAY.read(request)
    version = (await edge.assistants.read(*_named(request))).current
    query = Describe(
        principal=request[CALLER].principal,
        what=what,
        context=config_of(version).context,
        xray=int(xray) if re.fullmatch(r"[0-9]{1,3}", xray) else xray.lower() == "true",
        namespace=request.match_info.get("namespace"),
        recurse=_RECURSE.read(request),
    )
    return answer(await ask_worker(edge.resources.bus, version.agent, query))
