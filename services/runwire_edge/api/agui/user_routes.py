"""The route by which an admin erases a user."""

from aiohttp import web

from runwire.errors import Refusal, quote
from runwire_edge.access.permissions import Permission
from runwire_edge.api.agui.opening import admin_grant
from runwire_edge.api.http.params import EDGE, Choice, Repeated, path_id
from runwire_edge.api.http.responses import JsonBody, json_response
from runwire_edge.api.http.route_table import RouteTable
from runwire_edge.catalog.item_erasure import MOST_DOTS

routes = RouteTable()

_DRY_RUN = Choice("dry_run", ("false", "true", "0", "1"))
_NAMESPACES = Repeated("namespace")
_MOST_NAMESPACES = 100

_OVERWRITTEN = "The edges overwrite the removed messages in NATS's files, in the background."
_NOT_OVERWRITTEN = (
    "The removed bytes stay in NATS's files until compaction: before 2.11.7, NATS cannot overwrite"
    " a message of a compressed stream without harm to others."
)
_UNREACHED = (
    "The store of the agent {} is NOT erased, since that agent has no worker. Unless it is retired,"
    " start one and erase again."
)
_WHAT_STAYS = (
    "Each analytics sink removes the user's rows when it next runs. What stays: the bytes of what"
    " had expired or was deleted or replaced earlier, a cluster's Raft logs, backups and exports,"
    " logs and traces, and what the user wrote in other users' threads."
)


class Removed(JsonBody, frozen=True, kw_only=True):
    threads: int = 0
    runs: int = 0
    feedback: int = 0
    crons: int = 0
    webhooks: int = 0
    usage_days: int = 0
    items: int = 0


class ErasureBody(JsonBody, frozen=True, kw_only=True):
    user_id: str
    dry_run: bool
    removed: Removed
    """By this request."""
    done: bool
    waits_for: str | None
    overwrites: bool
    unreached_stores: list[str]
    notes: list[str]


@routes.add(
    "DELETE /users/{user}",
    Permission.OPERATE,
    "Erase a user",
    {200: ErasureBody, 202: ErasureBody},
    _DRY_RUN,
    _NAMESPACES,
    filters=True,
)
async def erase_user(request: web.Request) -> web.Response:
    erasures, grant = request.app[EDGE].erasures, await admin_grant(request)
    user, is_dry = path_id(request, "user"), _DRY_RUN.read(request) in ("true", "1")
    report = await (erasures.preview if is_dry else erasures.erase)(
        grant, user, _namespaces(request)
    )
    body = ErasureBody(
        user_id=user,
        dry_run=is_dry,
        removed=Removed(**{str(kind): count for kind, count in report.removed.items()}),
        done=report.is_done,
        waits_for=report.waits_for,
        overwrites=report.overwrites,
        unreached_stores=report.unreached_stores,
        notes=[
            *(_UNREACHED.format(quote(agent)) for agent in report.unreached_stores),
            _OVERWRITTEN if report.overwrites else _NOT_OVERWRITTEN,
            _WHAT_STAYS,
        ],
    )
    return json_response(body, 200 if report.is_done else 202)


def _namespaces(request: web.Request) -> list[str]:
    namespaces = _NAMESPACES.read(request)
    if len(namespaces) > _MOST_NAMESPACES:
        raise Refusal(400, "invalid_option", f"Name at most {_MOST_NAMESPACES} namespaces.")
    for namespace in namespaces:
        if not all(namespace.split(".")):
            message = (
                f"{quote(namespace)} is no `namespace`. Give its labels with dots: memories.ann"
            )
            raise Refusal(400, "invalid_option", message)
        if namespace.count(".") > MOST_DOTS:
            raise Refusal(400, "invalid_option", f"A `namespace` has at most {MOST_DOTS} dots.")
    return namespaces
