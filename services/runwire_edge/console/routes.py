"""The console's files."""

from functools import cache
from pathlib import Path

from aiohttp import web

from runwire_edge.api.http.api import Api
from runwire_edge.api.http.route_table import Open, RouteTable

_routes = RouteTable()

_FOLDER = Path(__file__).parent / "static"
_FILES = {p.relative_to(_FOLDER).as_posix(): p for p in _FOLDER.rglob("*") if p.is_file()}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:;"
    " connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
    " require-trusted-types-for 'script'; trusted-types dompurify"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cache-Control": "no-cache",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


@_routes.add(
    "GET /", Open.TO_ANYONE, "The console", {200: "text/html"}, aliases=("/console/{name:.+}",)
)
async def console_file(request: web.Request) -> web.StreamResponse:
    if (name := request.match_info.get("name")) is None:
        return web.Response(text=_page(), content_type="text/html", headers=_HEADERS)
    if name not in _FILES:
        raise web.HTTPNotFound()
    return web.FileResponse(_FILES[name], headers=_HEADERS)


@cache
def _page() -> str:
    """The page names all modules, the largest first. A browser would find them level by level."""
    modules = [name for name in _FILES if name.endswith(".js")]
    modules.sort(key=lambda name: -_FILES[name].stat().st_size)
    links = "".join(f'<link rel="modulepreload" href="console/{name}" />' for name in modules)
    return _FILES["index.html"].read_text().replace("</head>", f"{links}</head>")


API = Api(lambda settings, _: _routes if settings.console else (), is_documented=False)
