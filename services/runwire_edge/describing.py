"""Runs and threads as JSON."""

from typing import Any
from urllib.parse import quote as url_quote

from aiohttp import web

from runwire.bus.listing import Listed
from runwire.protocol.events import RunError, RunFinished
from runwire.protocol.thread import Run, Thread
from runwire.protocol.view import View
from runwire_edge.responses import json_response

TRACE_HEADER = "Runwire-Trace-Id"


def describe_thread(thread: Thread, view: View) -> dict[str, Any]:
    return {
        "threadId": thread.id,
        "messages": view.messages,
        "state": view.state,
        "interrupts": view.interrupts,
        "runs": [describe_run(thread, run) for run in thread.runs],
    }


def describe_listed(thread: Listed) -> dict[str, Any]:
    return {
        "threadId": thread.thread_id,
        "title": thread.title,
        "status": thread.status,
        "createdAt": int(thread.created * 1000),
        "updatedAt": int(thread.updated * 1000),
    }


def describe_run(thread: Thread, run: Run) -> dict[str, Any]:
    described: dict[str, Any] = {
        "threadId": thread.id,
        "runId": run.id,
        "status": run.status,
        "attempts": run.attempts,
        "acceptedAt": int(run.accepted.at * 1000),
        "traceId": run.trace_id,
    }
    if run.starts:
        described["startedAt"] = int(run.starts[0] * 1000)
    if run.ended and (terminal := run.terminal):
        described |= {"endedAt": int(run.ended.at * 1000), "usage": terminal.usage or []}
    match run.terminal:
        case RunFinished(outcome=outcome):
            described["outcome"] = outcome
        case RunError(code=code, message=message):
            described["error"] = {"code": code, "message": message}
    return described


def accepted_response(thread: Thread, run: Run) -> web.Response:
    agent, thread_id, run_id = (url_quote(i, safe="") for i in (thread.agent, thread.id, run.id))
    response = json_response(describe_run(thread, run), status=202)
    response.headers["Location"] = f"/agents/{agent}/threads/{thread_id}/runs/{run_id}"
    response.headers[TRACE_HEADER] = run.trace_id
    response.headers["Preference-Applied"] = "respond-async"
    return response
