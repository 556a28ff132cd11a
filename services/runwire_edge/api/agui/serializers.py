"""The JSON bodies of the AG-UI API. Times are milliseconds since 1970."""

from collections import Counter
from typing import Any, cast

from msgspec import UNSET, UnsetType

from runwire.agui import events as ev
from runwire.agui.messages import Interrupt, Message
from runwire.agui.view import View
from runwire.core.thread import Run, RunStatus, Thread
from runwire.storage.agent_registry import AgentInfo
from runwire.storage.listing import ListedThread
from runwire_edge.api.responses import JsonBody, Problem
from runwire_edge.runs.lookup import Page


class AgentBody(JsonBody, frozen=True, kw_only=True):
    name: str
    workers: int
    capabilities: dict[str, Any]


class AgentList(JsonBody, frozen=True, kw_only=True):
    agents: list[AgentBody]


class RunBody(JsonBody, frozen=True, kw_only=True):
    thread_id: str
    run_id: str
    status: RunStatus
    attempts: int
    accepted_at: int
    trace_id: str
    agent_version: str | UnsetType = UNSET
    started_at: int | UnsetType = UNSET
    ended_at: int | UnsetType = UNSET
    usage: list[ev.Usage] | UnsetType = UNSET
    outcome: ev.Success | ev.Interrupted | ev.Cancelled | UnsetType = UNSET
    error: Problem | UnsetType = UNSET


class RunPage(JsonBody, frozen=True, kw_only=True):
    runs: list[RunBody]
    next_cursor: str | None


class ThreadBody(JsonBody, frozen=True, kw_only=True):
    thread_id: str
    messages: list[Message]
    state: dict[str, Any]
    interrupts: list[Interrupt]
    metadata: dict[str, Any]
    runs: list[RunBody]


class ThreadEntry(JsonBody, frozen=True, kw_only=True):
    thread_id: str
    title: str
    status: RunStatus
    created_at: int
    updated_at: int


class ThreadPage(JsonBody, frozen=True, kw_only=True):
    threads: list[ThreadEntry]
    next_cursor: str | None


class TokenBody(JsonBody, frozen=True, kw_only=True):
    token: str
    expires_at: int


def agent_list(agents: list[AgentInfo], workers: Counter[str]) -> AgentList:
    return AgentList(
        agents=[
            AgentBody(name=agent.name, workers=workers[agent.name], capabilities=agent.capabilities)
            for agent in agents
        ]
    )


def run_body(thread_id: str, run: Run) -> RunBody:
    terminal, error = run.terminal, None
    if isinstance(terminal, ev.RunError):
        error = Problem(code=terminal.code, message=terminal.message)
    return RunBody(
        thread_id=thread_id,
        run_id=run.id,
        status=run.status,
        attempts=run.counted_attempts,
        accepted_at=int(run.accepted.at * 1000),
        trace_id=run.trace_id,
        agent_version=run.version or UNSET,
        started_at=int(run.starts[0] * 1000) if run.starts else UNSET,
        ended_at=int(run.ended.at * 1000) if run.ended else UNSET,
        usage=(terminal.usage or []) if terminal else UNSET,
        outcome=terminal.outcome if isinstance(terminal, ev.RunFinished) else UNSET,
        error=error or UNSET,
    )


def run_page(thread_id: str, page: Page[Run]) -> RunPage:
    return RunPage(runs=[run_body(thread_id, run) for run in page.items], next_cursor=_next(page))


def thread_body(thread: Thread, view: View) -> ThreadBody:
    return ThreadBody(
        thread_id=thread.id,
        messages=view.messages,
        state=view.state,
        interrupts=view.interrupts,
        metadata=thread.metadata,
        runs=[run_body(thread.id, run) for run in thread.runs],
    )


def thread_page(page: Page[ListedThread]) -> ThreadPage:
    entries = [
        ThreadEntry(
            thread_id=thread.thread_id,
            title=thread.title,
            status=cast(RunStatus, thread.status),
            created_at=int(thread.created * 1000),
            updated_at=int(thread.updated * 1000),
        )
        for thread in page.items
    ]
    return ThreadPage(threads=entries, next_cursor=_next(page))


def _next(page: Page[Any]) -> str | None:
    return str(page.next_cursor) if page.next_cursor else None
