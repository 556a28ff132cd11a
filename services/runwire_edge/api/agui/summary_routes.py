"""The route that says what a thread's runs did, beyond their messages."""

from collections.abc import Collection
from itertools import islice
from typing import Any

from aiohttp import web
from msgspec import UNSET, UnsetType

from runwire.agui import events as ev
from runwire.core.run import Run
from runwire.core.run_summary import AnsweredQuestion, RunSummary
from runwire.core.summarizing import summaries_of
from runwire_edge.access.permissions import Permission
from runwire_edge.api.agui.opening import THREAD, thread_of
from runwire_edge.api.agui.serializers import CallBody, FeedbackBody, call_body, feedback_body
from runwire_edge.api.agui.thread_routes import CURSOR
from runwire_edge.api.http.params import EDGE, path_id
from runwire_edge.api.http.responses import JsonBody, Problem, json_response
from runwire_edge.api.http.route_table import RouteTable
from runwire_edge.threads.reading import read_thread
from runwire_edge.threads.thread_access import ThreadAccess

routes = RouteTable()

_PAGE = 500


class QuestionBody(JsonBody, frozen=True, kw_only=True):
    question: Any
    cancelled: bool
    answer: Any | UnsetType = UNSET


class SummaryBody(JsonBody, frozen=True, kw_only=True, omit_defaults=True):
    run_id: str
    status: str
    after_message_id: str | None = None
    turn_message_id: str | None = None
    answered_after_message_id: str | None = None
    error: Problem | None = None
    failed_node: str | None = None
    calls: list[CallBody] | None = None
    questions: list[QuestionBody] | None = None
    input: Any = None
    result: Any = None
    attempts: int | None = None
    usage: list[ev.Usage] | None = None
    feedback: FeedbackBody | None = None
    """These three are missing if the thread no longer has the run itself."""


class SummaryPage(JsonBody, frozen=True, kw_only=True):
    title: str
    is_copy: bool
    is_own: bool
    """The caller has started the thread."""
    runs: list[SummaryBody]
    cursor: str
    """With this, the next request gives only what has ended since."""
    has_more: bool


@routes.add(
    f"GET {THREAD}/summaries",
    Permission.READ_THREAD,
    "What each ended run did, oldest first",
    {200: SummaryPage},
    CURSOR,
    filters=True,
)
async def get_summaries(request: web.Request) -> web.Response:
    cursor = CURSOR.read(request)
    public_keys = (await request.app[EDGE].agents.get(path_id(request, "agent"))).state.keys()
    async with thread_of(request, Permission.READ_THREAD) as access:
        thread = await read_thread(access)
    # A cursor counts the runs that a pruning has dropped too, and starts at 1.
    first = max(0, (cursor or 0) - 1 - thread.dropped_runs)
    own = list(islice(summaries_of(thread, first), _PAGE))
    end = own[-1][0].number + 1 if own else first
    earlier = [(None, summary) for summary in thread.earlier_runs if cursor is None]
    body = SummaryPage(
        title=thread.title,
        is_copy=thread.copied_from is not None,
        is_own=thread.user == access.caller.account,
        runs=[_body(access, public_keys, *pair) for pair in (*earlier, *own)],
        cursor=str(end + 1 + thread.dropped_runs),
        has_more=len(own) == _PAGE,
    )
    return json_response(body)


def _body(
    access: ThreadAccess, public_keys: Collection[str], run: Run | None, summary: RunSummary
) -> SummaryBody:
    """What a person has typed is not for a read-only link, or for an approver."""
    caller = access.caller
    is_trusted = not caller.read_scope and access.grant.owns(access.thread)
    is_sender = caller.admin or (summary.user == caller.account and not summary.has_handlers)
    run_input = summary.input
    if not (is_trusted and is_sender):
        is_object = isinstance(run_input, dict)
        run_input = {k: v for k, v in run_input.items() if k in public_keys} if is_object else None
    return SummaryBody(
        run_id=summary.run,
        status=summary.status,
        after_message_id=summary.after,
        turn_message_id=summary.turn,
        answered_after_message_id=summary.before if summary.questions else None,
        error=Problem(code=summary.error[0], message=summary.error[1]) if summary.error else None,
        failed_node=summary.failed_node,
        calls=list(map(call_body, summary.calls)) or None,
        questions=[_question(one, is_trusted) for one in summary.questions] or None,
        input=run_input,
        result=summary.result,
        attempts=run.counted_attempts if run else None,
        usage=run.terminal.usage if run and run.terminal else None,
        feedback=feedback_body(run) if run else None,
    )


def _question(answered: AnsweredQuestion, shows_answer: bool) -> QuestionBody:
    answer = answered.answer if shows_answer and not answered.is_cancelled else UNSET
    return QuestionBody(question=answered.question, cancelled=answered.is_cancelled, answer=answer)
