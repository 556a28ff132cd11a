"""The JSON bodies of the AG-UI API. Times are milliseconds since 1970."""

from collections import Counter
from typing import Any, cast

import msgspec
from msgspec import UNSET, UnsetType

from runwire.agui import events as ev
from runwire.agui import reports
from runwire.agui.messages import Interrupt, Message
from runwire.agui.view import View
from runwire.core.failure import Failure
from runwire.core.planning.approvals import for_approvers
from runwire.core.run import Run, RunStatus
from runwire.core.run_summary import CallNote
from runwire.core.thread import Thread
from runwire.storage.catalog.agents import AgentInfo
from runwire_edge.access.authorizer import Grant
from runwire_edge.api.http.responses import JsonBody, Problem
from runwire_edge.index.rows import ThreadRow
from runwire_edge.threads.search import Page


class AgentBody(JsonBody, frozen=True, kw_only=True):
    name: str
    workers: int
    capabilities: dict[str, Any]


class AgentList(JsonBody, frozen=True, kw_only=True):
    agents: list[AgentBody]


class FeedbackBody(JsonBody, frozen=True, kw_only=True):
    score: float | None
    comment: str | None


class CallBody(JsonBody, frozen=True, kw_only=True):
    tool_call_id: str
    outcome: str
    args: dict[str, Any] | UnsetType = UNSET


class FailureBody(JsonBody, frozen=True, kw_only=True):
    type: str
    message: str
    traceback: str
    node: str | None
    path: list[str]


class RunBody(JsonBody, frozen=True, kw_only=True):
    thread_id: str
    run_id: str
    status: RunStatus
    attempts: int
    accepted_at: int
    trace_id: str
    agent_version: str | UnsetType = UNSET
    approver: str | UnsetType = UNSET
    started_at: int | UnsetType = UNSET
    waiting: reports.Waiting | UnsetType = UNSET
    ended_at: int | UnsetType = UNSET
    usage: list[ev.Usage] | UnsetType = UNSET
    outcome: ev.Success | ev.Interrupted | ev.Cancelled | UnsetType = UNSET
    error: Problem | UnsetType = UNSET
    failure: FailureBody | UnsetType = UNSET
    feedback: FeedbackBody | UnsetType = UNSET
    calls: list[CallBody] | UnsetType = UNSET
    last_message_id: str | UnsetType = UNSET
    queued_messages: list[Message] | UnsetType = UNSET


class RunPage(JsonBody, frozen=True, kw_only=True):
    runs: list[RunBody]
    next_cursor: str | None


class ThreadBody(JsonBody, frozen=True, kw_only=True):
    thread_id: str
    title: str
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
    metadata: dict[str, Any]
    user_id: str | UnsetType = UNSET
    is_copy: bool | UnsetType = UNSET


class ThreadPage(JsonBody, frozen=True, kw_only=True):
    threads: list[ThreadEntry]
    next_cursor: str | None


class CopyBody(JsonBody, frozen=True, kw_only=True):
    thread_id: str


class Waiting(JsonBody, frozen=True, kw_only=True):
    agent: str
    thread_id: str
    title: str
    since: int
    interrupts: list[Interrupt]
    user_id: str | UnsetType = UNSET
    is_copy: bool | UnsetType = UNSET


class Inbox(JsonBody, frozen=True, kw_only=True):
    waiting: list[Waiting]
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


def run_body(thread_id: str, run: Run, failure: Failure | None = None) -> RunBody:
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
        approver=run.accepted.approver or UNSET,
        started_at=int(run.starts[0] * 1000) if run.starts else UNSET,
        waiting=run.waiting or UNSET,
        ended_at=int(run.ended.at * 1000) if run.ended else UNSET,
        usage=(terminal.usage or []) if terminal else UNSET,
        outcome=terminal.outcome if isinstance(terminal, ev.RunFinished) else UNSET,
        error=error or UNSET,
        failure=_failure_body(failure) if failure else UNSET,
        feedback=feedback_body(run) or UNSET,
        calls=list(map(call_body, run.ended.calls if run.ended else ())) or UNSET,
        last_message_id=_last_message_id(run) or UNSET,
        queued_messages=(run.status == "queued" and run.request.messages) or UNSET,
    )


def feedback_body(run: Run) -> FeedbackBody | None:
    rated = run.feedback
    return FeedbackBody(score=rated.score, comment=rated.comment) if rated else None


def _failure_body(failure: Failure) -> FailureBody:
    node = failure.path[-1] if failure.path else None
    return FailureBody(**msgspec.structs.asdict(failure), node=node)


def call_body(note: CallNote) -> CallBody:
    args = UNSET if note.args is None else note.args
    return CallBody(tool_call_id=note.tool_call_id, outcome=note.outcome, args=args)


def _last_message_id(run: Run) -> str | None:
    """The last message of the user or of the agent itself that a run wrote."""
    written = run.ended.change.messages if run.ended and run.ended.change else []
    own = (m.id for m in reversed(written) if m.role != "tool" and not m.subagent_run_id)
    return next(own, None)


def run_page(thread_id: str, page: Page[Run]) -> RunPage:
    return RunPage(runs=[run_body(thread_id, run) for run in page.items], next_cursor=_next(page))


def thread_body(thread: Thread, view: View) -> ThreadBody:
    return ThreadBody(
        thread_id=thread.id,
        title=thread.title,
        messages=view.messages,
        state=view.state,
        interrupts=view.interrupts,
        metadata=thread.metadata,
        runs=[run_body(thread.id, run) for run in thread.runs],
    )


def thread_entry(thread: Thread) -> ThreadEntry:
    return ThreadEntry(
        thread_id=thread.id,
        title=thread.title,
        status=thread.status,
        created_at=int(thread.origin.at * 1000),
        updated_at=int(thread.updated * 1000),
        metadata=thread.metadata,
    )


def thread_page(page: Page[ThreadRow], grant: Grant) -> ThreadPage:
    entries = [
        ThreadEntry(
            thread_id=row.thread_id,
            title=row.title,
            status=cast(RunStatus, row.status),
            created_at=int(row.created * 1000),
            updated_at=int(row.updated * 1000),
            metadata=msgspec.json.decode(row.metadata),
            user_id=_shown_user(row, grant),
            is_copy=bool(row.is_copy) or UNSET,
        )
        for row in page.items
    ]
    return ThreadPage(threads=entries, next_cursor=_next(page))


def inbox(page: Page[ThreadRow], grant: Grant) -> Inbox:
    waiting = [
        Waiting(
            agent=row.agent,
            thread_id=row.thread_id,
            title=row.title,
            since=int(row.asked_at * 1000),
            interrupts=_shown_interrupts(row, grant),
            user_id=_shown_user(row, grant),
            is_copy=bool(row.is_copy) or UNSET,
        )
        for row in page.items
    ]
    return Inbox(waiting=waiting, next_cursor=_next(page))


def _shown_user(row: ThreadRow, grant: Grant) -> str | UnsetType:
    return row.user if row.user and (grant.caller.admin or grant.caller.is_approver) else UNSET


def _shown_interrupts(row: ThreadRow, grant: Grant) -> list[Interrupt]:
    interrupts = msgspec.json.decode(row.interrupts, type=list[Interrupt])
    if grant.approver and not grant.caller.admin and row.user != grant.approver.user:
        return for_approvers(interrupts, grant.approver.tools)
    return interrupts


def _next(page: Page[Any]) -> str | None:
    return str(page.next_cursor) if page.next_cursor else None
