"""What is known of the client that sends a request. No edge keeps anything of it.

From 2026-07-28 on, each request says what its client can do. Before that, only `initialize` did. So
the session id that answers it holds the one fact that matters, and any edge can read it there.
"""

import base64
import secrets
from dataclasses import dataclass
from typing import Any

import mcp_types as mcp
from aiohttp import web
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS

from runwire.errors import quote
from runwire_edge.api.http.jsonrpc import INVALID_PARAMS, Json, RpcError, RpcMessage
from runwire_edge.api.http.params import CALLER, Header

VERSION, SESSION = Header("MCP-Protocol-Version"), Header("Mcp-Session-Id")

_ELICITS, _PLAIN = "forms.", "plain."
_BEFORE_THE_HEADER = "2025-03-26"


@dataclass(frozen=True)
class Peer:
    version: str
    has_forms: bool
    """It can show a person the form of an elicitation."""
    session: str | None
    """It tells this client's request ids from those of all others, and includes who the user is."""

    @property
    def is_modern(self) -> bool:
        """It has no session, and gets no requests from a server."""
        return self.version in MODERN_PROTOCOL_VERSIONS


def new_session_id(capabilities: Any) -> str:
    return (_ELICITS if _has_forms(capabilities) else _PLAIN) + secrets.token_urlsafe(16)


def meta_of(message: RpcMessage) -> Json:
    meta = (message.params or {}).get("_meta")
    return meta if isinstance(meta, dict) else {}


def peer_of(request: web.Request, message: RpcMessage | None = None) -> Peer:
    meta, named = meta_of(message) if message else {}, VERSION.read(request)
    version = named or _BEFORE_THE_HEADER
    if mcp.PROTOCOL_VERSION_META_KEY in meta:
        _check_header(request, VERSION.name, meta[mcp.PROTOCOL_VERSION_META_KEY])
    if version in HANDSHAKE_PROTOCOL_VERSIONS:
        session = SESSION.read(request)
        own = repr((request[CALLER].account, session)) if session else None
        return Peer(version, session.startswith(_ELICITS), own)
    if version not in MODERN_PROTOCOL_VERSIONS:
        supported = [*MODERN_PROTOCOL_VERSIONS, *reversed(HANDSHAKE_PROTOCOL_VERSIONS)]
        data = {"supported": supported, "requested": version.encode(errors="replace").decode()}
        text = f"This edge does not speak MCP {quote(version)}."
        raise RpcError(mcp.UNSUPPORTED_PROTOCOL_VERSION, text, status=400, data=data)
    if message and message.id is not None and message.method:
        _check_modern_request(request, message, meta)
    return Peer(version, _has_forms(meta.get(mcp.CLIENT_CAPABILITIES_META_KEY)), None)


def _has_forms(capabilities: Any) -> bool:
    elicitation = capabilities.get("elicitation") if isinstance(capabilities, dict) else None
    return isinstance(elicitation, dict) and ("form" in elicitation or "url" not in elicitation)


def _check_modern_request(request: web.Request, message: RpcMessage, meta: Json) -> None:
    for key in (mcp.PROTOCOL_VERSION_META_KEY, mcp.CLIENT_CAPABILITIES_META_KEY):
        if key not in meta:
            raise RpcError(INVALID_PARAMS, f"`params._meta` lacks `{key}`.", status=400)
    _check_header(request, "Mcp-Method", message.method)
    if message.method == "tools/call":
        _check_header(request, "Mcp-Name", (message.params or {}).get("name"))


def _check_header(request: web.Request, name: str, in_body: Any) -> None:
    """A gateway may have decided by the header, so the body must not say something else."""
    encoded = f"=?base64?{base64.b64encode(str(in_body).encode()).decode()}?="
    if request.headers.getall(name, []) not in ([in_body], [encoded]):
        text = f"The header {name} is missing, or does not match the body."
        raise RpcError(mcp.HEADER_MISMATCH, text, status=400)
