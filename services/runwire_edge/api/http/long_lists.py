"""Answers with a list of JSON values that can be of any size."""

from collections.abc import AsyncIterator, Mapping
from contextlib import suppress

from aiohttp import web

from runwire.core.thread import NO_AGENT
from runwire_edge.api.http.params import EDGE, viewer_of

_SENT_WHOLE = 1 << 20


async def list_answer(
    request: web.Request,
    items: AsyncIterator[bytes],
    headers: Mapping[str, str] | None = None,
    *,
    key: str | None = None,
) -> web.StreamResponse:
    """A long list is sent as its items come. With a `key`, it is the one field of an object."""
    start, end = (b'{"%b":[' % key.encode(), b"]}") if key else (b"[", b"]")
    headers = {"Cache-Control": "no-store", **(headers or {})}
    first: list[bytes] = []
    size = 0
    async for item in items:
        first.append(item)
        if (size := size + len(item)) > _SENT_WHOLE:
            break
    else:
        body = start + b",".join(first) + end
        return web.Response(body=body, content_type="application/json", headers=headers)
    with viewer_of(request, NO_AGENT) as viewer:
        viewer.filler, viewer.response.content_type = b"\n", "application/json"
        viewer.reconnects = False
        viewer.response.headers.update(headers)
        with suppress(ConnectionError):
            async with request.app[EDGE].viewers.streaming(viewer):
                await viewer.send_large(start + b",".join(first))
                first.clear()
                async for item in items:
                    await viewer.send_large(b"," + item)
                await viewer.send(end)
    return viewer.response
