"""A run as the project's `threads.create_run` handler sees it, and what it may change of that."""

import copy
import dataclasses
from typing import Any

import msgspec
from msgspec.structs import replace

from runwire.core.config import USER_ID, RunConfig, admit, parse, without_server_keys
from runwire.core.requests import RunOptions
from runwire_edge.access.project_auth import as_uuid, storable
from runwire_edge.runs.orders import AuthorizedRun, RunOrder

Json = dict[str, Any]

# Each option's name in `kwargs`, and its name in `RunOptions`.
_OPTIONS = {
    "stream_mode": "stream_modes",
    "interrupt_before": "interrupt_before",
    "interrupt_after": "interrupt_after",
    "webhook": "webhook",
    "subgraphs": "subgraphs",
}


def value_for_handlers(order: RunOrder, config: RunConfig, user: str) -> Json:
    """An order in the shape of the SDK's `RunsCreate`, as a copy that a handler may change."""
    run_input, command = order.payload.for_handlers()
    options, limits = order.options, msgspec.structs.asdict(config)
    del limits["context"]
    kwargs = {
        "config": {name: value for name, value in limits.items() if value is not None}
        | {"configurable": _configurable(order, config, user)},
        "context": config.context,
        "stream_mode": options.stream_modes,
        "interrupt_before": options.interrupt_before or None,
        "interrupt_after": options.interrupt_after or None,
        "webhook": options.webhook,
        "subgraphs": options.subgraphs,
        "temporary": order.temporary,
        "feedback_keys": None,
        "resumable": True,
        "checkpoint_during": True,
        "durability": "sync",
    }
    return {
        "thread_id": as_uuid(order.thread_id) if order.names_thread else None,
        "assistant_id": as_uuid(order.assistant_id),
        "run_id": as_uuid(order.run_id),
        "status": "pending",
        "metadata": copy.deepcopy(config.metadata),
        "prevent_insert_if_inflight": order.if_busy == "reject",
        "multitask_strategy": order.if_busy,
        "if_not_exists": "create" if order.creates_thread else "reject",
        "after_seconds": order.delay,
        "kwargs": {"input": run_input, "command": command}
        | {name: copy.deepcopy(value) for name, value in kwargs.items()},
    }


def after_handlers(run: AuthorizedRun, value: Json, user: str) -> AuthorizedRun:
    """The run, with all that a handler has changed in its `value`."""
    order, before, kwargs = run.order, run.config or RunConfig(), value["kwargs"]
    config = storable(kwargs.get("config") or {})
    edits = [
        (_configurable(order, before, user), config.pop("configurable", {})),
        (before.context, storable(kwargs.get("context") or {})),
    ]
    removed = {key for old, new in edits for key in old.keys() - new.keys()}
    changed = {k: v for old, new in edits for k, v in new.items() if (k, v) not in old.items()}
    limits, _ = admit(parse(config), lambda _: True)
    changed |= limits.context  # A key beside the options is one of `configurable`.
    context = {k: v for k, v in before.context.items() if k not in removed} | changed
    order = dataclasses.replace(
        order,
        payload=order.payload.after_handlers(kwargs.get("input"), kwargs.get("command")),
        options=_options_after(order.options, kwargs),
        headers={k: v for k, v in order.headers.items() if k not in removed and k not in changed},
    )
    return AuthorizedRun(
        order,
        run.grant,
        replace(limits, context=without_server_keys(context)),
        storable(value.get("metadata") or {}),
        changed.get(USER_ID, run.user_id),
    )


def _configurable(order: RunOrder, config: RunConfig, user: str) -> Json:
    names = {"graph_id": order.agent.name, "assistant_id": order.assistant_id}
    names |= {"thread_id": order.thread_id, "run_id": order.run_id, "langgraph_auth_user_id": user}
    return {USER_ID: user} | config.context | order.headers | names


def _options_after(options: RunOptions, kwargs: Json) -> RunOptions:
    fields = msgspec.structs.asdict(options) | {ours: kwargs.get(n) for n, ours in _OPTIONS.items()}
    if isinstance(mode := fields["stream_modes"], str):
        fields["stream_modes"] = [mode]
    return msgspec.convert({name: value for name, value in fields.items() if value}, RunOptions)
