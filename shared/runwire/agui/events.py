"""The AG-UI 1.0 events that Runwire emits, and their encoding as JSON lines."""

from collections.abc import Sequence
from typing import Any, get_args

import msgspec

from runwire.agui.messages import AguiStruct, Content, Interrupt, Message

PROTOCOL_VERSION = "1.0"

# The names of Runwire's own CUSTOM events.
TOOL_OUTPUT = "runwire.tool_output"
SUBAGENT_STATE = "runwire.subagent_state"
RESUME_REFUSED = "runwire.resume_refused"
MODEL_CALL = "runwire.model_call"
TOOL_STARTED = "runwire.tool_started"
TOOL_RAISED = "runwire.tool_raised"
CONTINUES = "runwire.continues"
TAKEOVER = "runwire.takeover"
WAITING = "runwire.waiting"
LEFT_OUT = "runwire.left_out"


class _Event(msgspec.Struct, kw_only=True, omit_defaults=True, rename="camel", tag_field="type"):
    timestamp: int | None = None


class _SubagentEvent(_Event, kw_only=True):
    subagent_run_id: str | None = None


class Echo(AguiStruct, frozen=True, kw_only=True):
    """The part of a run's input that other viewers need. Old clients insist on the two lists."""

    thread_id: str
    run_id: str
    messages: list[Message]
    tools: list[Any]
    context: list[Any]


class Usage(AguiStruct, frozen=True, kw_only=True):
    provider: str | None = None
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    reasoning_tokens: int | None = None
    cached_input_tokens: int | None = None
    cache_write_input_tokens: int | None = None


class Success(AguiStruct, frozen=True, kw_only=True, tag_field="type", tag="success"):
    pending_tool_call_ids: list[str] | None = None


class Interrupted(AguiStruct, frozen=True, kw_only=True, tag_field="type", tag="interrupt"):
    interrupts: list[Interrupt]


class Cancelled(AguiStruct, frozen=True, kw_only=True, tag_field="type", tag="cancelled"):
    pass


class Suspended(AguiStruct, frozen=True, kw_only=True, tag_field="type", tag="suspended"):
    interrupt_ids: list[str] | None = None


class RunStarted(_Event, kw_only=True, tag="RUN_STARTED"):
    thread_id: str
    run_id: str
    protocol_version: str
    input: Echo | None = None


class RunFinished(_Event, kw_only=True, tag="RUN_FINISHED"):
    thread_id: str
    run_id: str
    outcome: Success | Interrupted | Cancelled
    result: Any = None
    usage: list[Usage] | None = None


class RunError(_Event, kw_only=True, tag="RUN_ERROR"):
    message: str
    code: str
    usage: list[Usage] | None = None
    metadata: dict[str, Any] | None = None


class StepStarted(_SubagentEvent, kw_only=True, tag="STEP_STARTED"):
    step_name: str


class StepFinished(_SubagentEvent, kw_only=True, tag="STEP_FINISHED"):
    step_name: str


class TextMessageStart(_SubagentEvent, kw_only=True, tag="TEXT_MESSAGE_START"):
    message_id: str
    role: str
    name: str | None = None
    metadata: dict[str, Any] | None = None


class TextMessageContent(_SubagentEvent, kw_only=True, tag="TEXT_MESSAGE_CONTENT"):
    message_id: str
    delta: str
    metadata: dict[str, Any] | None = None


class TextMessageEnd(_SubagentEvent, kw_only=True, tag="TEXT_MESSAGE_END"):
    message_id: str
    metadata: dict[str, Any] | None = None


class ReasoningStart(_SubagentEvent, kw_only=True, tag="REASONING_START"):
    message_id: str


class ReasoningMessageStart(_SubagentEvent, kw_only=True, tag="REASONING_MESSAGE_START"):
    message_id: str
    role: str


class ReasoningMessageContent(_SubagentEvent, kw_only=True, tag="REASONING_MESSAGE_CONTENT"):
    message_id: str
    delta: str


class ReasoningMessageEnd(_SubagentEvent, kw_only=True, tag="REASONING_MESSAGE_END"):
    message_id: str


class ReasoningEnd(_SubagentEvent, kw_only=True, tag="REASONING_END"):
    message_id: str


class ToolCallStart(_SubagentEvent, kw_only=True, tag="TOOL_CALL_START"):
    tool_call_id: str
    tool_call_name: str
    parent_message_id: str
    metadata: dict[str, Any] | None = None


class ToolCallArgs(_SubagentEvent, kw_only=True, tag="TOOL_CALL_ARGS"):
    tool_call_id: str
    delta: str
    metadata: dict[str, Any] | None = None


class ToolCallEnd(_SubagentEvent, kw_only=True, tag="TOOL_CALL_END"):
    tool_call_id: str
    metadata: dict[str, Any] | None = None


class ToolCallResult(_SubagentEvent, kw_only=True, tag="TOOL_CALL_RESULT"):
    message_id: str
    tool_call_id: str
    content: Content
    metadata: dict[str, Any] | None = None


class StateSnapshot(_Event, kw_only=True, tag="STATE_SNAPSHOT"):
    snapshot: Any


class StateDelta(_Event, kw_only=True, tag="STATE_DELTA"):
    delta: list[dict[str, Any]]


class MessagesSnapshot(_Event, kw_only=True, tag="MESSAGES_SNAPSHOT"):
    messages: list[Message]


class SubagentStarted(_Event, kw_only=True, tag="SUBAGENT_STARTED"):
    subagent_run_id: str
    name: str
    description: str | None = None
    parent_subagent_run_id: str | None = None
    parent_tool_call_id: str | None = None
    parent_message_id: str | None = None


class SubagentFinished(_Event, kw_only=True, tag="SUBAGENT_FINISHED"):
    subagent_run_id: str
    outcome: Success | Suspended
    result: Any = None


class SubagentError(_Event, kw_only=True, tag="SUBAGENT_ERROR"):
    subagent_run_id: str
    message: str
    code: str


class Custom(_SubagentEvent, kw_only=True, tag="CUSTOM"):
    name: str
    value: Any


Delta = TextMessageContent | ReasoningMessageContent | ToolCallArgs
Terminal = RunFinished | RunError
Event = (
    RunStarted
    | Terminal
    | Delta
    | StepStarted
    | StepFinished
    | TextMessageStart
    | TextMessageEnd
    | ReasoningStart
    | ReasoningMessageStart
    | ReasoningMessageEnd
    | ReasoningEnd
    | ToolCallStart
    | ToolCallEnd
    | ToolCallResult
    | StateSnapshot
    | StateDelta
    | MessagesSnapshot
    | SubagentStarted
    | SubagentFinished
    | SubagentError
    | Custom
)

_encoder = msgspec.json.Encoder()
_decoder: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)


def encode_lines(events: Sequence[Event]) -> bytes:
    """One line for each event, each ending in LF."""
    return _encoder.encode_lines(events)


def decode_lines(lines: bytes) -> list[Event]:
    return _decoder.decode_lines(lines)


class _AnyEvent(msgspec.Struct):
    type: str


_TYPES = frozenset(kind.__struct_config__.tag for kind in get_args(Event))


def decode_known(lines: bytes) -> list[Event]:
    """Decode events, and skip those whose type a later release added."""
    try:
        return decode_lines(lines)
    except msgspec.ValidationError:
        return [
            _decoder.decode(line)
            for line in lines.splitlines()
            if msgspec.json.decode(line, type=_AnyEvent).type in _TYPES
        ]


def run_started(thread_id: str, run_id: str, messages: Sequence[Message] = ()) -> RunStarted:
    echo = Echo(thread_id=thread_id, run_id=run_id, messages=list(messages), tools=[], context=[])
    return RunStarted(
        thread_id=thread_id,
        run_id=run_id,
        protocol_version=PROTOCOL_VERSION,
        input=echo if messages else None,
    )
