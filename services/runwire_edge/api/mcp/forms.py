"""Open interrupts as the form of one elicitation, and the answers that its response gives. No I/O.

All interrupts share the form, since the graph goes on only once each has its answer. With several,
each field has the number of its interrupt in front: `1.approved`, `2.approved`.
"""

from typing import Any

import mcp_types as mcp
import msgspec

from runwire.agui.input import Answer, invalid
from runwire.agui.messages import Interrupt
from runwire.agui.wording import as_text, wants_yes_or_no
from runwire_edge.api.http.jsonrpc import Json

_ANSWER = "answer"
_SIMPLE = ("string", "number", "integer", "boolean")
_APPROVAL = {
    "properties": {
        "approved": {"type": "boolean", "title": "Approve"},
        "reason": {"type": "string", "title": "Reason, if not"},
    },
    "required": ["approved"],
}


def form_for(interrupts: list[Interrupt]) -> mcp.ElicitRequestFormParams:
    lines, properties, required = [], {}, []
    for prefix, interrupt in _numbered(interrupts):
        lines.append(f"{prefix} {as_text(interrupt)}".strip())
        fields = _fields_of(interrupt)
        required += [prefix + name for name in fields.get("required", ())]
        for name, field in fields["properties"].items():
            title = {"title": f"{prefix} {field.get('title', name)}"} if prefix else {}
            properties[prefix + name] = field | title
    schema = {"type": "object", "properties": properties, "required": required}
    return mcp.ElicitRequestFormParams(message="\n".join(lines), requested_schema=schema)


def answers_in(interrupts: list[Interrupt], response: mcp.ElicitResult) -> list[Answer]:
    """There are none if the person has closed the form without a choice."""
    if response.action == "cancel":
        return []
    if response.action == "decline":
        return [Answer(interrupt_id=i.id, status="cancelled") for i in interrupts]
    content, answers = response.content or {}, []
    for prefix, interrupt in _numbered(interrupts):
        own = {k.removeprefix(prefix): v for k, v in content.items() if k.startswith(prefix)}
        payload = _payload_of(interrupt, own)
        answers.append(Answer(interrupt_id=interrupt.id, status="resolved", payload=payload))
    return answers


def _numbered(interrupts: list[Interrupt]) -> list[tuple[str, Interrupt]]:
    return [(f"{n}." if interrupts[1:] else "", i) for n, i in enumerate(interrupts, 1)]


def _fields_of(interrupt: Interrupt) -> Json:
    schema = interrupt.response_schema or {"type": "string"}
    if wants_yes_or_no(interrupt):
        return _APPROVAL
    if _is_form(schema):
        return schema
    if not _is_field(schema):
        wanted = msgspec.json.encode(schema).decode()
        schema = {"type": "string", "description": f"JSON that fits this schema: {wanted}"}
    return {"properties": {_ANSWER: schema}, "required": [_ANSWER]}


def _payload_of(interrupt: Interrupt, content: Json) -> Any:
    schema = interrupt.response_schema or {"type": "string"}
    if wants_yes_or_no(interrupt):
        if not isinstance(content.get("approved"), bool):
            raise invalid("The form's `approved` must be true or false.")
        return content
    if _is_form(schema):
        return content
    if _ANSWER not in content:
        raise invalid(f"The form lacks its `{_ANSWER}`.")
    try:
        return content[_ANSWER] if _is_field(schema) else msgspec.json.decode(content[_ANSWER])
    except (msgspec.DecodeError, TypeError, RecursionError):
        raise invalid(f"The form's `{_ANSWER}` must be JSON.") from None


def _is_form(schema: Json) -> bool:
    fields = schema.get("properties")
    return isinstance(fields, dict) and bool(fields) and all(map(_is_field, fields.values()))


def _is_field(schema: Any) -> bool:
    """A form has only simple values, and lists of choices."""
    match schema:
        case {"type": "array", "items": {"enum": list()} | {"anyOf": [{"const": str()}, *_]}}:
            return True
    return isinstance(schema, dict) and schema.get("type") in _SIMPLE
