"""A LangGraph input as an AG-UI RunAgentInput."""

import uuid
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypedDict

import msgspec
from pydantic import BaseModel

from runwire.agui.events import PROTOCOL_VERSION
from runwire.agui.messages import Message

Input = str | Mapping[str, Any] | None

_ROLES = {"human": "user", "ai": "assistant"}
_SOURCES = {"base64": "data", "url": "url", "file_id": "file"}


class Options(TypedDict, total=False):
    version: Literal["v3"]
    thread_id: str | None
    run_id: str
    resume: Mapping[str, Any]
    """The payload for each interrupt, by its id."""
    cancel: Sequence[str]
    """The ids of interrupts to cancel."""
    tools: Sequence[Mapping[str, Any]]
    context: Sequence[Mapping[str, Any]] | Mapping[str, Any] | object
    """A list is AG-UI's context. A mapping, dataclass or model is the run's `runtime.context`."""
    retry: bool
    """Go on with the thread's last run, if it failed or was stopped."""
    forwarded_props: Any
    if_busy: Literal["enqueue", "reject", "interrupt", "rollback", "steer"]


class Start(NamedTuple):
    thread_id: str
    run_id: str
    query: str
    body: bytes


def to_start(run_input: Input, config: Mapping[str, Any] | None, options: Options) -> Start:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"stream_events() has no option {min(unknown)!r}.")
    if options.get("version", "v3") != "v3":
        raise ValueError('`version` can only be "v3".')
    if not isinstance(run_input, str | Mapping | None):
        raise TypeError('The input is a text, or {"messages": [...]}. Answers go in `resume=`.')
    state: dict[str, Any] = (
        {"messages": run_input} if isinstance(run_input, str) else dict(run_input or {})
    )
    messages = state.pop("messages", [])
    configured = (config or {}).get("configurable", {}).get("thread_id")
    thread_id = str(options.get("thread_id") or configured or uuid.uuid4())
    run_id = options.get("run_id") or str(uuid.uuid4())
    resolved = options.get("resume", {}).items()
    body = {
        "protocolVersion": PROTOCOL_VERSION,
        "threadId": thread_id,
        "runId": run_id,
        "messages": [_message(m) for m in (messages if isinstance(messages, list) else [messages])],
        "state": state,
        "resume": [
            *({"interruptId": key, "status": "resolved", "payload": p} for key, p in resolved),
            *({"interruptId": key, "status": "cancelled"} for key in options.get("cancel", ())),
        ],
        "tools": options.get("tools"),
        "context": context if isinstance(context := options.get("context"), Sequence) else None,
        "forwardedProps": _props(config or {}, options),
    }
    query = f"?if_busy={options['if_busy']}" if "if_busy" in options else ""
    return Start(thread_id, run_id, query, msgspec.json.encode(body))


def _props(config: Mapping[str, Any], options: Options) -> Any:
    configurable = {k: v for k, v in config.get("configurable", {}).items() if k != "thread_id"}
    sent = {key: value for key, value in {**config, "configurable": configurable}.items() if value}
    if "callbacks" in sent:
        raise TypeError("`config` cannot have callbacks, since the graph runs in another process.")
    context = options.get("context")
    if isinstance(context, BaseModel):
        context = context.model_dump(mode="json")
    ours = {
        "config": sent,
        "context": None
        if isinstance(context, Sequence)
        else dict(context)
        if isinstance(context, Mapping)
        else context,
        "runwire": options.get("retry") and {"retry": True},
    }
    added, props = (
        {key: value for key, value in ours.items() if value},
        options.get("forwarded_props"),
    )
    if added and not isinstance(props, Mapping | None):
        raise TypeError("With a config, a context or a retry, `forwarded_props` must be a mapping.")
    return {**(props or {}), **added} if added else props


def _message(sent: Any) -> Any:
    fields: dict[str, Any]
    match sent:
        case Message():
            return sent
        case str():
            fields = {"role": "user", "content": sent}
        case (str() as role, content):
            fields = {"role": role, "content": content}
        case _:
            # A LangChain message gives its fields this way too.
            fields = dict(sent)
    role = fields.get("role") or fields.get("type") or "user"
    content = fields.get("content")
    calls = fields.get("toolCalls") or fields.get("tool_calls") or ()
    return {
        **{key: fields[key] for key in ("name", "error", "metadata") if key in fields},
        "id": fields.get("id") or str(uuid.uuid4()),
        "role": _ROLES.get(role, role),
        "content": list(map(_part, content)) if isinstance(content, list) else content,
        "toolCalls": list(map(_call, calls)),
        "toolCallId": fields.get("toolCallId") or fields.get("tool_call_id"),
    }


def _call(call: Mapping[str, Any]) -> Mapping[str, Any]:
    if "function" in call:
        return call
    function = {"name": call["name"], "arguments": msgspec.json.encode(call["args"]).decode()}
    return {"id": call["id"], "type": "function", "function": function}


def _part(block: Any) -> Any:
    """A LangChain content block as an AG-UI part. An AG-UI part stays as it is."""
    match block:
        case str():
            return {"type": "text", "text": block}
        case {"type": "image_url", "image_url": {"url": url} | url}:
            return {"type": "image", "source": {"type": "url", "value": url}}
        case {"type": kind} if field := next((key for key in _SOURCES if key in block), None):
            source = {"type": _SOURCES[field], "value": block[field]}
            name = block.get("filename") or block.get("extras", {}).get("filename")
            return {
                "type": "document" if kind == "file" else kind,
                "source": source | {"mimeType": block.get("mime_type")},
                "metadata": {"filename": name} if name else None,
            }
    return block
