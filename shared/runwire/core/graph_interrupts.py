"""Adds to LangGraph's interrupts what only the thread log knows, for the LangGraph API.

That is a pause at a budget, a deadline, and that a call may have run before a rollback.
"""

from typing import Any

from runwire.agui.approvals import MAY_HAVE_RUN, by_source, origin
from runwire.agui.messages import Interrupt

Json = dict[str, Any]

MAY_HAVE_RUN_MARK = {"runwire": {"mayHaveRun": True}}
"""In the value of an interrupt."""


def with_additions(interrupts: list[Interrupt]) -> list[Interrupt]:
    """Those of a thread's open interrupts that have anything to add."""
    return [i for i in interrupts if i.expires_at or origin(i).budget or origin(i).may_have_run]


def budget_pauses(interrupts: list[Interrupt]) -> list[Json]:
    pauses = (about for about in map(origin, interrupts) if about.budget)
    return annotated([{"id": about.source, "value": about.value} for about in pauses], interrupts)


def annotated(asked: list[Json], interrupts: list[Interrupt]) -> list[Json]:
    groups = by_source(interrupts)
    return [_annotated(one, groups.get(one["id"], [])) for one in asked]


def _annotated(asked: Json, group: list[Interrupt]) -> Json:
    if deadlines := [interrupt.expires_at for interrupt in group if interrupt.expires_at]:
        asked = asked | {"expires_at": min(deadlines)}
    calls = [(about.tool, about.args) for about in map(origin, group) if about.may_have_run]
    if not calls or "runwire" in (value := asked["value"]):
        return asked

    def warned(action: Json) -> Json:
        if (action.get("name"), action.get("args")) not in calls:
            return action
        return action | {"description": f"{MAY_HAVE_RUN} {action.get('description') or ''}".strip()}

    lists = value.keys() & {"action_requests", "actionRequests"}
    value = warned(value) | {key: list(map(warned, value[key])) for key in lists}
    return asked | {"value": value | MAY_HAVE_RUN_MARK}
