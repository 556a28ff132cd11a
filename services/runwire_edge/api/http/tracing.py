"""A server span for each request that needs a permission."""

from aiohttp import web
from aiohttp.typedefs import Handler
from opentelemetry import propagate
from opentelemetry.context import Context
from opentelemetry.semconv.attributes.http_attributes import (
    HTTP_REQUEST_METHOD,
    HTTP_RESPONSE_STATUS_CODE,
    HTTP_ROUTE,
)
from opentelemetry.semconv.attributes.url_attributes import URL_PATH, URL_SCHEME
from opentelemetry.trace import SpanKind
from opentelemetry.util.types import AttributeValue

from runwire.telemetry import spans
from runwire_edge.api.http.route_table import route_of


@web.middleware
async def traced(request: web.Request, handler: Handler) -> web.StreamResponse:
    route, resource = route_of(request), request.match_info.route.resource
    if resource is None or route is None or not route.permissions:
        return await handler(request)
    # The query is left out: it can hold a token.
    attributes: dict[str, AttributeValue] = {
        HTTP_REQUEST_METHOD: request.method,
        HTTP_ROUTE: resource.canonical,
        URL_PATH: request.rel_url.raw_path,
        URL_SCHEME: request.scheme,
    }
    parent = propagate.extract(request.headers, Context())
    name = f"{request.method} {resource.canonical}"
    with spans.current(name, SpanKind.SERVER, attributes, parent) as span:
        response = await handler(request)
        span.set_attribute(HTTP_RESPONSE_STATUS_CODE, response.status)
        if response.status >= 500:
            spans.fail(span, str(response.status))
        return response
