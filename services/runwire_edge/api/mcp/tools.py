"""An agent as a tool: its schemas, and the input that a call's arguments stand for. No I/O."""

from typing import Any

import mcp_types as mcp
from msgspec.structs import replace

from runwire.agui.input import RunInput, invalid, parse_input
from runwire.client.body import Options, to_start
from runwire.errors import quote
from runwire.settings import EdgeSettings
from runwire.storage.catalog.agents import AgentInfo
from runwire_edge.api.chains.calling import input_keys
from runwire_edge.api.chains.output import FILES
from runwire_edge.api.http.jsonrpc import Json

THREAD_ID, INTERRUPTS = "thread_id", "interrupts"

_MESSAGES = {
    "type": "array",
    "description": "The new messages for the agent.",
    "items": {
        "type": "object",
        "properties": {
            "role": {"type": "string", "description": "Usually `user`."},
            "content": {
                "anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "object"}}]
            },
        },
        "required": ["role", "content"],
    },
}
_THREAD_TO_USE = {
    "type": "string",
    "description": (
        "A conversation to start or to continue. Leave it out for a new one. With no other"
        " argument, the result is that of the conversation's last call."
    ),
}
_OWN_OUTPUT: dict[str, Json] = {
    THREAD_ID: {"type": "string", "description": "The conversation."},
    INTERRUPTS: {
        "type": "array",
        "description": "If it is there, the agent waits for a person to answer these.",
        "items": {"type": "object"},
    },
}


def tool_of(agent: AgentInfo) -> mcp.Tool:
    """A key of the graph's own takes the place of ours that has its name."""
    takes = ({"messages": _MESSAGES} if agent.needs_message else {}) | input_keys(agent)
    takes.setdefault(THREAD_ID, _THREAD_TO_USE)
    return mcp.Tool(
        name=agent.name,
        description=agent.description or f"Call the agent {agent.name}.",
        input_schema=_object_of(takes),
        output_schema=_object_of(_OWN_OUTPUT | output_keys(agent)),
    )


def output_keys(agent: AgentInfo) -> dict[str, Json]:
    """The public state. A Deep Agent's files are in the content of a result instead."""
    has_files = agent.needs_message and agent.state.get(FILES, {}).get("type") == "object"
    return {key: schema for key, schema in agent.state.items() if key != FILES or not has_files}


def thread_in(agent: AgentInfo, arguments: Json, meta: Json) -> tuple[Any, Json]:
    """The thread that a call names, if any, and its other arguments."""
    rest = dict(arguments)
    named = None if THREAD_ID in input_keys(agent) else rest.pop(THREAD_ID, None)
    return named or meta.get(f"runwire/{THREAD_ID}"), rest


def input_of(agent: AgentInfo, arguments: Json, thread_id: str, limits: EdgeSettings) -> RunInput:
    """Messages can have any form that LangGraph takes, as in the Python client."""
    known = {*input_keys(agent), *(["messages"] if agent.needs_message else [])}
    if not agent.open_input and (unknown := arguments.keys() - known):
        names = ", ".join(sorted({*known, THREAD_ID}))
        raise invalid(f"The tool has no argument {quote(min(unknown))}. It takes: {names}.")
    state = {key: value for key, value in arguments.items() if value is not None}
    messages = state.pop("messages", []) if agent.needs_message else []
    try:
        body = to_start({"messages": messages}, None, Options(thread_id=thread_id)).body
    except (TypeError, ValueError, KeyError, AttributeError, RecursionError):
        raise invalid("`messages` must be a list of objects with `role` and `content`.") from None
    run_input = parse_input(body, limits.max_id_length, limits.max_messages)
    has_turn = any(message.role in ("user", "tool") for message in run_input.messages)
    if agent.needs_message and not (has_turn or agent.provisional):
        raise invalid('`messages` needs a new message, such as {"role": "user", "content": "Hi"}.')
    return replace(run_input, state=state)


def _object_of(properties: dict[str, Json]) -> Json:
    """Each key's schema has its own `$defs`. They move to the root, where references lead."""
    definitions: Json = {}
    moved: Json = {}
    for key, schema in properties.items():
        own = schema.get("$defs", {})
        clashes = any(definitions.get(name, value) != value for name, value in own.items())
        prefix = f"Key{len(moved)}" if clashes else ""
        moved[key] = _renamed(schema, prefix)
        definitions |= {prefix + name: value for name, value in moved[key].pop("$defs", {}).items()}
    return {"type": "object", "properties": moved} | ({"$defs": definitions} if definitions else {})


def _renamed(schema: Any, prefix: str) -> Any:
    """A copy in which each reference to a definition has a prefix."""
    if isinstance(schema, list):
        return [_renamed(item, prefix) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: value.replace("#/$defs/", f"#/$defs/{prefix}")
        if key == "$ref" and isinstance(value, str)
        else _renamed(value, prefix)
        for key, value in schema.items()
    }
