"""The middleware that turns every failure into an error in the format of the request's API."""

import logging

from aiohttp import web
from aiohttp.typedefs import Handler

from runwire.errors import Refusal, quote
from runwire_edge.api.http.api import api_of

log = logging.getLogger("runwire.edge")


@web.middleware
async def json_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    headers = {}
    try:
        return await handler(request)
    except Refusal as error:
        refusal = error
    except web.HTTPRequestEntityTooLarge:
        limit = request.client_max_size
        message = f"The body is above {limit} bytes (--max-body). Send only the new messages."
        refusal = Refusal(413, "too_large", message)
    except web.HTTPMethodNotAllowed as error:
        headers["Allow"] = allowed = ", ".join(sorted(error.allowed_methods))
        refusal = Refusal(405, "method_not_allowed", f"This route takes {allowed}.")
    except web.HTTPNotFound:
        message = f"This edge does not serve {request.method} {quote(request.path)}."
        refusal = Refusal(404, "unknown_route", f"{message} {api_of(request).no_route_advice}")
    except web.RequestPayloadError:
        refusal = Refusal(400, "invalid_body", "The body does not match its `Content-Encoding`.")
    except ConnectionError:
        refusal = Refusal(400, "invalid_body", "The connection closed before the body ended.")
    except Exception:
        log.exception("Failed to answer %s %s", request.method, quote(request.path))
        refusal = Refusal(500, "internal", "The edge failed. Its log has the details.")
    if refusal.status in (429, 503):
        headers["Retry-After"] = str(refusal.retry_after)
    if refusal.status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    response = api_of(request).error_response(refusal)
    response.headers.update(headers | refusal.headers)
    return response
