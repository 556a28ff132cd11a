"""Who may answer, until when, and whose run it then is.

When an admin or an approver answers or retries another user's work, it goes on as that user, so
that a tool never gets the rights of whoever approved it. A user of a project's `auth` always runs
as themselves, as on LangGraph's server.
"""

from msgspec.structs import replace

from runwire.agui.approvals import check_answers
from runwire.core.config import RunConfig
from runwire.core.deadlines import expired
from runwire.core.planning.approvals import answered_among, for_approvers, needs_approver
from runwire.core.planning.client_changes import client_changes
from runwire.core.planning.command_answers import answers_in
from runwire.core.records import Accepted
from runwire.core.requests import GraphCommand, Request, RunOptions, Turn
from runwire.core.thread import Thread
from runwire.errors import Refusal
from runwire_edge.access.caller import Caller
from runwire_edge.runs.orders import RunOrder
from runwire_edge.threads.continuing import continued_run, continues, in_name_of
from runwire_edge.threads.thread_access import only_an_approver, unknown_thread


def with_sender(
    accepted: Accepted, thread: Thread, caller: Caller, *, has_project_auth: bool
) -> Accepted:
    """The record of a new run, in the name of the user whose work it continues."""
    sender, may_act = accepted.identity, caller.admin or caller.is_approver
    if not (sender and may_act and continues(accepted.request, thread)):
        return accepted
    if (asked := continued_run(thread)) is None:
        return accepted
    askers = {thread.user, None if asked.accepted.approver == sender.sub else asked.user}
    if accepted.needs_approver and not (caller.from_graph or sender.sub in askers):
        accepted = replace(accepted, approves=True, approver=sender.sub)
    is_own = asked.user in (None, sender.sub) or not (caller.admin or accepted.approves)
    if is_own or accepted.by_project:
        return accepted
    accepted = replace(accepted, approver=sender.sub)
    return in_name_of(asked, accepted, has_project_auth=has_project_auth)


def check_answer(accepted: Accepted, thread: Thread) -> None:
    """Refuse an answer that is late, or that its sender may not give. A worker checks again."""
    request, interrupts = accepted.request, thread.state.interrupts
    sent = answers_in(request, interrupts)
    answered = answered_among(interrupts, sent)
    past = expired(thread, accepted.approval_timeout, accepted.at) if answered else []
    if any(interrupt in past for interrupt in answered) or _has_lost_to_deadline(request, thread):
        message = "The deadline has passed, so this answer does not count (--approval-timeout)."
        raise Refusal(409, "interrupt_expired", message)
    if answered and accepted.needs_approver and not accepted.approves:
        for decision in check_answers(answered, sent).calls:
            listed = decision.tools.intersection(accepted.needs_approver)
            if listed and decision.lets_run:
                raise Refusal(403, *needs_approver(min(listed)))


def as_mere_answer(accepted: Accepted, order: RunOrder, thread: Thread) -> Accepted:
    """The record for an approver who has no other right to the thread.

    A frontend sends its own tools, context and props with every run. The user's stay in force.
    """
    request, interrupts = accepted.request, thread.state.interrupts
    if not (theirs := for_approvers(interrupts, accepted.needs_approver)):
        raise unknown_thread(thread.id)
    if thread.pending:
        raise Refusal(
            409, "thread_busy", "Another answer or message has come first. Read it again."
        )
    answered = answered_among(interrupts, sent := answers_in(request, interrupts))
    if not answered or any(interrupt not in theirs for interrupt in answered):
        raise only_an_approver("Answer only those that --needs-approver names, by their ids.")
    if any(len(decision.tools) > 1 for decision in check_answers(answered, sent).calls):
        raise only_an_approver("An edit must keep the call's tool.")
    if extra := _beside_answers(request, order, thread):
        raise only_an_approver(f"Send no {extra}.")
    if isinstance(request, Turn):
        request = Turn(resume=request.resume, seen=request.seen)
    else:
        request = replace(request, config=thread.settings.config)
    asked = continued_run(thread) or thread.runs[-1]
    options = replace(order.options, assistant_id=asked.options.assistant_id)
    return replace(accepted, request=request, options=options)


def _beside_answers(request: Request, order: RunOrder, thread: Thread) -> str | None:
    options, modes = order.options, ("assistant_id", "stream_modes", "subgraphs", "strategy")
    if options != RunOptions(**{name: getattr(options, name) for name in modes}) or order.delay:
        return "webhook, breakpoint or delay"
    if order.if_busy in ("interrupt", "rollback"):
        return "strategy that stops other runs"
    if order.sent_config.config != RunConfig():
        return "config, context or metadata"
    if isinstance(request, GraphCommand):
        has_more = request.checkpoint or len(request.parts()) > 1
        return "update, goto or checkpoint" if has_more else None
    assert isinstance(request, Turn)
    # A frontend may record its answer as a tool's result, and that is dropped in any case.
    if any(m.role != "tool" and not thread.knows(m.id) for m in request.messages):
        return "new message"
    return "change of the state" if client_changes(thread, request, thread.state.values) else None


def _has_lost_to_deadline(request: Request, thread: Thread) -> bool:
    """Whether an edge has already stored the run that closes what this request answers."""
    if isinstance(request, Turn):
        named = {answer.interrupt_id for answer in request.resume}
    elif (
        isinstance(request, GraphCommand) and request.resume is not None and not request.checkpoint
    ):
        last = thread.runs[-1] if thread.runs else None
        if last and last.accepted.is_deadline and not (last.ended and thread.state.interrupts):
            return True
        named = set()
    else:
        return False
    closing = (run.request for run in thread.runs if run.accepted.is_deadline) if named else ()
    return any(answer.interrupt_id in named for turn in closing for answer in answers_in(turn, []))
