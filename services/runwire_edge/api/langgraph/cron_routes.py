"""The routes of crons."""

import time
from datetime import UTC, datetime
from typing import Literal

import msgspec
from aiohttp import web
from msgspec import UNSET, UnsetType

from runwire.agui.input import invalid
from runwire.storage.crons import Cron
from runwire_edge.access.caller import Caller
from runwire_edge.api.langgraph.http import (
    THREAD,
    Json,
    Limit,
    Offset,
    answer,
    contains,
    new_id,
    page_answer,
    read_body,
)
from runwire_edge.api.langgraph.serializers import cron_json
from runwire_edge.api.params import CALLER, EDGE, path_id
from runwire_edge.edge import Edge
from runwire_edge.runs import crons

routes = web.RouteTableDef()

_CRON = "/runs/crons/{cron_id:[^/]+}"
_SortKey = Literal[
    "cron_id", "assistant_id", "thread_id", "created_at", "updated_at", "next_run_date", "end_time"
]


class _Write(msgspec.Struct, frozen=True):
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
        found = {name: value for name in names if (value := getattr(self, name)) is not None}
        if self.on_run_completed:
            found["keeps_threads"] = self.on_run_completed == "keep"
        if (end := self.end_time) is not UNSET:
            found["end_time"] = end and end.replace(tzinfo=end.tzinfo or UTC).timestamp()
        return found


class _Search(msgspec.Struct, frozen=True):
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
    own, whole = await read_body(request, _Write), await read_body(request, Json)
    payload = {
        k: v for k, v in whole.items() if k == "metadata" or k not in _Write.__struct_fields__
    }
    return own.changes(), payload


@routes.post("/runs/crons")
@routes.post(THREAD + "/runs/crons")
async def post_cron(request: web.Request) -> web.Response:
    (changes, payload), caller, now = (
        await _changes_and_payload(request),
        request[CALLER],
        time.time(),
    )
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
    return answer(cron_json(await crons.create_cron(request.app[EDGE], caller, cron)))


@routes.post("/runs/crons/{how:search|count}")
async def search_crons(request: web.Request) -> web.Response:
    body = await read_body(request, _Search)
    value = msgspec.structs.asdict(body) | {"metadata": dict(body.metadata or {})}
    found = await crons.search_crons(request.app[EDGE], request[CALLER], value, body.wants)
    if request.match_info["how"] == "count":
        return answer(len(found))
    key = body.sort_by or "created_at"
    shown = sorted(
        map(cron_json, found), key=lambda one: one[key] or "", reverse=body.sort_order != "asc"
    )
    shown = shown[body.offset :]
    return page_answer(shown[: body.limit], body.offset, len(shown) > body.limit, body.select)


def _named(request: web.Request) -> tuple[Edge, Caller, str]:
    return request.app[EDGE], request[CALLER], path_id(request, "cron_id")


@routes.get(_CRON)
async def get_cron(request: web.Request) -> web.Response:
    return answer(cron_json(await crons.read_cron(*_named(request))))


@routes.patch(_CRON)
async def patch_cron(request: web.Request) -> web.Response:
    return answer(
        cron_json(await crons.update_cron(*_named(request), *await _changes_and_payload(request)))
    )


@routes.delete(_CRON)
async def delete_cron(request: web.Request) -> web.Response:
    await crons.delete_cron(*_named(request))
    return web.Response(status=204)
