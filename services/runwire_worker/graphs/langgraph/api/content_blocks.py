"""A message's chunks as the content-block events of the command protocol."""

import json
from collections.abc import Iterator
from typing import Any

import langchain_protocol as protocol
from langchain_core.messages import BaseMessage, BaseMessageChunk
from langchain_core.messages.ai import add_usage

# The field that grows, for each type of block that comes in pieces.
_GROWING_FIELDS = {"text": "text", "reasoning": "reasoning", "tool_call_chunk": "args"}


class BlockStream:
    """The events of one message."""

    def __init__(self) -> None:
        self._blocks: dict[tuple[str, Any], Any] = {}
        self._usage: Any = None
        self._started = False

    def feed(self, message: BaseMessage) -> Iterator[protocol.MessagesData]:
        if not self._started:
            self._started = True
            roles: dict[str, protocol.MessageRole] = {"human": "human", "system": "system"}
            role = roles.get(message.type, "ai")
            yield protocol.MessageStartData(event="message-start", role=role, id=message.id or "")
        for piece in message.content_blocks:
            yield from self._add(dict(piece))
        if usage := getattr(message, "usage_metadata", None):
            self._usage = add_usage(self._usage, usage)
        if is_last(message):
            for index, block in enumerate(self._blocks.values()):
                yield protocol.ContentBlockFinishData(
                    event="content-block-finish", index=index, content=_finished(block)
                )
            finish = protocol.MessageFinishData(event="message-finish")
            if self._usage:
                finish["usage"] = self._usage
            yield finish

    def _add(self, block: Any) -> Iterator[protocol.MessagesData]:
        field = _GROWING_FIELDS.get(block["type"])
        key = block["type"], block.pop("index", None) if field else len(self._blocks)
        piece = (block.get(field) or "") if field else ""
        if key not in self._blocks and (piece or field in (None, "args")):
            self._blocks[key] = block | ({field: ""} if field else {})
            yield protocol.ContentBlockStartData(
                event="content-block-start",
                index=len(self._blocks) - 1,
                content=self._blocks[key].copy(),
            )
        if field and piece:
            self._blocks[key][field] += piece
            yield protocol.ContentBlockDeltaData(
                event="content-block-delta",
                index=list(self._blocks).index(key),
                delta=_delta(field, piece),
            )


def _delta(field: str, piece: str) -> protocol.ContentBlockDelta:
    if field == "args":
        return {"type": "tool-call-delta", "args": piece}  # Early releases have no class for it.
    if field == "reasoning":
        return protocol.ReasoningDelta(type="reasoning-delta", reasoning=piece)
    return protocol.TextDelta(type="text-delta", text=piece)


def is_last(message: BaseMessage) -> bool:
    whole = not isinstance(message, BaseMessageChunk)
    return whole or getattr(message, "chunk_position", None) == "last"


def _finished(block: Any) -> Any:
    if block["type"] != "tool_call_chunk":
        return block
    try:
        return block | {"type": "tool_call", "args": json.loads(block["args"] or "{}")}
    except ValueError as error:
        return block | {"type": "invalid_tool_call", "error": str(error)}
