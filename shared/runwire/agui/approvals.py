"""Checks a client's answers to open interrupts, and converts them to LangGraph resume values.

LangGraph saves a malformed answer and then fails on it at every later resume, so every answer is
checked here first.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import msgspec

from runwire.agui import events as ev
from runwire.agui.input import Answer
from runwire.agui.messages import AguiStruct, Interrupt


class InterruptOrigin(AguiStruct, frozen=True, kw_only=True):
    """Where in the graph an interrupt comes from. It travels as `metadata.runwire`."""

    kind: Literal["approval", "call_approval", "question"]
    """`approval` is one of a message's gated calls, which LangGraph interrupts for together.
    `call_approval` is a gated call with an interrupt of its own. `question` is any other
    `interrupt()`.
    """
    source: str
    """The id of the LangGraph interrupt. The gated calls of one message share it."""
    tool: str | None = None
    args: dict[str, Any] | None = None
    decisions: list[str] | None = None
    schema: dict[str, Any] | None = None
    """For a `call_approval`, the JSON Schema that the decision must fit."""
    value: Any = None
    breakpoint: bool = False
    """The question is whether to go on past a static breakpoint."""
    budget: bool = False
    """The question is whether a run that has spent its budget may spend as much again."""
    may_have_run: bool = False
    """The call has started before, and no result of it was saved."""

    @property
    def is_pause(self) -> bool:
        """The graph stands between two steps, and no node has asked."""
        return self.breakpoint or self.budget


class Decision(AguiStruct, frozen=True, kw_only=True):
    """A person's decision, bound to the call that it is about."""

    source: str
    call_id: str | None = None
    tool: str
    args: dict[str, Any]
    value: dict[str, Any]
    """In the form that Deep Agents take."""
    approval: str = ""
    """Names this one act of approving. A release before 0.3.0 has stored none."""
    by_approver: bool = False

    @property
    def approval_name(self) -> str:
        return self.approval or f"{self.source}:{self.call_id}"

    @property
    def lets_run(self) -> bool:
        return self.value["type"] in ("approve", "edit")

    @property
    def tools(self) -> set[str]:
        """The call's tool, and the one that an edit has made of it."""
        return {self.tool, self.value.get("edited_action", {}).get("name", self.tool)}


class AnswerProblem(NamedTuple):
    """Why an answer took no effect. Clients act on the code, and show the message."""

    code: Literal[
        "unanswered",
        "invalid_answer",
        "needs_approver",
        "step_cancelled",
        "node_changed",
        "question_gone",
        "already_answered",
    ]
    message: str


END_TURN = "endTurn"
"""In the payload of a cancellation: the model is not called again to hear of it."""
MAY_HAVE_RUN = "This call was started before and may have run, but no result was saved."
_OUTCOME_UNKNOWN = f"{MAY_HAVE_RUN} Its outcome is unknown, and it was not run again."
_UNANSWERED = AnswerProblem("unanswered", "It has no answer. Name its id in `resume`.")


@dataclass
class CheckedAnswers:
    values: dict[str, Any] = field(default_factory=dict)
    """The answers to questions, by LangGraph's id."""
    questions: dict[str, Any] = field(default_factory=dict)
    """What each of those questions was."""
    calls: list[Decision] = field(default_factory=list)
    batches: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The answers that came as `{"decisions": [...]}`, whole, by LangGraph's id."""
    dismissed: set[str] = field(default_factory=set)
    """The LangGraph ids of what was cancelled, and not rejected. They get no value."""
    has_cancellation: bool = False
    """An answer has the status `cancelled`, even if that stands for a rejection."""
    problems: dict[str, AnswerProblem] = field(default_factory=dict)
    """What is wrong with an answer, by the id of its interrupt."""
    decisions: dict[str, str] = field(default_factory=dict)
    """The kind of each answer, by the id of its interrupt."""


class _Invalid(Exception):
    pass


def origin(interrupt: Interrupt) -> InterruptOrigin:
    """Read the origin that Runwire stored in an interrupt's metadata."""
    return msgspec.convert((interrupt.metadata or {})["runwire"], InterruptOrigin)


def as_metadata(about: InterruptOrigin) -> dict[str, Any]:
    return {"runwire": msgspec.to_builtins(about)}


def approval_schema(decisions: list[str] | None) -> dict[str, Any]:
    properties: dict[str, Any] = {"approved": {"type": "boolean"}, "reason": {"type": "string"}}
    if decisions is None or "edit" in decisions:
        properties["editedArgs"] = {"type": "object"}
    return {"type": "object", "properties": properties, "required": ["approved"]}


def check_answers(interrupts: list[Interrupt], resume: list[Answer]) -> CheckedAnswers:
    """Check the answers to the open interrupts. The graph may go on only if none has a problem."""
    checked = CheckedAnswers()
    answers: dict[str, Answer] = {}
    for interrupt in interrupts:
        matching = [answer for answer in resume if answer.interrupt_id == interrupt.id]
        if matching:
            answers[interrupt.id] = matching[0]
        if any(answer != matching[0] for answer in matching):
            message = "`resume` answers it twice, in different ways."
            checked.problems[interrupt.id] = AnswerProblem("invalid_answer", message)
    for source, group in by_source(interrupts).items():
        if batch := _split_batch_answer(group, answers):
            checked.batches[source] = batch
    for interrupt in interrupts:
        if interrupt.id not in answers:
            checked.problems[interrupt.id] = _UNANSWERED
            continue
        try:
            _take(checked, interrupt, answers[interrupt.id])
        except _Invalid as problem:
            checked.problems[interrupt.id] = AnswerProblem("invalid_answer", str(problem))
    # These stay refused even if a deploy takes their gate away.
    checked.calls = [
        msgspec.structs.replace(call, value={"type": "reject"})
        if call.source in checked.dismissed
        else call
        for call in checked.calls
    ]
    return checked


def resume_refused(problems: Mapping[str, AnswerProblem]) -> ev.Custom:
    """The event that tells viewers of the problems, which are by the id of their interrupt."""
    value = [{"interruptId": key, **problem._asdict()} for key, problem in problems.items()]
    return ev.Custom(name=ev.RESUME_REFUSED, value=value)


def by_source(interrupts: list[Interrupt]) -> dict[str, list[Interrupt]]:
    """Group interrupts by the LangGraph interrupt that they come from."""
    groups: dict[str, list[Interrupt]] = {}
    for interrupt in interrupts:
        groups.setdefault(origin(interrupt).source, []).append(interrupt)
    return groups


def wording_of(question: Interrupt) -> Any:
    return question.message or origin(question).value


def _take(checked: CheckedAnswers, interrupt: Interrupt, answer: Answer) -> None:
    about = origin(interrupt)
    checked.has_cancellation |= answer.status == "cancelled"
    if about.kind != "question":
        sent = answer.payload if isinstance(answer.payload, dict) else {}
        value = rejection(sent) if answer.status == "cancelled" else _decision(about, answer)
        if about.may_have_run and value["type"] == "reject":
            value["message"] = f"{_OUTCOME_UNKNOWN} {value.get('message', '')}".strip()
        ends_turn = sent.get(END_TURN) is True or "reject" not in (about.decisions or ["reject"])
        if answer.status == "cancelled" and ends_turn:
            checked.decisions[interrupt.id] = "cancel"
            checked.dismissed.add(about.source)
        else:
            _check_allowed(about, value)
            checked.decisions[interrupt.id] = value["type"]
        call_id, tool, args = interrupt.tool_call_id, about.tool or "", about.args or {}
        checked.calls.append(
            Decision(source=about.source, call_id=call_id, tool=tool, args=args, value=value)
        )
    elif answer.status == "cancelled" or (about.is_pause and is_no(answer.payload)):
        checked.decisions[interrupt.id] = "cancel"
        checked.dismissed.add(about.source)
    else:
        _check_schema(interrupt.response_schema, answer.payload)
        checked.decisions[interrupt.id] = "answer"
        checked.values[about.source] = answer.payload
        checked.questions[about.source] = wording_of(interrupt)


def is_no(payload: Any) -> bool:
    """Whether an answer is `false`, `{"approved": false}`, or has a decision that rejects."""
    match payload:
        case False | {"approved": False} | {"type": "reject"}:
            return True
        case {"decisions": list(decisions)}:
            return any(map(is_no, decisions))
    return False


def allows(about: InterruptOrigin, decision: dict[str, Any]) -> bool:
    try:
        _check_allowed(about, decision)
    except _Invalid:
        return False
    return True


def _split_batch_answer(
    group: list[Interrupt], answers: dict[str, Answer]
) -> dict[str, Any] | None:
    """Deep Agents' own `{"decisions": [...]}` answers all gated calls of a message at once.

    The result is that payload, if the answer has this form.
    """
    group_answers = [answers[i.id] for i in group if i.id in answers]
    if origin(group[0]).kind == "question" or not group_answers:
        return None
    payload = group_answers[0].payload
    decisions = payload.get("decisions") if isinstance(payload, dict) else None
    agreed = all(a.status == "resolved" and a.payload == payload for a in group_answers)
    if not (agreed and isinstance(decisions, list) and len(decisions) == len(group)):
        return None
    for interrupt, decision in zip(group, decisions, strict=True):
        answers[interrupt.id] = Answer(
            interrupt_id=interrupt.id, status="resolved", payload=decision
        )
    return dict(payload)


def _check_allowed(about: InterruptOrigin, decision: dict[str, Any]) -> None:
    if about.decisions is not None and decision["type"] not in about.decisions:
        raise _Invalid(f"This tool allows {', '.join(about.decisions)}, not {decision['type']}.")
    if about.kind == "call_approval":
        _check_schema(about.schema, decision)


def rejection(payload: dict[str, Any]) -> dict[str, Any]:
    reason = payload.get("reason") or payload.get("message")
    return {"type": "reject", **({"message": reason} if isinstance(reason, str) else {})}


def _decision(about: InterruptOrigin, answer: Answer) -> dict[str, Any]:
    payload = answer.payload
    match payload:
        case {"approved": False}:
            return rejection(payload)
        case {"approved": True} if "type" not in payload and "decisions" not in payload:
            edited = payload.get("editedArgs")
            if edited is None or edited == about.args:
                return {"type": "approve"}
            if not isinstance(edited, dict):
                raise _Invalid("`editedArgs` must be an object that holds all the arguments.")
            return {"type": "edit", "edited_action": {"name": about.tool, "args": edited}}
        case {"approved": _}:
            pass
        case {"decisions": [dict() as only]}:
            return _deep_agents_decision(only)
        case dict():
            return _deep_agents_decision(payload)
    raise _Invalid(_EXPECTED)


_EXPECTED = (
    '`payload` must be {"approved": true or false}, with optional `editedArgs`, '
    "or one Deep Agents decision for each gated call."
)


def _deep_agents_decision(decision: dict[str, Any]) -> dict[str, Any]:
    match decision:
        case {"type": "approve"}:
            return {"type": "approve"}
        case {"type": "edit", "editedAction": action} if "edited_action" not in decision:
            return _deep_agents_decision(decision | {"edited_action": action})  # As in JavaScript.
        case {"type": "edit", "edited_action": {"name": str() as name, "args": dict() as args}}:
            return {"type": "edit", "edited_action": {"name": name, "args": args}}
        case {"type": "reject" | "respond" as kind, "message": str() as message}:
            return {"type": kind, "message": message}
        case {"type": "reject"} if decision.get("message") is None:
            return {"type": "reject"}
    raise _Invalid(_EXPECTED)


def _check_schema(schema: dict[str, Any] | None, value: Any) -> None:
    if schema is None:
        return
    # A supervisor imports this module and never checks a schema. These would add 5 MB to it.
    import jsonschema
    import referencing.exceptions

    # An empty registry: a reference in a schema is never fetched.
    validator = jsonschema.Draft202012Validator(schema, registry=referencing.Registry())
    try:
        error = jsonschema.exceptions.best_match(validator.iter_errors(value))
    except (referencing.exceptions.Unresolvable, jsonschema.exceptions.UnknownType) as broken:
        raise _Invalid(f"Its schema cannot be checked ({broken}). Cancel it.") from None
    if error:
        raise _Invalid(f"`payload{error.json_path[1:]}` does not fit: {error.message[:200]}.")
