"""RunAgentInput, read as clients really send it and checked before anything is stored."""

from typing import Annotated, Any, Literal, TypeVar, get_args

import msgspec

from runwire.agui.messages import (
    AguiStruct,
    Content,
    Message,
    Part,
    PartType,
    Role,
    Source,
    ToolCall,
)
from runwire.errors import Refusal, quote

MAX_ID_LENGTH = 256


class Answer(AguiStruct, frozen=True, kw_only=True):
    """An AG-UI resume entry."""

    interrupt_id: str
    status: Literal["resolved", "cancelled"]
    payload: Any = None


class Tool(AguiStruct, frozen=True, kw_only=True):
    """A tool that the frontend runs."""

    name: Annotated[str, msgspec.Meta(min_length=1)]
    description: str | None = None
    parameters: dict[str, Any] | None = None


class Context(AguiStruct, frozen=True, kw_only=True):
    description: str | None = None
    value: Any = None


class RunInput(AguiStruct, frozen=True, kw_only=True):
    thread_id: str
    run_id: str
    messages: list[Message]
    state: Any
    """Only an object can change the agent's state, but AG-UI allows any value."""
    resume: list[Answer]
    tools: list[Tool] = msgspec.field(default_factory=list)
    context: list[Context] = msgspec.field(default_factory=list)
    forwarded_props: Any = None
    protocol_version: str | None = None
    unknown: list[str] = msgspec.field(default_factory=list)
    """The roles and kinds of part that were left out, because a later AG-UI added them."""


class _Message(AguiStruct, frozen=True, kw_only=True):
    id: str
    role: Role
    content: str | list[dict[str, Any]] | dict[str, Any] | None = None
    name: str | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None
    error: str | None = None
    encrypted_value: str | None = None
    subagent_run_id: str | None = None
    metadata: dict[str, Any] | None = None


class Binary(AguiStruct, frozen=True, kw_only=True, tag_field="type", tag="binary"):
    """The attachment of clients before 1.0."""

    mime_type: str
    id: str | None = None
    url: str | None = None
    data: str | None = None
    filename: str | None = None


class RunAgentInput(AguiStruct, frozen=True, kw_only=True):
    thread_id: str
    run_id: str
    messages: list[dict[str, Any]]
    state: Any = None
    resume: list[Answer] | None = None
    tools: list[Tool] | None = None
    context: list[Context] | None = None
    forwarded_props: Any = None
    protocol_version: str | None = None


Body = TypeVar("Body")


def invalid(message: str) -> Refusal:
    return Refusal(400, "invalid_input", message)


def check_id(field: str, value: str, longest: int = MAX_ID_LENGTH) -> str:
    if value in ("", ".", ".."):
        raise invalid(f"`{field}` cannot be {quote(value)}. Use any other string, such as a UUID.")
    if len(value) > longest:
        raise invalid(
            f"`{field}` has {len(value)} characters. Use at most {longest} (--max-id-length)."
        )
    return value


def count_exceeds(body: bytes, most: int) -> bool:
    """Whether a JSON text has more values than `most`, without building them."""

    def count(text: bytes) -> int:
        return text.count(b",") + text.count(b"[") + text.count(b"{")

    if len(body) <= most or count(body) <= most:
        return False
    plain = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    # A value has at most two strings: its key, and itself.
    return plain.count(b'"') > 4 * most or count(b"".join(plain.split(b'"')[::2])) > most


def parse_body(body: bytes, shape: type[Body], expected: str) -> Body:
    try:
        return msgspec.json.decode(body.removeprefix(b"\xef\xbb\xbf"), type=shape)
    except msgspec.ValidationError as error:
        raise invalid(f"{error}. Send {expected}.") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        message = f"The body is not valid JSON ({error}). Send {expected} in UTF-8."
        raise Refusal(400, "invalid_json", message) from None


def parse_input(body: bytes, longest_id: int, most_messages: int) -> RunInput:
    sent = parse_body(body, RunAgentInput, "an AG-UI RunAgentInput")
    if len(sent.messages) > most_messages:
        message = (
            f"`messages` has {len(sent.messages)} items, and the limit is {most_messages}"
            " (--max-messages). Send only the new ones."
        )
        raise Refusal(413, "too_large", message)
    unknown: list[str] = []
    read = (_read(message, n, unknown) for n, message in enumerate(sent.messages))
    return RunInput(
        thread_id=check_id("threadId", sent.thread_id, longest_id),
        run_id=check_id("runId", sent.run_id, longest_id),
        messages=[message for message in read if message],
        unknown=unknown,
        state=sent.state,
        resume=sent.resume or [],
        tools=sent.tools or [],
        context=sent.context or [],
        forwarded_props=sent.forwarded_props,
        protocol_version=sent.protocol_version,
    )


def _read(sent: dict[str, Any], number: int, unknown: list[str]) -> Message | None:
    """Parse a message. As AG-UI requires, an unknown role or part is left out, not refused."""
    role, content = sent.get("role"), sent.get("content")
    if isinstance(role, str) and role not in get_args(Role):
        # Activity messages live in the client alone.
        unknown += [] if role == "activity" else [f"role {quote(role)}"]
        return None
    if isinstance(content, list) and (new := list(filter(is_unknown_part, content))):
        unknown += [f"part {quote(part['type'])}" for part in new]
        known = [part for part in content if not is_unknown_part(part)]
        sent = sent | {"content": known or ""}
    try:
        return _message(msgspec.convert(sent, _Message), number)
    except msgspec.ValidationError as error:
        raise invalid(f"`messages[{number}]`: {error}. Send an AG-UI message.") from None


def is_unknown_part(part: Any) -> bool:
    kind = part.get("type") if isinstance(part, dict) else None
    return isinstance(kind, str) and kind not in (*get_args(PartType), "binary")


def _message(sent: _Message, number: int) -> Message:
    """Keep the fields of the message's role only: it is echoed to strict clients."""
    role = sent.role

    if not sent.id:
        raise invalid(f"`messages[{number}].id` is empty. Give each message an id of its own.")
    if role == "tool" and not sent.tool_call_id:
        raise invalid(f"`messages[{number}].toolCallId` is missing. Name the call that it answers.")
    return Message(
        id=sent.id,
        role=role,
        content=_content(sent, number),
        name=sent.name if role not in ("tool", "reasoning") else None,
        tool_calls=(sent.tool_calls or None) if role == "assistant" else None,
        tool_call_id=sent.tool_call_id if role == "tool" else None,
        error=sent.error if role == "tool" else None,
        encrypted_value=sent.encrypted_value,
        subagent_run_id=sent.subagent_run_id,
        metadata=sent.metadata,
    )


def _content(sent: _Message, number: int) -> Content | None:
    content = sent.content
    if isinstance(content, str) or (content is None and sent.role == "assistant"):
        return content
    field = f"messages[{number}].content"
    if sent.role not in ("user", "tool"):
        raise invalid(f"`{field}` must be a string in a message with role {sent.role}.")
    if not isinstance(content, list):
        raise invalid(f"`{field}` must be a string or a list of parts.")
    return [_part(part, f"{field}[{n}]") for n, part in enumerate(content)]


def _part(sent: dict[str, Any], field: str) -> Part:
    try:
        if sent.get("type") == "binary":
            return _from_binary(msgspec.convert(sent, Binary), field)
        part = msgspec.convert(sent, Part)
    except msgspec.ValidationError as error:
        kinds = "text, image, audio, video or document"
        raise invalid(f"`{field}`: {error}. Send an AG-UI {kinds} part.") from None
    if part.type == "text":
        if part.text is None:
            raise invalid(f"`{field}.text` is missing. Give the part its text.")
        return msgspec.structs.replace(part, source=None)
    if part.source is None:
        raise invalid(f"`{field}.source` is missing. Give the part its data or URL.")
    if part.source.type == "data" and not part.source.mime_type:
        raise invalid(f"`{field}.source.mimeType` is missing. Name one, such as image/png.")
    return msgspec.structs.replace(part, text=None)


def _from_binary(binary: Binary, field: str) -> Part:
    if binary.data:
        source = Source(type="data", value=binary.data, mime_type=binary.mime_type)
    elif binary.url:
        source = Source(type="url", value=binary.url, mime_type=binary.mime_type)
    elif binary.id:
        source = Source(type="file", value=binary.id, mime_type=binary.mime_type)
    else:
        raise invalid(f"`{field}` is empty. Give it `data`, `url` or `id`.")
    metadata = {"filename": binary.filename} if binary.filename else None
    return Part(type=media_kind(binary.mime_type), source=source, metadata=metadata)


def media_kind(mime_type: str) -> Literal["image", "audio", "video", "document"]:
    match mime_type.partition("/")[0]:
        case "image" | "audio" | "video" as kind:
            return kind
    return "document"
