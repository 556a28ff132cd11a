"""LangGraph's objects in the JSON shapes of the LangGraph API."""

import re
from collections.abc import Mapping
from typing import Any

from langgraph.types import Interrupt, PregelTask, StateSnapshot

from runwire_worker.graphs.json_values import to_json

_PLACE = ("thread_id", "checkpoint_ns", "checkpoint_id", "checkpoint_map")
_HIDDEN = "The worker's log has the details."


def place_of(config: Mapping[str, Any] | None) -> dict[str, Any] | None:
    """The keys of a config that name its checkpoint. The other keys can hold secrets."""
    options = (config or {}).get("configurable")
    return options and {key: options[key] for key in _PLACE if key in options}


def public_config(config: Mapping[str, Any] | None) -> dict[str, Any] | None:
    return {"configurable": place_of(config)} if config else None


def public_metadata(metadata: Mapping[str, Any] | None) -> dict[str, Any]:
    return {k: v for k, v in (metadata or {}).items() if not k.startswith(("runwire_", "__"))}


def error_text(error: Any, *, shown: bool) -> str | None:
    """What clients are told of an error. Unless it is `shown`, that is only its class.

    An exception's text can hold a key or a password. A checkpoint has only its repr.
    """
    if error is None:
        return None
    text = error if isinstance(error, str) else repr(error)
    kind = re.match(r"(\w+)\(", text)
    return text if shown else f"{kind[1] if kind else 'Error'}({_HIDDEN!r})"


def error_json(error: BaseException, *, shown: bool) -> dict[str, str]:
    return {"error": type(error).__name__, "message": str(error) if shown else _HIDDEN}


def state_json(snapshot: StateSnapshot, *, show_errors: bool) -> dict[str, Any]:
    place, parent = place_of(snapshot.config), place_of(snapshot.parent_config)
    exists = snapshot.created_at is not None
    return {
        "values": snapshot.values,
        "next": snapshot.next,
        "tasks": [_task_json(task, show_errors) for task in snapshot.tasks],
        "interrupts": [_interrupt_json(interrupt) for interrupt in snapshot.interrupts],
        "metadata": public_metadata(snapshot.metadata) if exists else snapshot.metadata,
        "created_at": snapshot.created_at,
        "checkpoint": place if exists else None,
        "parent_checkpoint": parent,
        "checkpoint_id": place.get("checkpoint_id") if place else None,
        "parent_checkpoint_id": parent.get("checkpoint_id") if parent else None,
    }


def interrupts_by_task(
    snapshot: StateSnapshot, raised: Mapping[str, list[dict[str, Any]]]
) -> dict[str, list[dict[str, Any]]]:
    """`raised` is from the stream. A state has no task for a node that a client's `goto` began."""
    by_task = {task.id: task.interrupts for task in snapshot.tasks if task.interrupts}
    listed = {interrupt.id for interrupt in snapshot.interrupts}
    for task_id, interrupts in raised.items():
        if unlisted := tuple(
            Interrupt(i["value"], i["id"]) for i in interrupts if i["id"] not in listed
        ):
            by_task[task_id] = unlisted
            listed.update(interrupt.id for interrupt in unlisted)
    return {task_id: to_json(list(map(_interrupt_json, some))) for task_id, some in by_task.items()}


def _task_json(task: PregelTask, show_errors: bool) -> dict[str, Any]:
    inner = task.state
    return {
        "id": task.id,
        "name": task.name,
        "path": task.path,
        "error": error_text(task.error, shown=show_errors),
        "interrupts": [_interrupt_json(interrupt) for interrupt in task.interrupts],
        "checkpoint": None if isinstance(inner, StateSnapshot) else place_of(inner),
        "state": state_json(inner, show_errors=show_errors)
        if isinstance(inner, StateSnapshot)
        else None,
        "result": task.result,
    }


def _interrupt_json(interrupt: Any) -> dict[str, Any]:
    schema = getattr(interrupt, "response_schema", None)
    return {"id": interrupt.id, "value": interrupt.value} | (
        {"response_schema": schema} if schema else {}
    )
