"""Formats prompts, replies and tool results for spans, as the GenAI conventions ask."""

from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langgraph.types import Command

from runwire_worker.graphs.interface import ModelReply
from runwire_worker.graphs.json_values import dump_json
from runwire_worker.graphs.langgraph.content import text_and_reasoning

_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant"}


def result(output: Any) -> str:
    if isinstance(output, Command) and isinstance(output.update, dict):
        output = next(reversed(output.update.get("messages") or [None]))
    return dump_json(output.text if isinstance(output, BaseMessage) else output)


def reply(message: AIMessage, with_content: bool) -> ModelReply:
    about = message.response_metadata
    model, reason = about.get("model_name"), about.get("finish_reason") or about.get("stop_reason")
    return ModelReply(
        model=model if isinstance(model, str) else None,
        finish_reason=str(reason) if reason else None,
        content=messages([message], reason) if with_content else None,
    )


def messages(prompt: list[BaseMessage], finish_reason: str | None = None) -> str:
    ending = {"finish_reason": finish_reason} if finish_reason else {}
    return dump_json(
        [{"role": _ROLES.get(m.type, m.type), "parts": _parts(m), **ending} for m in prompt]
    )


def _parts(message: BaseMessage) -> list[dict[str, Any]]:
    """Attachments are left out."""
    if isinstance(message, ToolMessage):
        return [
            {"type": "tool_call_response", "id": message.tool_call_id, "response": message.text}
        ]
    if not isinstance(message, AIMessage):
        return [{"type": "text", "content": message.text}]
    text, reasoning = text_and_reasoning(message)
    said = [{"type": "reasoning", "content": reasoning}, {"type": "text", "content": text}]
    calls = [
        {"type": "tool_call", "id": call["id"], "name": call["name"], "arguments": call["args"]}
        for call in message.tool_calls
    ]
    return [*(part for part in said if part["content"]), *calls]
