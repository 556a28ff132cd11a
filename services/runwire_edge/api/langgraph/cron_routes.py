"""The routes of crons."""

import time
from datetime import UTC, datetime
from functools import partial
from typing import Literal

import msgspec
from aiohttp import web
from msgspec import UNSET, UnsetType

from runwire.agui.input import invalid
from runwire.core.config import USER_ID, parse
from runwire.storage.catalog.crons import Cron
from runwire_edge.access.caller import Caller
from runwire_edge.access.permissions import Permission
from runwire_edge.api.http.params import CALLER, EDGE, headers_for_graph, path_id
from runwire_edge.api.http.route_table import RouteTable
from runwire_edge.api.langgraph.answers import ApiCron, api_cron, iso
from runwire_edge.api.langgraph.exchange import (
    THREAD,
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
from runwire_edge.api.langgraph.run_body import RunCreate
from runwire_edge.api.langgraph.starting import body_of_cron, checked_config
from runwire_edge.edge import Edge
from runwire_edge.value_checks import check_metadata, check_values

routes = RouteTable()

_CRON = "/runs/crons/{cron_id}"
# In seconds, `datetime.max` rounds up to a year that no date can have.
_LATEST = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC).timestamp()
_SortKey = Literal[
    "cron_id", "assistant_id", "thread_id", "created_at", "updated_at", "next_run_date", "end_time"
]


class CronWrite(msgspec.Struct, frozen=True):
    """The fields of the cron itself. All others are the body of its runs."""

    schedule: str | None = None
    timezone: str | None = None
    end_time: datetime | UnsetType | None = UNSET
    enabled: bool | None = None
    on_run_completed: Literal["delete", "keep"] | None = None
    metadata: Json | None = None

    def changes(self) -> Json:
        """The fields of `Cron` that are set."""
        names = ("schedule", "timezone", "enabled", "metadata")
        changes = {name: value for name in names if (value := getattr(self, name)) is not None}
        if self.on_run_completed:
            changes["keeps_threads"] = self.on_run_completed == "keep"
        if (end := self.end_time) is not UNSET:
            changes["end_time"] = end and min(
                end.replace(tzinfo=end.tzinfo or UTC).timestamp(), _LATEST
            )
        return changes


class CronCreate(RunCreate, frozen=True, kw_only=True):
    """The body of the cron's runs, together with the fields of `CronWrite`."""

    schedule: str
    timezone: str | None = None
    end_time: datetime | None = None
    enabled: bool | None = None
    on_run_completed: Literal["delete", "keep"] | None = None


class CronSearch(msgspec.Struct, frozen=True):
    assistant_id: str | None = None
    thread_id: str | None = None
    enabled: bool | None = None
    metadata: Json | None = None
    limit: Limit = 10
    offset: Offset = 0
    sort_by: _SortKey | None = None
    sort_order: Literal["asc", "desc"] | None = None
    select: list[str] | None = None

    def wants(self, cron: Cron) -> bool:
        return (
            self.assistant_id in (None, cron.assistant_id, cron.agent)
            and self.thread_id in (None, cron.thread_id)
            and self.enabled in (None, cron.enabled)
            and contains(cron.metadata, self.metadata or {})
        )


async def _changes_and_payload(request: web.Request) -> tuple[Json, Json]:
    own, whole = await read_body(request, CronWrite), await read_body(request, Json)
    payload = {
        k: v for k, v in whole.items() if k == "metadata" or k not in CronWrite.__struct_fields__
    }
    config, context = (payload.get(name) for name in ("config", "context"))
    sent = parse(*(part if isinstance(part, dict) else None for part in (config, context)))
    headers = headers_for_graph(request)
    user_ids = [*sent.user_ids, *filter(None, [headers.get(USER_ID)])]
    request.app[EDGE].guards.client_keys.check_user_ids(user_ids, request[CALLER])
    return own.changes() | {"headers": headers}, payload


def _check_payload(edge: Edge, caller: Caller, cron: Cron) -> None:
    check_values("The body", cron.payload, edge.settings.max_depth + 2)
    check_metadata(cron.metadata, edge.settings.max_depth)
    checked_config(edge, caller, body_of_cron(cron))


_CREATE = Permission.CREATE_CRON, Permission.READ_ASSISTANT
# A cron on a thread needs access to that thread too.
_SEARCH = Permission.SEARCH_CRONS, Permission.READ_THREAD
_READ = Permission.READ_CRON, Permission.READ_THREAD
_UPDATE = Permission.UPDATE_CRON, Permission.READ_THREAD, Permission.READ_ASSISTANT
_DELETE = Permission.DELETE_CRON, Permission.READ_THREAD


@routes.add("POST /runs/crons", _CREATE, "Create a cron", {200: ApiCron}, body=CronCreate)
@routes.add(
    f"POST {THREAD}/runs/crons",
    (*_CREATE, Permission.READ_THREAD),
    "Create a cron whose runs are on this thread",
    {200: ApiCron},
    body=CronCreate,
)
async def post_cron(request: web.Request) -> web.Response:
    edge, caller, now = request.app[EDGE], request[CALLER], time.time()
    changes, payload = await _changes_and_payload(request)
    if "schedule" not in changes or not isinstance(payload.get("assistant_id"), str):
        raise invalid("A cron needs a `schedule` and an `assistant_id`.")
    cron = Cron(
        id=new_id(request),
        assistant_id=payload["assistant_id"],
        agent="",
        payload=payload,
        principal=caller.principal,
        thread_id=path_id(request, "thread_id") if "thread_id" in request.match_info else None,
        due=None,
        created=now,
        updated=now,
        **{"timezone": "UTC", **changes},
    )
    check = partial(_check_payload, edge, caller)
    return answer(api_cron(await edge.crons.create(caller, cron, check)))


def _with_last_run(cron: Cron) -> ApiCron:
    run = cron.last_run
    shown = msgspec.structs.asdict(run) | {"at": iso(run.at)} if run else None
    return msgspec.structs.replace(api_cron(cron), last_run=shown)


async def _matching(request: web.Request, body: CronSearch) -> list[Cron]:
    value = msgspec.structs.asdict(body) | {"metadata": dict(body.metadata or {})}
    return await request.app[EDGE].crons.search(request[CALLER], value, body.wants)


@routes.add(
    "POST /runs/crons/search",
    _SEARCH,
    "Find crons",
    {200: (list[ApiCron], Selection)},
    body=CronSearch,
    filters=True,
)
async def search_crons(request: web.Request) -> web.Response:
    body = await read_body(request, CronSearch)
    rest = sorted(
        map(
            _with_last_run if "last_run" in (body.select or ()) else api_cron,
            await _matching(request, body),
        ),
        key=lambda cron: getattr(cron, body.sort_by or "created_at") or "",
        reverse=body.sort_order != "asc",
    )[body.offset :]
    return page_answer(rest[: body.limit], body.offset, len(rest) > body.limit, body.select)


@routes.add(
    "POST /runs/crons/count", _SEARCH, "Count crons", {200: int}, body=CronSearch, filters=True
)
async def count_crons(request: web.Request) -> web.Response:
    return answer(len(await _matching(request, await read_body(request, CronSearch))))


def _named(request: web.Request) -> tuple[Caller, str]:
    return request[CALLER], path_id(request, "cron_id")


@routes.add(f"GET {_CRON}", _READ, "A cron", {200: ApiCron})
async def get_cron(request: web.Request) -> web.Response:
    return answer(api_cron(await request.app[EDGE].crons.read(*_named(request))))


@routes.add(f"PATCH {_CRON}", _UPDATE, "Change a cron", {200: ApiCron}, body=CronWrite)
async def patch_cron(request: web.Request) -> web.Response:
    edge, (changes, payload) = request.app[EDGE], await _changes_and_payload(request)
    check = partial(_check_payload, edge, request[CALLER])
    return answer(api_cron(await edge.crons.update(*_named(request), changes, payload, check)))


@routes.add(f"DELETE {_CRON}", _DELETE, "Delete a cron", {204: ()})
async def delete_cron(request: web.Request) -> web.Response:
    await request.app[EDGE].crons.delete(*_named(request))
    return web.Response(status=204)
