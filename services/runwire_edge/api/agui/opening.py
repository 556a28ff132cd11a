"""Opens what a request is about: the thread that it names, or the deployment."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from aiohttp import web

from runwire_edge.access.authorizer import Grant
from runwire_edge.access.permissions import Permission
from runwire_edge.access.project_auth import as_uuid
from runwire_edge.api.http.params import CALLER, EDGE, path_id
from runwire_edge.threads.thread_access import ThreadAccess

THREAD = "/agents/{agent}/threads/{thread}"
RUN = THREAD + "/runs/{run}"


@asynccontextmanager
async def thread_of(
    request: web.Request,
    permission: Permission,
    value: dict[str, Any] | None = None,
    ids: tuple[str, str] | None = None,
) -> AsyncIterator[ThreadAccess]:
    """`ids` is the agent and the thread, if the path does not have them.

    `value` describes the action to the project's handlers, which may change it.
    """
    edge, value = request.app[EDGE], {} if value is None else value
    agent, thread_id = ids or (path_id(request, "agent"), path_id(request, "thread"))
    await edge.agents.get(agent)
    if "run" in request.match_info:
        value["run_id"] = as_uuid(path_id(request, "run"))
    grant = await edge.threads.authorize(request[CALLER], permission, thread_id, value)
    async with edge.threads.open(grant, agent, thread_id) as access:
        yield access


async def admin_grant(request: web.Request) -> Grant:
    authorizer = request.app[EDGE].guards.authorizer
    return await authorizer.authorize(request[CALLER], Permission.OPERATE, {})
