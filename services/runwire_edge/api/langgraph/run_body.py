"""The body of a run on the LangGraph API, and the request that is stored for it."""

import copy
import dataclasses
import uuid
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import replace

from runwire.agui.approvals import origin
from runwire.agui.input import invalid
from runwire.agui.messages import Message
from runwire.core.config import RunConfig
from runwire.core.planning.command_answers import only_breakpoints, problem_with
from runwire.core.planning.planner import is_fork
from runwire.core.requests import GraphCommand, GraphInput, RunOptions
from runwire.core.thread import Thread
from runwire.errors import Refusal
from runwire.settings import EdgeSettings
from runwire.storage.catalog.agents import AgentInfo
from runwire_edge.access.project_auth import storable
from runwire_edge.runs.orders import MAX_NEW_BYTES, IfBusy
from runwire_edge.value_checks import check_values

Json = dict[str, Any]
ApiStreamMode = Literal[
    "values",
    "updates",
    "messages",
    "messages-tuple",
    "custom",
    "events",
    "tasks",
    "checkpoints",
    "debug",
    "tools",
    "lifecycle",
]
_Nodes = Literal["*"] | list[str] | None


class SendBody(msgspec.Struct, frozen=True):
    node: str
    input: Any = None


class CommandBody(msgspec.Struct, frozen=True):
    resume: Any = None
    update: Json | list[tuple[str, Any]] | None = None
    goto: str | SendBody | list[str | SendBody] | None = None


class CheckpointBody(msgspec.Struct, frozen=True):
    checkpoint_id: str | None = None
    checkpoint_ns: str | None = None
    checkpoint_map: dict[str, str] | None = None

    def named(self, checkpoint_id: str | None = None) -> Json:
        sent = msgspec.structs.asdict(self) | (
            {"checkpoint_id": checkpoint_id} if checkpoint_id else {}
        )
        return {key: value for key, value in sent.items() if value}


class RunCreate(msgspec.Struct, frozen=True, kw_only=True):
    assistant_id: str
    input: Any = None
    command: CommandBody | None = None
    config: Json | None = None
    context: Json | None = None
    metadata: Json | None = None
    checkpoint: CheckpointBody | None = None
    checkpoint_id: str | None = None
    interrupt_before: _Nodes = None
    interrupt_after: _Nodes = None
    webhook: str | None = None
    after_seconds: Annotated[float, msgspec.Meta(ge=0, le=1e9)] | None = None
    stream_mode: ApiStreamMode | list[ApiStreamMode] | None = None
    stream_subgraphs: bool | None = None
    multitask_strategy: IfBusy | None = None
    on_disconnect: Literal["cancel", "continue"] | None = None
    if_not_exists: Literal["create", "reject"] | None = None
    on_completion: Literal["delete", "keep"] | None = None
    durability: Literal["sync", "async", "exit"] | None = None
    """Every run is saved as under `sync`, which keeps the promises of the other two."""
    feedback_keys: list[str] | None = None
    langsmith_tracer: Json | None = None

    @property
    def modes(self) -> list[str]:
        sent = self.stream_mode or "values"
        return [sent] if isinstance(sent, str) else list(sent)


def request_of(body: RunCreate) -> GraphInput | GraphCommand:
    """The part of the stored request that does not depend on the thread."""
    configurable = (body.config or {}).get("configurable") or {}
    named = (body.config or {}).get("checkpoint_id") or configurable.get("checkpoint_id")
    checkpoint_id = body.checkpoint_id or (named if isinstance(named, str) else None)
    checkpoint = (body.checkpoint or CheckpointBody()).named(checkpoint_id)
    command = msgspec.to_builtins(body.command or CommandBody())
    resume, update, goto = command["resume"], command["update"] or None, command["goto"] or None
    if resume is None and update is None and goto is None:
        return GraphInput(input=body.input, checkpoint=checkpoint)
    return GraphCommand(resume=resume, update=update, goto=goto, checkpoint=checkpoint)


def options_of(body: RunCreate, assistant_id: str, modes: list[str]) -> RunOptions:
    return RunOptions(
        assistant_id=assistant_id,
        interrupt_before=body.interrupt_before or [],
        interrupt_after=body.interrupt_after or [],
        stream_modes=modes,
        subgraphs=bool(body.stream_subgraphs),
        strategy=body.multitask_strategy or "enqueue",
        webhook=body.webhook,
    )


@dataclass(frozen=True)
class BodyPayload:
    """Implements `Payload`."""

    body: RunCreate
    agent: AgentInfo
    settings: EdgeSettings
    has_handlers: bool
    """The project's handlers decide who may answer on its thread."""
    passes_breakpoint: bool = False
    """It has no input and may go on from a breakpoint, which makes it an answer."""

    def for_handlers(self) -> tuple[Any, Json | None]:
        request = request_of(self.body)
        check_values("The body", msgspec.to_builtins(request), self.settings.max_depth + 2)
        if isinstance(request, GraphInput):
            command = {"resume": True} if self.passes_breakpoint else None
            return copy.deepcopy(request.input), command
        return None, copy.deepcopy(request.parts())

    def after_handlers(self, run_input: Any, command: Any) -> "BodyPayload":
        changed = storable(
            {"input": run_input, "command": None if self.passes_breakpoint else command}
        )
        new_command = msgspec.convert(changed["command"], CommandBody | None)
        body = replace(self.body, input=changed["input"], command=new_command)
        return dataclasses.replace(self, body=body)

    def request_for(self, thread: Thread, config: RunConfig | None) -> GraphInput | GraphCommand:
        if (
            self.has_handlers
            and not self.passes_breakpoint
            and may_pass_breakpoint(self.body, thread)
        ):
            raise Refusal(
                409, "thread_busy", "Another run has come meanwhile. Send this one again."
            )
        return _checked_request(request_of(self.body), self.agent, self.settings, thread, config)


def may_pass_breakpoint(body: RunCreate, thread: Thread | None) -> bool:
    """Whether a run has no input, and may find the graph at a breakpoint when it starts."""
    request = request_of(body)
    if not isinstance(request, GraphInput) or request.input is not None:
        return False
    if body.after_seconds or thread is None:
        return bool(body.after_seconds)
    states = [run.after for run in thread.runs] if request.checkpoint else [thread.state]
    has_stopped = any(origin(i).breakpoint for state in states for i in state.interrupts)
    return has_stopped or bool(thread.pending or thread.scheduled)


def _checked_request(
    request: GraphInput | GraphCommand,
    agent: AgentInfo,
    settings: EdgeSettings,
    thread: Thread,
    config: RunConfig | None,
) -> GraphInput | GraphCommand:
    """Check a request against the thread, and pick the messages that viewers can see at once."""
    check_values("The body", msgspec.to_builtins((request, config)), settings.max_depth + 3)
    if isinstance(request, GraphInput):
        return replace(_with_messages(request, agent, settings, thread), config=config)
    interrupts = thread.state.interrupts
    is_answer = request.resume is not None and not (thread.pending or is_fork(thread, request))
    if (
        is_answer
        and not only_breakpoints(interrupts)
        and (problem := problem_with(request.resume, interrupts))
    ):
        raise invalid(problem)
    return replace(request, config=config)


def _with_messages(
    request: GraphInput, agent: AgentInfo, settings: EdgeSettings, thread: Thread
) -> GraphInput:
    sent = request.input.get("messages", []) if isinstance(request.input, dict) else []
    sent = sent if isinstance(sent, list) else [sent]
    if len(sent) > settings.max_messages:
        raise Refusal(
            413, "too_large", f"`input` has over {settings.max_messages} messages (--max-messages)."
        )
    calls = [message.get("tool_call_id") for message in sent if isinstance(message, dict)]
    shown = list(map(_shown, sent)) if agent.needs_message else []
    new = [m for raw, m in zip(sent, shown, strict=False) if not thread.knows(_id_of(raw))]
    messages = [m for m in new if m] if all(new) and not is_fork(thread, request) else []
    if len(msgspec.json.encode(messages)) > MAX_NEW_BYTES:
        raise Refusal(
            413, "too_large", f"The new messages of a run take at most {MAX_NEW_BYTES} bytes."
        )
    ids = {message.id for message in messages}
    return replace(
        request,
        messages=messages,
        message_ids=[m.id if m and m.id in ids else None for m in shown] if messages else [],
        answered_calls=[call for call in calls if isinstance(call, str)],
    )


def _id_of(message: Any) -> str:
    sent = message.get("id") if isinstance(message, dict) else None
    return sent if isinstance(sent, str) else ""


def _shown(message: Any) -> Message | None:
    """Convert a user's message that has only text, so that viewers can see it at once.

    For any other message the result is None. Viewers get that once the graph has parsed it.
    """
    match message:
        case str(content) | ["user" | "human", str(content)]:
            pass
        case {"role": "user" | "human", "content": str(content)} | {
            "type": "human",
            "content": str(content),
        }:
            pass
        case {"role": "user" | "human", "content": [{"type": "text", "text": str(content)}]}:
            pass
        case {"type": "human", "content": [{"type": "text", "text": str(content)}]}:
            pass
        case _:
            return None
    return Message(id=_id_of(message) or str(uuid.uuid4()), role="user", content=content)
