"""The content of messages, where LangChain spells it differently in JavaScript and in Python.

A message from Node keeps its content as it came, since clients of the LangGraph API and the graph
itself get it back. Only its `content_blocks`, from which events are made, are in Python's spelling.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage

Json = dict[str, Any]

_MEDIA = ("image", "audio", "video", "file")
# Each table has a key's name in JavaScript, and then its name in Python.
_MEDIA_KEYS = {"data": "base64", "mimeType": "mime_type", "fileId": "file_id", "metadata": "extras"}
_CITATION_KEYS = {"citedText": "cited_text", "startIndex": "start_index", "endIndex": "end_index"}


class _FromNode:
    @property
    def content_blocks(self: Any) -> list[Any]:
        content, aside = self.content, self.additional_kwargs
        # Google's chunk with one part has the part's text as its content, and the rest aside.
        if isinstance(content, str) and (part := aside.get("originalTextContentBlock")):
            content = [part | {"type": "text", "text": content}]
        if isinstance(content, list):
            content = list(map(_python_block, content))
            aside = _without_copies(aside, content)
        # Anthropic's refusal is told by these two, which Python has among the response's metadata.
        about = {key: aside[key] for key in aside.keys() & {"stop_reason", "stop_details"}}
        fields = {"content": content, "additional_kwargs": aside}
        copy = self.model_copy(
            update=fields | {"response_metadata": about | self.response_metadata}
        )
        blocks = super(_FromNode, copy).content_blocks  # type: ignore[misc]
        return list(map(_with_python_citations, blocks))


@cache
def class_for_node(kind: type[BaseMessage]) -> type[BaseMessage]:
    """The subclass, of the same name, for the messages that come from Node."""
    return type(kind.__name__, (_FromNode, kind), {"__module__": __name__})


def content_for_node(message: BaseMessage) -> Json:
    """The fields that hold a message's content, in the spelling of JavaScript."""
    content = message.content
    if (
        isinstance(message, _FromNode)
        or isinstance(content, str)
        or not any(map(_is_media, content))
    ):
        return {"content": content}
    names = {python: javascript for javascript, python in _MEDIA_KEYS.items()}
    fields: Json = {"content": [_renamed(b, names) if _is_media(b) else b for b in content]}
    if isinstance(message, HumanMessage):
        # Without this mark, `ChatOpenAI` leaves attachments out of a request to the Responses API.
        fields["response_metadata"] = message.response_metadata | {"output_version": "v1"}
    return fields


def _is_media(block: Any) -> bool:
    """A block with a `source_type` is in an older form, which both languages spell alike."""
    return isinstance(block, dict) and block.get("type") in _MEDIA and "source_type" not in block


def _python_block(block: Any) -> Any:
    match block:
        case {"type": "text", "text": text, "thought": True}:
            return {"type": "reasoning", "reasoning": text}
        case {"type": "reasoning_content", "reasoningText": {"text": text} | str(text)}:
            return {"type": "reasoning", "reasoning": text}
        case {"type": "reasoning_content"}:  # It has only a signature, or is redacted.
            return {"type": "reasoning"}
        case {"type": "server_tool_call_result"}:
            return _renamed(block, {"toolCallId": "tool_call_id"}) | {"type": "server_tool_result"}
        case {"functionCall": {"name": name}}:
            return {"type": "function_call", "name": name}
        case {"inlineData": dict(media)} | ({"type": "media"} as media):
            return _renamed(media, _MEDIA_KEYS) | {"type": "file"}
        case {"fileData": dict(media)}:
            return _renamed(media, _MEDIA_KEYS | {"fileUri": "file_id"}) | {"type": "file"}
    return _renamed(block, _MEDIA_KEYS) if _is_media(block) else block


def _without_copies(aside: Json, content: list[Any]) -> Json:
    """`ChatOpenAI` puts reasoning and generated images both in the content and beside it."""
    kinds = {block.get("type") for block in content if isinstance(block, dict)}
    kept = {k: v for k, v in aside.items() if k != "reasoning" or "reasoning" not in kinds}
    if "image" in kinds and "tool_outputs" in kept:
        outputs = kept["tool_outputs"]
        kept["tool_outputs"] = [
            output for output in outputs if output["type"] != "image_generation_call"
        ]
    return kept


def _with_python_citations(block: Json) -> Json:
    def citation(annotation: Any) -> Any:
        match annotation:
            case {"value": {"type": "citation"} as cited} | ({"type": "citation"} as cited):
                return _renamed(cited, _CITATION_KEYS)
        return annotation

    annotations = block.get("annotations")
    return block | {"annotations": list(map(citation, annotations))} if annotations else block


def _renamed(block: Any, names: Mapping[str, str]) -> Json:
    return {names.get(key, key): value for key, value in block.items()}
