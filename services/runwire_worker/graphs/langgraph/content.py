"""Reads the content of LangChain messages from any provider, through the standard blocks."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal

from langchain_core.messages import AIMessage, BaseMessage

from runwire.agui.input import media_kind
from runwire.agui.messages import Content, Part, Source
from runwire_worker.graphs.json_values import clean, dump_json, text_or_none, to_json
from runwire_worker.graphs.parts import ProviderCall

_MEDIA = ("image", "audio", "video", "file")
_SOURCES: dict[str, Literal["data", "url", "file"]] = {
    "base64": "data",
    "url": "url",
    "file_id": "file",
}
_PROVIDER_CALLS = ("server_tool_call", "server_tool_call_chunk")
# These are shown in another form, or are of use only to the provider.
_NOT_EXTRA = frozenset(
    {"reasoning", "thinking", "redacted_thinking", "tool_call", "tool_call_chunk", "tool_use"}
    | {"invalid_tool_call", "server_tool_call", "server_tool_call_chunk", "server_tool_result"}
    | {"input_json_delta", "function_call"}
)

Block = dict[str, Any]


def blocks_of(message: BaseMessage) -> list[Block]:
    """The standard blocks. One that LangChain has no standard for comes as its provider gave it."""
    try:
        blocks: list[Any] = message.content_blocks
    except (LookupError, TypeError, ValueError, AttributeError):
        # LangChain's translators trust a provider's blocks to be complete.
        blocks = [{"type": "text", "text": message.text}]
    unwrapped = (b.get("value") if b.get("type") == "non_standard" else b for b in blocks)
    return [{"type": None, **block} for block in unwrapped if isinstance(block, dict)]


def text_and_reasoning(message: AIMessage) -> tuple[str, str]:
    """Extract the text and the reasoning of a message or chunk. A refusal counts as text."""
    content = message.content
    if isinstance(content, str) and not message.additional_kwargs:
        return content, ""
    match content:
        case [{"type": "text", "text": str(text), **rest}] if not rest.get("thought"):
            return text, ""
    return read_text(message, blocks_of(message))


def read_text(message: AIMessage, blocks: list[Block]) -> tuple[str, str]:
    def joined(*kinds: str) -> str:
        texts = (block.get(block["type"]) for block in blocks if block["type"] in kinds)
        return "".join(text for text in texts if isinstance(text, str))

    def aside(key: str) -> str:
        return text if isinstance(text := message.additional_kwargs.get(key), str) else ""

    text, reasoning = joined("text", "refusal"), joined("reasoning", "thinking")
    return text or aside("refusal"), reasoning or aside("reasoning_content")


def extras_of(blocks: list[Block]) -> dict[str, Any]:
    """What an assistant message holds that AG-UI has no field for."""
    extras: defaultdict[str, list[Any]] = defaultdict(list)
    calls = [block.get("id") for block in blocks if block["type"] in _PROVIDER_CALLS]
    for block in blocks:
        if block["type"] == "text":
            if citations := block.get("annotations") or block.get("citations"):
                extras["citations"] += citations
        elif block["type"] == "refusal":
            continue
        elif part := _media(block):
            extras["parts"].append(part)
        elif block["type"] == "server_tool_result" and block.get("tool_call_id") not in calls:
            extras["blocks"].append(block)  # Its call was in an earlier message.
        elif block["type"] not in _NOT_EXTRA:
            extras["blocks"].append(block)
    refused = any(block["type"] == "refusal" for block in blocks)
    return (to_json(extras) if extras else {}) | ({"refusal": True} if refused else {})


def provider_calls(blocks: list[Block]) -> Iterator[ProviderCall]:
    results = {b.get("tool_call_id"): b for b in blocks if b["type"] == "server_tool_result"}
    for block in blocks:
        if block["type"] in _PROVIDER_CALLS:
            result = results.get(block.get("id"), {})
            yield ProviderCall(
                text_or_none(block.get("id")) or "",
                text_or_none(block.get("name")) or "unknown",
                as_text(block.get("args") or {}),
                as_text(result.get("output", (result.get("extras") or {}).get("error", ""))),
                failed=result.get("status") == "error",
            )


def content_of(message: BaseMessage) -> Content:
    """The content of a user's or a tool's message."""
    if isinstance(message.content, str):
        return clean(message.content)
    parts = [
        _media(block)
        or Part(
            type="text", text=as_text(block.get("text", "") if block["type"] == "text" else block)
        )
        for block in blocks_of(message)
    ]
    if all(part.source is None for part in parts):
        return "\n".join(part.text or "" for part in parts)
    return parts


def as_text(value: Any) -> str:
    return clean(value) if isinstance(value, str) else dump_json(value)


def _media(block: Block) -> Part | None:
    field = next((key for key in _SOURCES if isinstance(block.get(key), str) and block[key]), None)
    mime_type = text_or_none(block.get("mime_type"))
    if field is None or not (mime_type or block["type"] in _MEDIA):
        return None
    if field == "base64":
        mime_type = mime_type or "application/octet-stream"
    source = Source(type=_SOURCES[field], value=clean(block[field]), mime_type=mime_type)
    name = block.get("filename") or (block.get("extras") or {}).get("filename")
    kind = media_kind(block["type"] if block["type"] in _MEDIA[:3] else mime_type or "")
    return Part(type=kind, source=source, metadata={"filename": to_json(name)} if name else None)
