"""Messages between their AG-UI and LangChain forms."""

from collections.abc import Sequence
from typing import Any

import msgspec
from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
)

from runwire.protocol.input import media_kind
from runwire.protocol.messages import Content, Message, Part, Source, model_call_id, parse_args
from runwire_worker.translation.values import clean, to_json


def to_langchain(history: Sequence[Message], ids: Sequence[str]) -> list[BaseMessage]:
    """The messages of a history that have these ids, in the history's order."""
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


def result_content(message: BaseMessage) -> Content:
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


def dump_json(value: Any) -> str:
    return msgspec.json.encode(to_json(value)).decode()


def text_and_reasoning(message: AIMessage) -> tuple[str, str]:
    """What a message or a chunk says and thinks, whichever provider made it."""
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
