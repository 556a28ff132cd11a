"""The body of a run on the LangGraph API, and the request that is stored for it."""

import uuid
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import replace

from runwire.agui.input import invalid
from runwire.agui.messages import Message
from runwire.core.graph_answers import only_breakpoints, problem_with
from runwire.core.graph_plan import is_fork
from runwire.core.graph_request import GraphRequest
from runwire.core.records import RunConfig, RunRequest
from runwire.core.thread import Thread
from runwire.errors import Refusal
from runwire.settings import EdgeSettings
from runwire.storage.agent_registry import AgentInfo
from runwire.storage.assistants import AssistantVersion
from runwire_edge.access.client_keys import is_reserved
from runwire_edge.runs.accept import IfBusy
from runwire_edge.runs.admission import MAX_NEW_BYTES, check_values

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
        given = msgspec.structs.asdict(self) | (
            {"checkpoint_id": checkpoint_id} if checkpoint_id else {}
        )
        return {key: value for key, value in given.items() if value}


class ConfigBody(msgspec.Struct, frozen=True):
    configurable: Json | None = None
    recursion_limit: Annotated[int, msgspec.Meta(ge=1, le=1 << 31)] | None = None
    max_concurrency: Annotated[int, msgspec.Meta(ge=1, le=1 << 31)] | None = None
    run_name: str | None = None
    tags: list[str] | None = None
    metadata: Json | None = None
    callbacks: Any = None

    def __post_init__(self) -> None:
        if self.callbacks:
            raise ValueError("`callbacks` cannot be sent over HTTP. Set them in the graph's code.")


def read_config(config: Json | None) -> ConfigBody:
    """As in LangGraph, a key that is not an option is a key of `configurable`."""
    body = msgspec.convert(config or {}, ConfigBody)
    loose = {
        key: value
        for key, value in (config or {}).items()
        if key not in ConfigBody.__struct_fields__ and value is not None
    }
    return replace(body, configurable=(body.configurable or {}) | loose)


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

    def __post_init__(self) -> None:
        try:
            read_config(self.config)
        except msgspec.ValidationError as error:
            raise ValueError(f"In `config`: {error}") from None

    @property
    def configurable(self) -> Json:
        return read_config(self.config).configurable or {}

    @property
    def modes(self) -> list[str]:
        given = self.stream_mode or "values"
        return [given] if isinstance(given, str) else list(given)


def config_of(body: RunCreate, assistant: AssistantVersion) -> RunConfig:
    """The assistant's config overlaid by the run's."""
    base, own = read_config(assistant.config), read_config(body.config)
    sent = _settable((own.configurable or {}) | (body.context or {}))
    metadata = (
        assistant.metadata | (base.metadata or {}) | (own.metadata or {}) | (body.metadata or {})
    )
    return RunConfig(
        context=_settable((base.configurable or {}) | assistant.context) | sent,
        recursion_limit=own.recursion_limit or base.recursion_limit,
        max_concurrency=own.max_concurrency or base.max_concurrency,
        run_name=own.run_name or base.run_name,
        tags=[*(base.tags or ()), *(own.tags or ())],
        metadata=_settable(metadata),
    )


def _settable(values: Json) -> Json:
    return {key: value for key, value in values.items() if not is_reserved(key)}


def graph_request(body: RunCreate, assistant_id: str, modes: list[str]) -> GraphRequest:
    command = msgspec.to_builtins(body.command or CommandBody())
    named = body.configurable.get("checkpoint_id")
    checkpoint_id = body.checkpoint_id or (named if isinstance(named, str) else None)
    request = GraphRequest(
        assistant_id=assistant_id,
        resume=command["resume"],
        update=command["update"] or None,
        goto=command["goto"] or None,
        checkpoint=(body.checkpoint or CheckpointBody()).named(checkpoint_id),
        interrupt_before=body.interrupt_before or [],
        interrupt_after=body.interrupt_after or [],
        stream_mode=modes,
        subgraphs=bool(body.stream_subgraphs),
        strategy=body.multitask_strategy or "enqueue",
        webhook=body.webhook,
    )
    return request if request.has_command else replace(request, input=body.input)


def run_request(
    asked: GraphRequest,
    config: RunConfig | None,
    agent: AgentInfo,
    thread: Thread,
    settings: EdgeSettings,
) -> RunRequest:
    """Check a request against the thread, and pick the messages that viewers can see at once."""
    check_values("The body", msgspec.to_builtins((asked, config)), settings.max_depth + 3)
    interrupts = thread.state.interrupts
    is_answer = asked.resume is not None and not (thread.pending or is_fork(thread, asked))
    if (
        is_answer
        and not only_breakpoints(interrupts)
        and (problem := problem_with(asked.resume, interrupts))
    ):
        raise invalid(problem)
    sent = asked.input.get("messages", []) if isinstance(asked.input, dict) else []
    sent = sent if isinstance(sent, list) else [sent]
    if len(sent) > settings.max_messages:
        raise Refusal(
            413, "too_large", f"`input` has over {settings.max_messages} messages (--max-messages)."
        )
    calls = [one.get("tool_call_id") for one in sent if isinstance(one, dict)]
    shown = [_shown(one) for one in sent] if agent.needs_message else []
    new = [m for one, m in zip(sent, shown, strict=False) if not thread.knows(_id_of(one))]
    messages = [m for m in new if m] if all(new) and not is_fork(thread, asked) else []
    if len(msgspec.json.encode(messages)) > MAX_NEW_BYTES:
        raise Refusal(
            413, "too_large", f"The new messages of a run take at most {MAX_NEW_BYTES} bytes."
        )
    ids = {message.id for message in messages}
    asked = replace(
        asked,
        message_ids=[m.id if m and m.id in ids else None for m in shown] if messages else [],
        answered_calls=[call for call in calls if isinstance(call, str)],
    )
    own_turn: Json = {} if asked.continues else {"tools": [], "context": []}
    return RunRequest(messages=messages, config=config, graph=asked, **own_turn)


def _id_of(message: Any) -> str:
    given = message.get("id") if isinstance(message, dict) else None
    return given if isinstance(given, str) else ""


def _shown(message: Any) -> Message | None:
    """A user's message that has only text. Viewers get any other once the graph has parsed it."""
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
