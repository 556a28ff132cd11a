"""The answers of the LangGraph API, and how each is made from what Runwire stores."""

from datetime import UTC, datetime
from typing import Any, Literal

import msgspec
from msgspec import UNSET, UnsetType

from runwire.agui import events as ev
from runwire.core.expiry import Expiry, Strategy
from runwire.core.requests import GraphCommand, GraphInput, Nodes
from runwire.core.run import Run, RunStatus
from runwire.core.thread import Thread
from runwire.core.values import GraphValues
from runwire.project.user import assistant_id_of
from runwire.storage.catalog.assistants import Assistant, AssistantVersion
from runwire.storage.catalog.crons import Cron
from runwire_edge.index.terms import implied_metadata

Json = dict[str, Any]
ThreadStatus = Literal["idle", "busy", "interrupted", "error"]
ApiRunStatus = Literal["pending", "running", "success", "error", "interrupted", "timeout"]

THREAD_STATUSES: dict[ThreadStatus, tuple[RunStatus, ...]] = {
    "idle": ("success",),
    "busy": ("queued", "running"),
    "interrupted": ("interrupted", "cancelled"),
    "error": ("error",),
}
_RUN_STATUSES: dict[RunStatus, ApiRunStatus] = {
    "queued": "pending",
    "running": "running",
    "success": "success",
    "interrupted": "success",
    "cancelled": "interrupted",
    "error": "error",
}


class ApiError(msgspec.Struct, frozen=True):
    """The body of a refusal."""

    detail: str


class RunFailure(msgspec.Struct, frozen=True):
    error: str
    """The class of the exception, or Runwire's code of the error."""
    message: str


class RunArguments(msgspec.Struct, frozen=True, kw_only=True):
    input: Any
    command: Json | None
    config: Json
    context: Json
    stream_mode: list[str]
    subgraphs: bool
    interrupt_before: Nodes | None
    interrupt_after: Nodes | None
    webhook: str | None
    temporary: bool
    resumable: bool = True
    durability: str = "sync"


class ApiRun(msgspec.Struct, frozen=True, kw_only=True):
    run_id: str
    thread_id: str
    assistant_id: str
    status: ApiRunStatus
    metadata: Json
    multitask_strategy: str
    created_at: str
    updated_at: str
    kwargs: RunArguments
    approver: str | UnsetType = UNSET
    """The admin who answered for the user that the run goes on as."""
    cancel_reason: str | UnsetType = UNSET

    def only_if_selected(self) -> Json:
        return {"cancel_reason": None}


class ApiTtl(msgspec.Struct, frozen=True, kw_only=True):
    strategy: Strategy
    ttl_minutes: float
    expires_at: str | None


class ApiThread(msgspec.Struct, frozen=True, kw_only=True):
    thread_id: str
    status: ThreadStatus
    metadata: Json
    config: Json
    values: msgspec.Raw
    interrupts: dict[str, list[Json]]
    """By the id of the task that raised them."""
    error: RunFailure | None
    created_at: str
    updated_at: str
    state_updated_at: str
    extracted: Json | UnsetType = UNSET
    ttl: ApiTtl | UnsetType = UNSET

    def only_if_selected(self) -> Json:
        return {"context": {}}


class ApiState(msgspec.Struct, frozen=True, kw_only=True):
    """A worker builds this from a checkpoint. The defaults are those of a thread that has none."""

    values: Any
    next: list[str] = []
    tasks: list[Json] = []
    interrupts: list[Json] = []
    metadata: Json = {}
    created_at: str | None = None
    checkpoint: Json | None = None
    parent_checkpoint: Json | None = None
    checkpoint_id: str | None = None
    parent_checkpoint_id: str | None = None


class ApiAssistantVersion(msgspec.Struct, frozen=True, kw_only=True):
    assistant_id: str
    graph_id: str
    name: str
    description: str | None
    config: Json
    context: Json
    metadata: Json
    version: int
    created_at: str


class ApiAssistant(ApiAssistantVersion, frozen=True, kw_only=True):
    updated_at: str


class ApiCron(msgspec.Struct, frozen=True, kw_only=True):
    cron_id: str
    assistant_id: str
    thread_id: str | None
    user_id: str | None
    schedule: str
    timezone: str
    end_time: str | None
    enabled: bool
    next_run_date: str | None
    on_run_completed: Literal["keep", "delete"] | None
    payload: Json
    metadata: Json
    created_at: str
    updated_at: str
    last_run: Json | UnsetType | None = UNSET
    """Runwire's own. A search gives it only if it is selected."""

    def only_if_selected(self) -> Json:
        return {"now": datetime.now(UTC).isoformat()}


def iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def run_status(run: Run) -> ApiRunStatus:
    timed_out = isinstance(run.terminal, ev.RunError) and run.terminal.code.endswith("_timeout")
    return "timeout" if timed_out else _RUN_STATUSES[run.status]


def error_of(run: Run) -> RunFailure | None:
    """Why a run failed, if it did. With `--show-errors` the message is the exception's text."""
    if not (run.ended and isinstance(terminal := run.terminal, ev.RunError)):
        return None
    text = run.ended.exception_text
    return RunFailure(
        run.ended.exception or terminal.code, terminal.message if text is None else text
    )


def api_run(thread: Thread, run: Run) -> ApiRun:
    request, options, config = run.request, run.options, run.settings.config
    limits = {n: getattr(config, n) for n in ("recursion_limit", "max_concurrency", "run_name")}
    arguments = RunArguments(
        input=request.input if isinstance(request, GraphInput) else None,
        command=request.parts() if isinstance(request, GraphCommand) else None,
        config={"configurable": config.context, "tags": config.tags}
        | {name: value for name, value in limits.items() if value},
        context=config.context,
        stream_mode=options.stream_modes,
        subgraphs=options.subgraphs,
        interrupt_before=options.interrupt_before or None,
        interrupt_after=options.interrupt_after or None,
        webhook=options.webhook,
        temporary=run.accepted.temporary,
    )
    assistant_id = options.assistant_id or assistant_id_of(thread.agent)
    names = {"graph_id": thread.agent, "assistant_id": assistant_id}
    why_cancelled = f"{run.abort_reason or 'stopped'}: A client or a newer run has cancelled it."
    return ApiRun(
        run_id=run.id,
        thread_id=thread.id,
        assistant_id=assistant_id,
        status=run_status(run),
        metadata=thread.metadata | config.metadata | run.accepted.metadata | names,
        multitask_strategy=run.accepted.supersedes or options.strategy,
        created_at=iso(run.accepted.at),
        updated_at=iso(run.ended.at if run.ended else max([run.accepted.at, *run.starts])),
        kwargs=arguments,
        approver=run.accepted.approver or UNSET,
        cancel_reason=why_cancelled if run.status == "cancelled" else UNSET,
    )


def api_thread(thread: Thread, values: GraphValues) -> ApiThread:
    counted = (
        run for run in reversed(thread.runs) if run.ended and run.ended.change and not run.discard
    )
    last, status = next(counted, None), thread.status
    if not (thread.pending or thread.state.interrupts or thread.runs[-1] is last):
        # A run that was rolled back, or never began, leaves the status as it was.
        status = status if thread.runs[-1].status == "error" else last.status if last else "success"
    return ApiThread(
        thread_id=thread.id,
        status=next(name for name, ours in THREAD_STATUSES.items() if status in ours),
        metadata=implied_metadata(thread.agent) | thread.metadata,
        config={},
        values=msgspec.Raw(values.json),
        interrupts=values.interrupts,
        error=error_of(thread.runs[-1]),
        created_at=iso(thread.origin.at),
        updated_at=iso(thread.updated),
        state_updated_at=iso(last.ended.at if last and last.ended else thread.origin.at),
    )


def api_ttl(expiry: Expiry) -> ApiTtl:
    due = None if expiry.due is None else iso(expiry.due)
    return ApiTtl(strategy=expiry.ttl.strategy, ttl_minutes=expiry.ttl.minutes, expires_at=due)


def api_version(assistant: Assistant, version: AssistantVersion) -> ApiAssistantVersion:
    return ApiAssistantVersion(
        assistant_id=assistant.id,
        graph_id=version.agent,
        name=version.name,
        description=version.description,
        config=version.config,
        context=version.context,
        metadata=version.metadata,
        version=version.number,
        created_at=iso(version.at),
    )


def api_assistant(assistant: Assistant) -> ApiAssistant:
    fields = msgspec.structs.asdict(api_version(assistant, assistant.current))
    fields["created_at"] = iso(assistant.versions[0].at)
    return ApiAssistant(**fields, updated_at=iso(assistant.updated))


def api_cron(cron: Cron) -> ApiCron:
    identity = cron.principal.identity
    return ApiCron(
        cron_id=cron.id,
        assistant_id=cron.assistant_id,
        thread_id=cron.thread_id,
        user_id=identity.sub if identity else None,
        schedule=cron.schedule,
        timezone=cron.timezone,
        end_time=None if cron.end_time is None else iso(cron.end_time),
        enabled=cron.enabled,
        next_run_date=None if cron.due is None else iso(cron.due),
        on_run_completed=None if cron.thread_id else "keep" if cron.keeps_threads else "delete",
        payload=cron.payload,
        metadata=cron.metadata,
        created_at=iso(cron.created),
        updated_at=iso(cron.updated),
    )
