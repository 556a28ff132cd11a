"""Binds people's answers to what the graph asks now, which a deploy may have changed.

Deep Agents take decisions by position, and list the gated calls afresh on each resume. So:

1. A decision is kept with its call's id, tool and arguments, until that call has a result.
2. If the graph may have changed, it is first continued with no answers, to see what it asks now.
3. A request is answered only if each of its calls has a decision that the request allows. The calls
   that have none are asked about.
4. A call that was refused never runs, even if no gate asks about it any more. Nor does a call that
   is gated now, and had got past the gates before they changed.
5. A tool may ask for approval itself. After a deploy it might not ask again, so a cancellation or
   a no then refuses its call too. A node cannot be refused, so after a deploy the cancellation of
   its question keeps its whole step from going on. So does a no, if that node's code has changed.
"""

import json
from collections.abc import Mapping, Set
from functools import partial
from typing import Any

from msgspec.structs import replace

from runwire.agui.approvals import (
    CheckedAnswers,
    Decision,
    allows,
    by_source,
    is_no,
    origin,
    rejection,
    wording_of,
)
from runwire.agui.messages import Interrupt, ToolCall, model_call_id, parse_args
from runwire.agui.view import View
from runwire_worker.graphs.interface import SUBAGENT_TOOL, CallRule

_REJECTED = "The user rejected this tool call, so it did not run."
_EDITED = "This call did not run. The user wants it made as follows, so call that instead: {}"
_UNASKED = "This call did not run, because the tool now needs approval. Call it again to ask."


def bind(waiting: list[Interrupt], answers: CheckedAnswers, *, changed: bool) -> dict[str, Any]:
    """The resume values for the interrupts that are fully answered, by LangGraph's id.

    `changed` says that these may be other interrupts than those which were answered.
    """
    values = {}
    for source, group in by_source(waiting).items():
        if source in answers.dismissed:
            continue
        kind = origin(group[0]).kind
        if kind == "question":
            same = not changed or answers.questions.get(source) == wording_of(group[0])
            if source in answers.values and same:
                values[source] = answers.values[source]
            continue
        decided = [
            d.value
            for interrupt in group
            if (d := _decision_for(interrupt, answers, any_source=changed))
        ]
        if len(decided) == len(group):
            batch = _as_batch(decided, answers.batches.get(source, {}), changed=changed)
            values[source] = batch if kind == "approval" else decided[0]
    return values


def _as_batch(decided: list[dict[str, Any]], sent: dict[str, Any], *, changed: bool) -> Any:
    """The graph gets all the fields that the client sent. What Runwire has checked wins.

    After a deploy, a decision that was sent may no longer be at the position of its call.
    """
    if not changed and len(sent.get("decisions", ())) == len(decided):
        decided = [own | checked for own, checked in zip(sent["decisions"], decided, strict=True)]
    return sent | {"decisions": decided}


def left_to_ask(
    waiting: list[Interrupt], answers: CheckedAnswers, answered_ids: Set[str], run_key: str
) -> list[Interrupt]:
    """Drop the calls that are decided. What is asked anew gets an id that no old answer names."""
    left = []
    for group in by_source(waiting).values():
        undecided = [
            interrupt
            for interrupt in group
            if not _decision_for(interrupt, answers, any_source=False)
        ]
        left += undecided or group
    sources = {decision.source for decision in answers.calls}
    return [
        replace(interrupt, id=f"{interrupt.id}-{run_key}")
        if interrupt.id in answered_ids or origin(interrupt).source in sources
        else interrupt
        for interrupt in left
    ]


def answered_questions(interrupts: list[Interrupt], answers: CheckedAnswers) -> list[Interrupt]:
    """The questions whose answers take effect only if the graph asks them again."""
    sources = answers.questions.keys() - {decision.source for decision in answers.calls}
    return [
        interrupt
        for interrupt in interrupts
        if origin(interrupt).source in sources and not origin(interrupt).is_pause
    ]


def only_cancels(interrupts: list[Interrupt], answers: CheckedAnswers) -> bool:
    """Whether all that the graph waits at are questions that were cancelled."""
    origins = [origin(interrupt) for interrupt in interrupts]
    return bool(origins) and all(
        interrupt.kind == "question" and interrupt.source in answers.dismissed
        for interrupt in origins
    )


def cancels_a_node(interrupts: list[Interrupt], answers: CheckedAnswers, view: View) -> bool:
    """Whether a question is cancelled that no call asked, so that no rule could refuse it."""
    return any(
        origin(interrupt).kind == "question"
        and origin(interrupt).source in answers.dismissed
        and _asking_call(interrupt, view) is None
        for interrupt in interrupts
    )


def declined_nodes(interrupts: list[Interrupt], answers: CheckedAnswers, view: View) -> set[str]:
    """The LangGraph ids of what got a no and has no call, so that no rule could refuse it."""
    rejected = {call.source for call in answers.calls if is_no(call.value) and not call.call_id}
    return {
        source
        for interrupt in interrupts
        if (source := origin(interrupt).source) in rejected
        or (is_no(answers.values.get(source)) and _asking_call(interrupt, view) is None)
    }


def _asking_call(question: Interrupt, view: View) -> ToolCall | None:
    call = view.call(question.tool_call_id or "")
    return call if call and call.function.name != SUBAGENT_TOOL else None


def declined_calls(
    interrupts: list[Interrupt], answers: CheckedAnswers, view: View
) -> list[Decision]:
    """A rejection for each call whose own question was declined."""
    rejections = []
    for interrupt in interrupts:
        about, call = origin(interrupt), _asking_call(interrupt, view)
        if about.kind != "question" or call is None:
            continue
        answer = answers.values.get(about.source)
        if is_no(answer) or about.source in answers.dismissed:
            tool, args = call.function.name, parse_args(call.function.arguments)
            value = rejection(answer if isinstance(answer, dict) else {})
            rejections.append(
                Decision(source=about.source, call_id=call.id, tool=tool, args=args, value=value)
            )
    return rejections


def call_rules(
    view: View, decisions: list[Decision], gates: Mapping[str | None, Set[str]]
) -> list[CallRule]:
    """Say which of the view's open calls may run. `gates` is empty unless the graph has changed."""
    rules, newest = [], {(d.call_id, d.tool, str(d.args)): d for d in reversed(decisions)}
    for decision in newest.values():
        call_id, value = decision.call_id and model_call_id(decision.call_id), decision.value
        refusal = None if value["type"] == "approve" else value.get("message") or _REJECTED
        approval = decision.approval_name
        allowing = partial(
            CallRule, call_id, refusal=None, approval=approval, by_approver=decision.by_approver
        )
        if edited := value.get("edited_action"):
            rules.append(allowing(edited["name"], edited["args"]))
            same = (edited["name"], edited["args"]) == (decision.tool, decision.args)
            refusal = None if same else _EDITED.format(json.dumps(edited))
        own = decision.tool, decision.args
        rules.append(CallRule(call_id, *own, refusal) if refusal else allowing(*own))
    decided = {decision.call_id for decision in decisions}
    for call_id, subagent_id in view.open_calls.items():
        call = view.call(call_id)
        if (
            call
            and call_id not in decided
            and call.function.name in gates.get(_name_of(view, subagent_id), ())
        ):
            args = parse_args(call.function.arguments)
            rules.append(CallRule(model_call_id(call_id), call.function.name, args, _UNASKED))
    return rules


def _name_of(view: View, subagent_id: str | None) -> str | None:
    task = view.call(subagent_id) if subagent_id else None
    return str(parse_args(task.function.arguments).get("subagent_type")) if task else None


def _decision_for(
    interrupt: Interrupt, answers: CheckedAnswers, *, any_source: bool
) -> Decision | None:
    about = origin(interrupt)
    any_source &= not about.may_have_run  # The approval that started the call is used up.
    for decision in answers.calls:
        same_call = (decision.call_id, decision.tool, decision.args) == (
            interrupt.tool_call_id,
            about.tool,
            about.args,
        )
        if same_call and (decision.source == about.source or (any_source and decision.call_id)):
            return decision if allows(about, decision.value) else None
    return None
