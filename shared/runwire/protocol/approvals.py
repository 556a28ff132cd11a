"""Interrupts as frontends see them, and the check of their answers.

LangGraph saves a malformed answer and then fails on it for ever, so none may reach it.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

import jsonschema
import msgspec
import referencing
import referencing.exceptions

from runwire.protocol.input import Answer
from runwire.protocol.messages import Interrupt, Shape


class Origin(Shape, frozen=True, kw_only=True):
    """Where in the graph an interrupt comes from. It travels as `metadata.runwire`."""

    kind: Literal["approval", "call_approval", "question"]
    """One of a message's gated calls, a call gated by itself, or a plain `interrupt()`."""
    source: str
    """LangGraph's id, which the gated calls of one message share."""
    tool: str | None = None
    args: dict[str, Any] | None = None
    decisions: list[str] | None = None
    schema: dict[str, Any] | None = None
    """Of the decision, for a call gated by itself."""
    value: Any = None


@dataclass
class Verdict:
    values: dict[str, Any] = field(default_factory=dict)
    """What to resume the graph with, by LangGraph's id."""
    dismissed: set[str] = field(default_factory=set)
    """Questions that were cancelled. No value could safely stand for that, so they get none."""
    problems: dict[str, str] = field(default_factory=dict)
    decisions: dict[str, str] = field(default_factory=dict)
    """The kind of each answer, by the id of its interrupt."""


class _Invalid(Exception):
    pass


def origin(interrupt: Interrupt) -> Origin:
    return msgspec.convert((interrupt.metadata or {})["runwire"], Origin)


def approval_schema(decisions: list[str] | None) -> dict[str, Any]:
    properties: dict[str, Any] = {"approved": {"type": "boolean"}, "reason": {"type": "string"}}
    if decisions is None or "edit" in decisions:
        properties["editedArgs"] = {"type": "object"}
    return {"type": "object", "properties": properties, "required": ["approved"]}


def judge(interrupts: list[Interrupt], resume: list[Answer]) -> Verdict:
    """Check the answers to the open interrupts. The graph may go on only if none has a problem."""
    verdict = Verdict()
    answers: dict[str, Answer] = {}
    groups: dict[str, list[Interrupt]] = {}
    for interrupt in interrupts:
        groups.setdefault(origin(interrupt).source, []).append(interrupt)
        given = [answer for answer in resume if answer.interrupt_id == interrupt.id]
        if given:
            answers[interrupt.id] = given[0]
        if any(answer != given[0] for answer in given):
            verdict.problems[interrupt.id] = "`resume` answers it twice, in different ways."
    for source, group in groups.items():
        _spread_native(group, answers)
        values = []
        for interrupt in group:
            try:
                values.append(_value(interrupt, answers.get(interrupt.id)))
            except _Invalid as problem:
                verdict.problems[interrupt.id] = str(problem)
        if len(values) < len(group):
            continue
        kind = origin(group[0]).kind
        for interrupt, value in zip(group, values, strict=True):
            plain = "answer" if answers[interrupt.id].status == "resolved" else "cancel"
            verdict.decisions[interrupt.id] = plain if kind == "question" else value["type"]
        if kind == "question" and answers[group[0].id].status == "cancelled":
            verdict.dismissed.add(source)
        else:
            verdict.values[source] = {"decisions": values} if kind == "approval" else values[0]
    return verdict


def _spread_native(group: list[Interrupt], answers: dict[str, Answer]) -> None:
    """Deep Agents' own `{"decisions": [...]}` answers all gated calls of a message at once."""
    given = [answers[i.id] for i in group if i.id in answers]
    if origin(group[0]).kind == "question" or not given:
        return
    payload = given[0].payload
    decisions = payload.get("decisions") if isinstance(payload, dict) else None
    agreed = all(a.status == "resolved" and a.payload == payload for a in given)
    if agreed and isinstance(decisions, list) and len(decisions) == len(group):
        for interrupt, decision in zip(group, decisions, strict=True):
            answers[interrupt.id] = Answer(
                interrupt_id=interrupt.id, status="resolved", payload=decision
            )


def _value(interrupt: Interrupt, answer: Answer | None) -> Any:
    if answer is None:
        raise _Invalid("It has no answer. Name its id in `resume`.")
    asked = origin(interrupt)
    if asked.kind == "question":
        if answer.status == "resolved":
            _check_schema(interrupt.response_schema, answer.payload)
        return answer.payload
    decision = {"type": "reject"} if answer.status == "cancelled" else _decision(asked, answer)
    if asked.decisions is not None and decision["type"] not in asked.decisions:
        raise _Invalid(f"This tool allows {', '.join(asked.decisions)}, not {decision['type']}.")
    if asked.kind == "call_approval":
        _check_schema(asked.schema, decision)
    return decision


def _decision(asked: Origin, answer: Answer) -> dict[str, Any]:
    payload = answer.payload
    match payload:
        case {"approved": False}:
            reason = payload.get("reason") or payload.get("message")
            return {"type": "reject", **({"message": reason} if isinstance(reason, str) else {})}
        case {"approved": True} if "type" not in payload and "decisions" not in payload:
            edited = payload.get("editedArgs")
            if edited is None or edited == asked.args:
                return {"type": "approve"}
            if not isinstance(edited, dict):
                raise _Invalid("`editedArgs` must be an object that holds all the arguments.")
            return {"type": "edit", "edited_action": {"name": asked.tool, "args": edited}}
        case {"approved": _}:
            pass
        case {"decisions": [dict() as only]}:
            return _native(only)
        case dict():
            return _native(payload)
    raise _Invalid(_EXPECTED)


_EXPECTED = (
    '`payload` must be {"approved": true or false}, with optional `editedArgs`, '
    "or one Deep Agents decision for each gated call."
)


def _native(decision: dict[str, Any]) -> dict[str, Any]:
    match decision:
        case {"type": "approve"}:
            return {"type": "approve"}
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
    # An empty registry: a reference in a schema is never fetched.
    validator = jsonschema.Draft202012Validator(schema, registry=referencing.Registry())
    try:
        error = jsonschema.exceptions.best_match(validator.iter_errors(value))
    except (referencing.exceptions.Unresolvable, jsonschema.exceptions.UnknownType) as broken:
        raise _Invalid(f"Its schema cannot be checked ({broken}). Cancel it.") from None
    if error:
        raise _Invalid(f"`payload{error.json_path[1:]}` does not fit: {error.message[:200]}.")
