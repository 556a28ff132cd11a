"""The middleware that counts a large JSON answer against `--snapshot-buffer` until it is sent."""

from aiohttp import web
from aiohttp.typedefs import Handler

from runwire_edge.api.http.params import EDGE
from runwire_edge.api.http.route_table import ROUTES
from runwire_edge.fanout.large_answers import LARGE
from runwire_edge.fanout.viewer import send_json


@web.middleware
async def large_bodies(request: web.Request, handler: Handler) -> web.StreamResponse:
    response = await handler(request)
    if not _only_reads(request):
        return response  # What it has written is stored, so it must not be told to try again.
    is_json = response.status == 200 and response.content_type == "application/json"
    body = response.body if is_json and isinstance(response, web.Response) else None
    if not isinstance(body, bytes) or len(body) < LARGE:
        return response
    headers, bodies = response.headers, [body]
    del response, body  # Readers of the same answer keep one copy between them.

    async def take() -> tuple[bytes, None]:
        return bodies.pop(), None

    # The answer is in memory already, so to wait for room would only add to the excess.
    async with request.app[EDGE].viewers.large_answers.shared(None, take, patience=0) as (view, _):
        return await send_json(request, view, headers)


def _only_reads(request: web.Request) -> bool:
    route = request.app[ROUTES].get(request.match_info.route)
    return request.method == "GET" or (route is not None and route.only_reads)
