"""A message's chunks as the content-block events of the command protocol."""

import json
from collections.abc import Iterator
from typing import Any

from langchain_core.messages import BaseMessage, BaseMessageChunk
from langchain_core.messages.ai import add_usage

Json = dict[str, Any]


class BlockStream:
    """The events of one message."""

    def __init__(self) -> None:
        self._blocks: dict[tuple[str, Any], Json] = {}
        self._usage: Any = None
        self._started = False

    def feed(self, message: BaseMessage) -> Iterator[Json]:
        if not self._started:
            self._started = True
            role = message.type if message.type in ("human", "system") else "ai"
            yield {"event": "message-start", "role": role, "id": message.id}
        for piece in message.content_blocks:
            yield from self._add(dict(piece))
        if usage := getattr(message, "usage_metadata", None):
            self._usage = add_usage(self._usage, usage)
        if is_last(message):
            for index, block in enumerate(self._blocks.values()):
                yield {"event": "content-block-finish", "index": index, "content": _finished(block)}
            yield {"event": "message-finish", **({"usage": self._usage} if self._usage else {})}

    def _add(self, block: Json) -> Iterator[Json]:
        kind = block["type"]
        field = {"text": "text", "reasoning": "reasoning", "tool_call_chunk": "args"}.get(kind)
        key = kind, block.pop("index", None) if field else len(self._blocks)
        piece = (block.get(field) or "") if field else ""
        if key not in self._blocks and (piece or field in (None, "args")):
            self._blocks[key] = block | ({field: ""} if field else {})
            start = {"index": len(self._blocks) - 1, "content": dict(self._blocks[key])}
            yield {"event": "content-block-start", **start}
        if field and piece:
            held, index = self._blocks[key], list(self._blocks).index(key)
            held[field] += piece
            delta = (
                {"type": "tool-call-delta", "args": piece}
                if field == "args"
                else {"type": f"{kind}-delta", field: piece}
            )
            yield {"event": "content-block-delta", "index": index, "delta": delta}


def is_last(message: BaseMessage) -> bool:
    whole = not isinstance(message, BaseMessageChunk)
    return whole or getattr(message, "chunk_position", None) == "last"


def _finished(block: Json) -> Json:
    if block["type"] != "tool_call_chunk":
        return block
    try:
        return block | {"type": "tool_call", "args": json.loads(block["args"] or "{}")}
    except ValueError as error:
        return block | {"type": "invalid_tool_call", "error": str(error)}
