"""Converts messages from AG-UI to LangChain, and from LangChain to plain data."""

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

from langchain_core.messages import (
    LC_ID_PREFIX,
    AIMessage,
    BaseMessage,
    ChatMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    convert_to_messages,
)

from runwire.agui.messages import Content, Message, Part, model_call_id, parse_args
from runwire.agui.reports import CallUsage
from runwire_worker.graphs.json_values import clean, text_or_none
from runwire_worker.graphs.langgraph.content import (
    as_text,
    blocks_of,
    content_of,
    extras_of,
    provider_calls,
    read_text,
)
from runwire_worker.graphs.langgraph.internals import is_injected
from runwire_worker.graphs.langgraph.token_counts import token_counts
from runwire_worker.graphs.parts import GraphHistory, GraphMessage, GraphToolCall

_MODEL_IDS = (LC_ID_PREFIX, "run-")
"""How the ids begin that LangChain gives a model's replies, in Python and in JavaScript."""
_SHORTENED = "runwire_shortened"
_ATTACHMENT_NOTE = "[An attachment was left out, because the model could not take it.]"


def to_langchain(
    history: Sequence[Message], ids: Sequence[str], noted: Set[str] = frozenset()
) -> list[BaseMessage]:
    """Convert the messages of a history that have these ids, in the history's order.

    Those in `noted` get notes in place of their attachments.
    """
    wanted = set(ids)
    converted = []
    leading = True
    for message in history:
        leading = leading and message.role in ("system", "developer")
        has_calls = any(not call.display_only for call in message.tool_calls or ())
        if message.id in wanted and (message.content or message.role != "assistant" or has_calls):
            converted.append(_message(message, leading))
    return with_notes(converted, noted)


def has_late_results(history: Sequence[Message], ids: Sequence[str]) -> bool:
    """Whether one of these ids is a result that the graph's later messages have overtaken."""
    wanted, seen = set(ids), False
    for message in history:
        if message.id in wanted:
            seen = seen or message.role == "tool"
        elif seen and message.for_model and message.role != "tool":
            return True
    return False


def with_results_in_place(old: list[Any], new: list[BaseMessage]) -> list[Any]:
    """Append messages to a history, but put each result behind its call, as providers demand."""
    merged = list(map(_with_call_ids, old))
    for message in new:
        at = len(merged)
        if isinstance(message, ToolMessage):
            issuers = (
                n
                for n, issuer in enumerate(merged)
                if any(c["id"] == message.tool_call_id for c in getattr(issuer, "tool_calls", ()))
            )
            at = max(issuers, default=at - 1) + 1
            while at < len(merged) and isinstance(merged[at], ToolMessage):
                at += 1
        merged.insert(at, message)
    return merged


def _with_call_ids(message: Any) -> Any:
    """A result cannot name a call whose id is None, so such a call gets an empty id."""
    calls = message.tool_calls if isinstance(message, AIMessage) else []
    if all(call["id"] is not None for call in calls):
        return message
    return message.model_copy(
        update={"tool_calls": [call | {"id": call["id"] or ""} for call in calls]}
    )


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
            if not c.display_only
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


def has_attachments(message: Any) -> bool:
    is_input = isinstance(message, BaseMessage) and not isinstance(message, AIMessage)
    return is_input and isinstance(content_of(message), list)


def with_notes(messages: Sequence[Any], ids: Set[str]) -> list[Any]:
    """Put a note in place of each attachment of the messages with these ids. All text stays."""

    def noted(message: BaseMessage) -> BaseMessage:
        parts = content_of(message)
        assert isinstance(parts, list)
        text = "\n".join(_ATTACHMENT_NOTE if part.source else part.text or "" for part in parts)
        about = message.response_metadata | {_SHORTENED: True}
        return message.model_copy(update={"content": text, "response_metadata": about})

    return [
        noted(m) if getattr(m, "id", None) in ids and has_attachments(m) else m for m in messages
    ]


def from_langchain(value: Any, default_id: str) -> GraphMessage:
    """Convert an item of `messages`. Only LangGraph's own reducers insist that it is a message."""
    try:
        [message] = [value] if isinstance(value, BaseMessage) else convert_to_messages([value])
    except (ValueError, TypeError, LookupError, NotImplementedError):
        return GraphMessage(default_id, "other")
    message_id = clean(message.id or default_id)
    role = message.role if isinstance(message, ChatMessage) else None
    if isinstance(message, AIMessage):
        converted = _assistant(message, message_id)
    elif isinstance(message, ToolMessage):
        converted = GraphMessage(message_id, "tool", content_of(message), artifact=message.artifact)
        converted.tool_call_id, converted.failed = (
            clean(message.tool_call_id),
            message.status == "error",
        )
    elif isinstance(message, HumanMessage) or role == "user":
        converted = GraphMessage(message_id, "user", content_of(message))
    elif isinstance(message, SystemMessage) or role == "system":
        converted = GraphMessage(message_id, "system", clean(message.text))
    else:
        converted = GraphMessage(message_id, "assistant" if role else "other", clean(message.text))
    converted.injected = is_injected(message) and converted.role != "tool"
    converted.shortened = _SHORTENED in message.response_metadata
    return converted


def _assistant(message: AIMessage, message_id: str) -> GraphMessage:
    about = message.response_metadata
    plain = isinstance(message.content, str) and not (message.additional_kwargs or about)
    blocks = [] if plain else blocks_of(message)
    text, reasoning = (str(message.content), "") if plain else read_text(message, blocks)
    # In JavaScript, the arguments of a provider's own tool leave an entry with no id and no name.
    invalid = [call for call in message.invalid_tool_calls if call["id"] or call["name"]]
    calls = [
        GraphToolCall(clean(c["id"] or ""), clean(c["name"] or "unknown"), as_text(arguments))
        for c, arguments in (
            *((call, call["args"]) for call in message.tool_calls),
            *((call, call.get("args") or "") for call in invalid),
        )
    ]
    converted = GraphMessage(message_id, "assistant", clean(text), clean(reasoning), calls)
    converted.provider_calls, converted.extras = list(provider_calls(blocks)), extras_of(blocks)
    converted.generated = bool(about or message.usage_metadata) or message_id.startswith(_MODEL_IDS)
    if counts := token_counts(message.usage_metadata, about):
        provider, model = (text_or_none(about.get(key)) for key in ("model_provider", "model_name"))
        converted.usage = CallUsage(provider=provider, model=model, **counts)
    return converted


class LazyMessages(Sequence[GraphMessage]):
    """A graph's messages, converted as they are read. A step reads few of a long history."""

    def __init__(self, items: list[Any]) -> None:
        self._items = items

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: Any) -> Any:
        return from_langchain(self._items[index], "")


def history_of(items: list[Any], changed: Iterable[Any] = ()) -> GraphHistory:
    return GraphHistory(list(map(_id_of, items)), LazyMessages(items), set(map(_id_of, changed)))


def items_of(values: Mapping[str, Any]) -> list[Any]:
    """A copy of the list of messages in a graph's state."""
    value = values.get("messages")
    return list(value) if isinstance(value, list | tuple) else []


def _id_of(item: Any) -> str:
    item_id = item.get("id") if isinstance(item, dict) else getattr(item, "id", None)
    return clean(item_id) if isinstance(item_id, str) else ""


def with_results(messages: list[Any], results: Sequence[Any]) -> list[Any]:
    """The messages, with each result behind its call, unless that call has one."""
    answered = {getattr(message, "tool_call_id", None) for message in messages}
    due = {r.tool_call_id: r for r in results if r.tool_call_id not in answered}
    placed = []
    for message in messages:
        calls = message.tool_calls if isinstance(message, AIMessage) else ()
        placed += [message, *(due.pop(call["id"]) for call in calls if call["id"] in due)]
    return placed
