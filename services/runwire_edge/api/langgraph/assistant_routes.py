"""The routes of assistants, their schemas and their drawing."""

import re
import time
from operator import itemgetter
from typing import Any, Literal, cast

import msgspec
from aiohttp import web

from runwire.agui.input import invalid, parse_body
from runwire.storage.assistants import AssistantVersion
from runwire.storage.worker_queries import Describe, ask_worker
from runwire_edge.access.caller import Caller
from runwire_edge.api.langgraph.http import (
    Json,
    Limit,
    Offset,
    answer,
    contains,
    flag,
    new_id,
    page_answer,
    read_body,
    unsupported,
)
from runwire_edge.api.langgraph.serializers import assistant_json, version_json
from runwire_edge.api.params import CALLER, EDGE, checked_id, path_id
from runwire_edge.edge import Edge
from runwire_edge.runs import assistants
from runwire_edge.runs.admission import check_values
from runwire_edge.runs.graph_input import ConfigBody, RunCreate, config_of

routes = web.RouteTableDef()

_ASSISTANT = "/assistants/{assistant_id:[^/]+}"


class _Write(msgspec.Struct, frozen=True):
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
        parse_body(msgspec.json.encode(self.config or {}), ConfigBody, "a LangGraph `config`")
        return {key: value for key, value in (fields | values).items() if value is not None}


class _Search(msgspec.Struct, frozen=True):
    graph_id: str | None = None
    name: str | None = None
    metadata: Json | None = None
    limit: Limit = 10
    offset: Offset = 0
    sort_by: Literal["assistant_id", "graph_id", "name", "created_at", "updated_at"] | None = None
    sort_order: Literal["asc", "desc"] | None = None
    select: list[str] | None = None


class _Latest(msgspec.Struct, frozen=True):
    version: int


def _named(request: web.Request) -> tuple[Edge, Caller, str]:
    return request.app[EDGE], request[CALLER], path_id(request, "assistant_id")


@routes.post("/assistants")
async def post_assistant(request: web.Request) -> web.Response:
    edge, body = request.app[EDGE], await read_body(request, _Write)
    if body.graph_id is None:
        raise invalid("`graph_id` is missing.")
    fields: Json = {"name": "Untitled"} | body.changes(edge.settings.max_depth)
    version = assistants.mirrored(AssistantVersion(number=1, at=time.time(), **fields), {})
    chosen = checked_id(request, "assistant_id", body.assistant_id or new_id(request))
    if_exists = body.if_exists or ("raise" if body.assistant_id else "do_nothing")
    return answer(
        assistant_json(
            await assistants.create_assistant(edge, request[CALLER], chosen, version, if_exists)
        )
    )


async def _matching(request: web.Request, body: _Search) -> list[Json]:
    edge = request.app[EDGE]
    if body.graph_id:
        await edge.agent(body.graph_id)
    value: Json = {"graph_id": body.graph_id, "metadata": body.metadata or {}}
    value |= {"limit": body.limit, "offset": body.offset}
    return [
        assistant_json(one)
        for one in await assistants.search_assistants(edge, request[CALLER], value)
        if (body.graph_id or one.current.agent) == one.current.agent
        and (body.name or "").casefold() in one.current.name.casefold()
        and contains(one.current.metadata, body.metadata or {})
    ]


@routes.post("/assistants/search")
async def search(request: web.Request) -> web.Response:
    body = await read_body(request, _Search)
    found = await _matching(request, body)
    if body.sort_by or body.sort_order:
        found.sort(key=itemgetter(body.sort_by or "created_at"), reverse=body.sort_order != "asc")
    found = found[body.offset :]
    return page_answer(found[: body.limit], body.offset, len(found) > body.limit, body.select)


@routes.post("/assistants/count")
async def count(request: web.Request) -> web.Response:
    return answer(len(await _matching(request, await read_body(request, _Search))))


@routes.get(_ASSISTANT)
async def get_assistant(request: web.Request) -> web.Response:
    return answer(assistant_json(await assistants.read_assistant(*_named(request))))


@routes.patch(_ASSISTANT)
async def patch_assistant(request: web.Request) -> web.Response:
    changes = (await read_body(request, _Write)).changes(request.app[EDGE].settings.max_depth)
    return answer(assistant_json(await assistants.update_assistant(*_named(request), changes)))


@routes.delete(_ASSISTANT)
async def delete_assistant(request: web.Request) -> web.Response:
    if flag(request, "delete_threads"):
        raise unsupported("`delete_threads`", "Search its threads by metadata, and delete those.")
    await assistants.delete_assistant(*_named(request))
    return web.Response(status=204)


@routes.post(_ASSISTANT + "/versions")
async def get_versions(request: web.Request) -> web.Response:
    body, found = (
        await read_body(request, _Search),
        await assistants.read_assistant(*_named(request)),
    )
    versions = [v for v in reversed(found.versions) if contains(v.metadata, body.metadata or {})]
    return answer([version_json(found, one) for one in versions[body.offset :][: body.limit]])


@routes.post(_ASSISTANT + "/latest")
async def post_latest(request: web.Request) -> web.Response:
    number = (await read_body(request, _Latest)).version
    return answer(assistant_json(await assistants.set_latest(*_named(request), number)))


@routes.get(_ASSISTANT + "/{what:schemas|graph|subgraphs}")
@routes.get(_ASSISTANT + "/{what:subgraphs}/{namespace:[^/]+}")
async def describe_assistant(request: web.Request) -> web.Response:
    version = (await assistants.read_assistant(*_named(request))).current
    xray = request.query.get("xray", "")
    query = Describe(
        identity=request[CALLER].identity,
        what=cast(Any, request.match_info["what"]),
        context=config_of(RunCreate(assistant_id=""), version).context,
        xray=int(xray) if re.fullmatch(r"[0-9]{1,3}", xray) else flag(request, "xray"),
        namespace=request.match_info.get("namespace"),
        recurse=flag(request, "recurse"),
    )
    return answer(await ask_worker(request.app[EDGE].bus, version.agent, query))
