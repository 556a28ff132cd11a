"""The routes as an OpenAPI document."""

import re
from importlib.metadata import version
from typing import Any

import msgspec

from runwire.protocol.input import RunAgentInput
from runwire.protocol.messages import Interrupt, Message

Json = dict[str, Any]

(_INPUT, _MESSAGE, _INTERRUPT), _SCHEMAS = msgspec.json.schema_components(
    [RunAgentInput, Message, Interrupt], ref_template="#/components/schemas/{name}"
)
_TEXT: Json = {"type": "string"}
_WHOLE: Json = {"type": "integer"}
_ANY: Json = {"type": "object"}


def _object(optional: Json | None = None, **required: Json) -> Json:
    return {"type": "object", "required": [*required], "properties": required | (optional or {})}


def _list(item: Json) -> Json:
    return {"type": "array", "items": item}


def _json(schema: Json) -> Json:
    return {"application/json": {"schema": schema}}


def _page(name: str, item: Json) -> dict[int, Json]:
    fields: dict[str, Any] = {name: _list(item), "nextCursor": {"type": ["string", "null"]}}
    return {200: _json(_object(**fields))}


def _choice(name: str, *choices: str) -> Json:
    return {"name": name, "in": "query", "schema": {"type": "string", "enum": choices}}


def _count(name: str, largest: int) -> Json:
    return {"name": name, "in": "query", "schema": _WHOLE | {"minimum": 1, "maximum": largest}}


def _header(name: str) -> Json:
    return {"name": name, "in": "header", "schema": _TEXT}


_STATUS = _TEXT | {"enum": ["queued", "running", "success", "interrupted", "cancelled", "error"]}
_PROBLEM = _object(code=_TEXT, message=_TEXT)
_RUN = _object(
    {
        "startedAt": _WHOLE,
        "endedAt": _WHOLE,
        "usage": _list(_ANY),
        "outcome": _ANY,
        "error": _PROBLEM,
    },
    threadId=_TEXT,
    runId=_TEXT,
    status=_STATUS,
    attempts=_WHOLE,
    acceptedAt=_WHOLE,
    traceId=_TEXT,
)
_THREAD = _object(
    threadId=_TEXT,
    messages=_list(_MESSAGE),
    state=_ANY,
    interrupts=_list(_INTERRUPT),
    runs=_list(_RUN),
)
_LISTED = _object(threadId=_TEXT, title=_TEXT, status=_STATUS, createdAt=_WHOLE, updatedAt=_WHOLE)
_PAGING = [_count("limit", 200), {"name": "cursor", "in": "query", "schema": _TEXT}]
_AGENTS = _object(agents=_list(_object(name=_TEXT, workers=_WHOLE, capabilities=_ANY)))
_OK = {200: _json(_ANY)}
_SSE: Json = {"text/event-stream": {}}
_STREAMING = [
    _header("Last-Event-ID"),
    _choice("protocol", "1", "0"),
    _choice("subagents", "shown", "hidden"),
    _choice("interrupts", "standard", "legacy"),
]
_STARTING = [
    *_STREAMING,
    _header("Prefer"),
    _choice("if_busy", "enqueue", "reject", "interrupt", "rollback"),
    _choice("on_disconnect", "continue", "abort"),
]
_T = "/agents/{agent}/threads/{thread}"
_KIT = "/copilotkit/agent/{agent}"
_PATHS: dict[str, Json] = {}


def _add(
    route: str, summary: str, answers: dict[int, Json], *options: Json, body: Json | None = None
) -> None:
    method, path = route.split()
    ids = [
        {"name": name, "in": "path", "required": True, "schema": _TEXT | {"minLength": 1}}
        for name in re.findall(r"{(\w+)}", path)
    ]
    responses = {
        str(status): {"description": summary} | ({"content": content} if content else {})
        for status, content in answers.items()
    }
    refusal = {"description": "A refusal", "content": _json(_object(error=_PROBLEM))}
    _PATHS.setdefault(path, {})[method.lower()] = {
        "summary": summary,
        "parameters": [*ids, *options],
        "responses": responses | {"default": refusal},
        **({"requestBody": {"required": True, "content": _json(body)}} if body else {}),
    }


_STARTED = {200: _SSE, 202: _json(_RUN)}
_STREAM = {200: _SSE, 204: {}}
_add("POST /agents/{agent}/runs", "Start a run", _STARTED, *_STARTING, body=_INPUT)
_add("GET /agents", "The agents", {200: _json(_AGENTS)})
_add("GET /agents/{agent}/threads", "Threads, newest first", _page("threads", _LISTED), *_PAGING)
_add(f"GET {_T}", "A thread", {200: _json(_THREAD)})
_add(f"DELETE {_T}", "Delete a thread", {204: {}})
_add(
    f"GET {_T}/events",
    "A thread's history and runs",
    _STREAM,
    *_STREAMING,
    _choice("follow", "true", "false"),
    _choice("reset", "false", "true"),
)
_add(
    f"POST {_T}/tokens",
    "Mint a read-only token",
    {201: _json(_object(token=_TEXT, expiresAt=_WHOLE))},
    _count("ttl", 86_400),
)
_add(f"GET {_T}/runs", "Runs, newest first", _page("runs", _RUN), *_PAGING)
_add(f"GET {_T}/runs/{{run}}", "A run", {200: _json(_RUN)})
_add(
    f"GET {_T}/runs/{{run}}/events",
    "A run's events",
    _STREAM,
    *_STREAMING,
    _choice("history", "false", "true"),
)
_add(f"POST {_T}/runs/{{run}}/abort", "Stop a run", {200: _json(_RUN), 202: _json(_RUN)})
_add("GET /copilotkit/info", "CopilotKit: the agents", _OK)
_add(f"POST {_KIT}/run", "CopilotKit: start a run", _STARTED, *_STARTING, body=_INPUT)
_add(f"POST {_KIT}/connect", "CopilotKit: load a thread", _STREAM, *_STREAMING, body=_INPUT)
_add(f"POST {_KIT}/stop/{{thread}}", "CopilotKit: stop a run", _OK)
_add(
    "POST /copilotkit",
    "CopilotKit: the single endpoint",
    {200: _SSE | _json(_ANY)},
    body=_object(
        {"params": _object({"agentId": _TEXT, "threadId": _TEXT}), "body": _INPUT},
        method=_TEXT | {"enum": ["info", "agent/run", "agent/connect", "agent/stop"]},
    ),
)
_add("GET /healthz", "The process lives", _OK)
_add("GET /readyz", "The edge can serve", _OK)
_add("GET /metrics", "Metrics, for Prometheus", {200: {"text/plain": {}}})
_add("GET /openapi.json", "This document", _OK)

DOCUMENT = {
    "openapi": "3.1.0",
    "info": {"title": "Runwire", "version": version("runwire")},
    "paths": _PATHS,
    "security": [{"token": []}, {}],
    "components": {
        "schemas": _SCHEMAS,
        "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
    },
}
