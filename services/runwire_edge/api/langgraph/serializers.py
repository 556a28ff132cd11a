"""Threads, runs, assistants and crons in the JSON of the LangGraph API."""

from datetime import UTC, datetime
from typing import Any, Literal

from runwire.agui import events as ev
from runwire.core.ending import trace_note
from runwire.core.graph_request import GraphRequest
from runwire.core.run import Run, RunStatus
from runwire.core.thread import Thread
from runwire.project.user import assistant_id_of
from runwire.storage.assistants import Assistant, AssistantVersion
from runwire.storage.crons import Cron
from runwire_edge.index.terms import implied_metadata
from runwire_edge.runs.graph_state import StateParts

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


def iso(seconds: float | None) -> str | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat()


def run_status(run: Run) -> ApiRunStatus:
    timed_out = isinstance(run.terminal, ev.RunError) and run.terminal.code.endswith("_timeout")
    return "timeout" if timed_out else _RUN_STATUSES[run.status]


def error_of(run: Run) -> Json | None:
    if not (run.ended and isinstance(terminal := run.terminal, ev.RunError)):
        return None
    kind, message = run.ended.exception or terminal.code, terminal.message
    if message.startswith(f"{kind}: "):
        # The worker shows the exception's own text, and clients may compare it.
        message = message.removeprefix(f"{kind}: ").removesuffix(trace_note(run))
    return {"error": kind, "message": message}


def run_json(thread: Thread, run: Run) -> Json:
    asked = run.graph or GraphRequest(assistant_id=assistant_id_of(thread.agent))
    command = {name: getattr(asked, name) for name in ("resume", "update", "goto")}
    config: Json = {"configurable": run.config.context, "tags": run.config.tags}
    options = ("recursion_limit", "max_concurrency", "run_name")
    config |= {name: value for name in options if (value := getattr(run.config, name))}
    kwargs = {
        "input": asked.input,
        "command": command if asked.has_command else None,
        "config": config,
        "context": run.config.context,
        "stream_mode": asked.stream_mode,
        "subgraphs": asked.subgraphs,
        "interrupt_before": asked.interrupt_before or None,
        "interrupt_after": asked.interrupt_after or None,
        "webhook": asked.webhook,
        "resumable": True,
        "temporary": run.accepted.temporary,
        "durability": "sync",
    }
    return {
        "run_id": run.id,
        "thread_id": thread.id,
        "assistant_id": asked.assistant_id,
        "status": run_status(run),
        "metadata": run.config.metadata | run.accepted.metadata,
        "multitask_strategy": run.accepted.supersedes or asked.strategy,
        "created_at": iso(run.accepted.at),
        "updated_at": iso(run.ended.at if run.ended else max([run.accepted.at, *run.starts])),
        "kwargs": kwargs,
    }


def thread_json(thread: Thread, state: StateParts) -> Json:
    counted = (
        run for run in reversed(thread.runs) if run.ended and run.ended.change and not run.discard
    )
    last, status = next(counted, None), thread.status
    if not (thread.pending or thread.state.interrupts or thread.runs[-1] is last):
        # A run that was rolled back, or never began, leaves the status as it was.
        status = status if thread.runs[-1].status == "error" else last.status if last else "success"
    return {
        "thread_id": thread.id,
        "status": next(name for name, ours in THREAD_STATUSES.items() if status in ours),
        "metadata": implied_metadata(thread.agent) | thread.metadata,
        "config": {},
        "values": state.values,
        "interrupts": {task.id: task.interrupts for task in state.tasks if task.interrupts},
        "error": error_of(thread.runs[-1]),
        "created_at": iso(thread.origin.at),
        "updated_at": iso(thread.updated),
        "state_updated_at": iso(last.ended.at if last and last.ended else thread.origin.at),
    }


def empty_state(thread: Thread) -> Json:
    """The state of a thread that has no checkpoint."""
    return {
        "values": thread.state.values,
        "next": [],
        "tasks": [],
        "interrupts": [],
        "metadata": {},
        "created_at": None,
        "checkpoint": None,
        "parent_checkpoint": None,
        "checkpoint_id": None,
        "parent_checkpoint_id": None,
    }


def version_json(assistant: Assistant, version: AssistantVersion) -> Json:
    return {
        "assistant_id": assistant.id,
        "graph_id": version.agent,
        "name": version.name,
        "description": version.description,
        "config": version.config,
        "context": version.context,
        "metadata": version.metadata,
        "version": version.number,
        "created_at": iso(version.at),
    }


def assistant_json(assistant: Assistant) -> Json:
    times = {"created_at": iso(assistant.versions[0].at), "updated_at": iso(assistant.updated)}
    return version_json(assistant, assistant.current) | times


def cron_json(cron: Cron) -> Json:
    identity = cron.principal.identity
    return {
        "cron_id": cron.id,
        "assistant_id": cron.assistant_id,
        "thread_id": cron.thread_id,
        "user_id": identity.sub if identity else None,
        "schedule": cron.schedule,
        "timezone": cron.timezone,
        "end_time": iso(cron.end_time),
        "enabled": cron.enabled,
        "next_run_date": iso(cron.due),
        "on_run_completed": None if cron.thread_id else "keep" if cron.keeps_threads else "delete",
        "payload": cron.payload,
        "metadata": cron.metadata,
        "created_at": iso(cron.created),
        "updated_at": iso(cron.updated),
    }
