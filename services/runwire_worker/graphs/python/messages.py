"""Converts messages from AG-UI to LangChain, and from LangChain to plain data."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
)
from langchain_core.messages.ai import UsageMetadata

from runwire.agui import events as ev
from runwire.agui.input import media_kind
from runwire.agui.messages import Content, Message, Part, Source, model_call_id, parse_args
from runwire_worker.graphs.json_values import clean, dump_json
from runwire_worker.graphs.parts import GraphMessage, GraphToolCall
from runwire_worker.graphs.python.internals import is_injected


def to_langchain(history: Sequence[Message], ids: Sequence[str]) -> list[BaseMessage]:
    """Convert the messages of a history that have these ids, in the history's order."""
    wanted = set(ids)
    converted = []
    leading = True
    for message in history:
        leading = leading and message.role in ("system", "developer")
        if message.id in wanted and (
            message.content or message.role != "assistant" or message.tool_calls
        ):
            converted.append(_message(message, leading))
    return converted


def _message(message: Message, leading: bool) -> BaseMessage:
    content = _blocks(message.content or "")
    if message.role == "assistant":
        calls = [
            {
                "id": model_call_id(c.id),
                "name": c.function.name,
                "args": parse_args(c.function.arguments),
            }
            for c in message.tool_calls or ()
        ]
        return AIMessage(content, id=message.id, tool_calls=calls)
    if message.tool_call_id is not None:
        return ToolMessage(
            content or message.error or "",
            id=message.id,
            tool_call_id=model_call_id(message.tool_call_id),
            status="error" if message.failed else "success",
        )
    # Some providers refuse a system message that does not lead, and would do so on every turn.
    return (SystemMessage if leading else HumanMessage)(content, id=message.id)


def _blocks(content: Content) -> str | list[str | dict[Any, Any]]:
    return content if isinstance(content, str) else [_block(part) for part in content]


def _block(part: Part) -> dict[str, Any]:
    if part.source is None:
        return {"type": "text", "text": part.text}
    field = {"data": "base64", "url": "url", "file": "file_id"}[part.source.type]
    block: dict[str, Any] = {
        "type": "file" if part.type == "document" else part.type,
        field: part.source.value,
    }
    if part.source.mime_type:
        block["mime_type"] = part.source.mime_type
    if isinstance(part.metadata, dict) and part.type == "document" and "filename" in part.metadata:
        block["extras"] = {"filename": part.metadata["filename"]}
    return block


def from_langchain(message: BaseMessage, default_id: str) -> GraphMessage:
    message_id = message.id or default_id
    if isinstance(message, AIMessage):
        return _assistant(message, message_id)
    if isinstance(message, ToolMessage):
        call_id, failed = message.tool_call_id, message.status == "error"
        return GraphMessage(
            message_id, "tool", _content(message), tool_call_id=call_id, failed=failed
        )
    if isinstance(message, HumanMessage):
        return GraphMessage(message_id, "user", _content(message), injected=is_injected(message))
    return GraphMessage(message_id, "other")


def _assistant(message: AIMessage, message_id: str) -> GraphMessage:
    text, reasoning = map(clean, text_and_reasoning(message))
    calls = [GraphToolCall(c["id"], c["name"], dump_json(c["args"])) for c in message.tool_calls]
    calls += [
        GraphToolCall(c["id"], c["name"] or "unknown", c["args"] or "")
        for c in message.invalid_tool_calls
    ]
    about, usage = message.response_metadata, None
    if counts := token_counts(message.usage_metadata):
        usage = ev.Usage(
            provider=about.get("model_provider"), model=about.get("model_name"), **counts
        )
    return GraphMessage(message_id, "assistant", text, reasoning, calls, usage=usage)


def _content(message: BaseMessage) -> Content:
    if isinstance(message.content, str):
        return clean(message.content)
    parts = [_part(dict(block)) for block in message.content_blocks]
    if all(part.source is None for part in parts):
        return "\n".join(part.text or "" for part in parts)
    return parts


def _part(block: dict[str, Any]) -> Part:
    mime_type = block.get("mime_type")
    if block["type"] == "text":
        return Part(type="text", text=clean(block["text"]))
    if mime_type and block.get("base64"):
        source = Source(type="data", value=block["base64"], mime_type=mime_type)
    elif block["type"] in ("image", "audio", "video", "file") and block.get("url"):
        source = Source(type="url", value=block["url"], mime_type=mime_type)
    else:
        return Part(type="text", text=dump_json(block.get("value", block)))
    return Part(type=media_kind(mime_type or block["type"]), source=source)


def text_and_reasoning(message: AIMessage) -> tuple[str, str]:
    """Extract the text and the reasoning of a message or chunk from any provider."""
    content = message.content
    if isinstance(content, str):
        if not message.additional_kwargs:
            return content, ""
    elif len(content) == 1 and isinstance(content[0], dict) and content[0].get("type") == "text":
        return content[0].get("text", ""), ""
    text = reasoning = ""
    for block in message.content_blocks:
        if block["type"] == "text":
            text += block.get("text", "")
        elif block["type"] == "reasoning":
            reasoning += block.get("reasoning", "")
        elif block["type"] == "non_standard" and block["value"].get("type") == "thinking":
            reasoning += block["value"].get("thinking", "")
    return text, reasoning or message.additional_kwargs.get("reasoning_content") or ""


def token_counts(usage: UsageMetadata | None) -> dict[str, Any]:
    if usage is None:
        return {}
    inputs = usage.get("input_token_details", {})
    return {
        "input_tokens": usage["input_tokens"],
        "output_tokens": usage["output_tokens"],
        "total_tokens": usage["total_tokens"],
        "reasoning_tokens": usage.get("output_token_details", {}).get("reasoning"),
        "cached_input_tokens": inputs.get("cache_read"),
        "cache_write_input_tokens": inputs.get("cache_creation"),
    }
