"""A server span for each request to an agent."""

import re

from aiohttp import web
from aiohttp.typedefs import Handler
from opentelemetry import propagate, trace
from opentelemetry.context import Context
from opentelemetry.trace import SpanKind
from opentelemetry.util.types import AttributeValue

from runwire.protocol.thread import Run
from runwire.telemetry import names, spans

_TRACED = re.compile(r"/agents/|/copilotkit")


@web.middleware
async def traced(request: web.Request, handler: Handler) -> web.StreamResponse:
    resource = request.match_info.route.resource
    if resource is None or not _TRACED.match(resource.canonical):
        return await handler(request)
    # The query is left out: it can hold a token.
    attributes: dict[str, AttributeValue] = {
        names.HTTP_METHOD: request.method,
        names.HTTP_ROUTE: resource.canonical,
        names.URL_PATH: request.rel_url.raw_path,
        names.URL_SCHEME: request.scheme,
    }
    parent = propagate.extract(request.headers, Context())
    name = f"{request.method} {resource.canonical}"
    with spans.current(name, SpanKind.SERVER, attributes, parent) as span:
        response = await handler(request)
        span.set_attribute(names.HTTP_STATUS, response.status)
        if response.status >= 500:
            spans.fail(span, str(response.status))
        return response


def link_to(run: Run) -> None:
    """Tie this request to the trace of a run that another request started."""
    span = trace.get_current_span()
    if span.is_recording():
        context = spans.context_of(run)
        if context.trace_id != span.get_span_context().trace_id:
            span.add_link(context, {names.RUN: run.id})
