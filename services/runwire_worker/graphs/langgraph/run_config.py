"""The config and the context that a graph gets for a run, as on the LangGraph server."""

import copy
import dataclasses
import logging
import uuid
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, get_type_hints

import msgspec
from langchain_core.runnables import RunnableConfig
from pydantic import BaseModel, ValidationError
from typing_extensions import is_typeddict

from runwire.core.config import USER_ID, with_values_of, without_server_keys
from runwire.core.requests import Turn
from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.errors import quote
from runwire.project.user import assistant_id_of, user_of
from runwire_worker.graphs.interface import InvalidInput
from runwire_worker.graphs.langgraph.copilotkit import UnlistedKeys
from runwire_worker.graphs.langgraph.typed_values import choices_of, to_type

log = logging.getLogger("runwire.worker")


OWN_KEYS = ("forwarded_props", "identity")
"""Runwire adds these to each context."""


class _Missing(InvalidInput):
    """The context lacks a field that its schema requires."""


def config_without_run(
    agent: str, thread_id: str | None, user: Any, context: Mapping[str, Any] | None
) -> RunnableConfig:
    """The config for a factory that is called with no run."""
    configurable = {**(context or {}), **_names_of(agent)}
    configurable |= {"thread_id": thread_id} if thread_id else {}
    configurable |= {"langgraph_auth_user": user, USER_ID: user.identity} if user else {}
    return {"configurable": configurable, "metadata": _names_of(agent)}


def _names_of(agent: str) -> dict[str, str]:
    return {"graph_id": agent, "assistant_id": assistant_id_of(agent)}


def context_values(run: Run) -> dict[str, Any]:
    """A copy of the run's context as JSON, with its user's id.

    A run can inherit its context from the one before, which another user may have sent. So what
    the edge has fixed for this run is applied here, and wins.
    """
    identity, headers = run.accepted.identity, run.accepted.headers
    values = ({USER_ID: identity.sub} if identity else {}) | run.settings.config.context
    return copy.deepcopy(with_values_of(values, headers) | _fixed_user_id(run))


def _fixed_user_id(run: Run) -> dict[str, Any]:
    return {} if run.accepted.user_id is None else {USER_ID: run.accepted.user_id}


def run_config(thread: Thread, run: Run) -> RunnableConfig:
    accepted, identity = run.accepted, run.accepted.identity
    sent = copy.deepcopy(run.settings.config)
    names = {**_names_of(thread.agent), "thread_id": thread.id, "run_id": run.id}
    names |= {"assistant_id": run.options.assistant_id} if run.options.assistant_id else {}
    configurable = {
        **{key: sent.metadata[key] for key in sent.metadata.keys() & {"cron_id"}},
        **accepted.headers,
        **context_values(run),
        **names,
        "langgraph_auth_user": user_of(identity) if identity else None,
        "langgraph_auth_user_id": identity.sub if identity else "",
        "langgraph_auth_permissions": list(identity.scopes) if identity else [],
    }
    attached = copy.deepcopy(
        without_server_keys(thread.metadata) | sent.metadata | accepted.metadata
    )
    attached = with_values_of(attached, _fixed_user_id(run))
    metadata = attached | names | {"run_attempt": len(run.starts)}
    config = RunnableConfig(configurable=configurable, metadata=metadata)
    if sent.tags:
        config["tags"] = sent.tags
    if sent.recursion_limit:
        config["recursion_limit"] = sent.recursion_limit
    if sent.max_concurrency:
        config["max_concurrency"] = sent.max_concurrency
    config["run_name"] = sent.run_name or thread.agent
    with suppress(ValueError):  # LangChain takes only a UUID. Over AG-UI, a client picks the id.
        config["run_id"] = uuid.UUID(run.id)
    return config


def run_context(agent: str, run: Run, schema: Any, *, unlisted: Collection[str] = ()) -> Any:
    """Build `runtime.context`, or raise `InvalidInput`.

    A schema that is a class gets only its own fields. A context that is a dict has the keys of
    `unlisted`, but does not list them. As in LangGraph, a turn that brings no context at all gets
    None if the schema has required fields.
    """
    try:
        return _context(run, schema, unlisted)
    except _Missing as missing:
        props = run.settings.props if isinstance(run.settings.props, dict) else {}
        has_context = run.settings.config.context or props.keys() & {"context", "config"}
        if has_context or not isinstance(run.request, Turn):
            raise
        _warn_of_no_context(agent, str(missing))
        return None


@cache
def _warn_of_no_context(agent: str, reason: str) -> None:
    log.warning("A run of %s has no context, so its graph gets None. %s.", quote(agent), reason)


def _context(run: Run, schema: Any, unlisted: Collection[str]) -> Any:
    identity = run.accepted.identity
    ours = {
        "forwarded_props": run.settings.props or {},
        "identity": identity and msgspec.structs.asdict(identity),
    }
    sent, ours = context_values(run), copy.deepcopy(ours)
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        model = _model(schema, sent, ours)
        field = schema.model_fields.get(USER_ID)
        if field and field.validation_alias and _fixed_user_id(run):  # An alias wins over a name.
            vars(model)[USER_ID] = to_type(sent[USER_ID], field.annotation, f"context.{USER_ID}")
        return model
    if isinstance(schema, type) and dataclasses.is_dataclass(schema):
        return _dataclass(schema, sent, ours)
    if is_typeddict(schema):
        sent = to_type(sent, schema, "context")
    values = sent | ours
    hidden = {key: values.pop(key) for key in unlisted if key in values}
    return UnlistedKeys(values, hidden) if unlisted else values


def _model(schema: type[BaseModel], sent: dict[str, Any], ours: dict[str, Any]) -> BaseModel:
    fields = schema.model_fields
    values = sent | {
        name: value
        for name, value in ours.items()
        if name in fields and not _is_scalar(fields[name].annotation)
    }
    if schema.model_config.get("extra") == "forbid":
        # The context also has the keys of `configurable`, which a schema need not know.
        known = [name for key, field in fields.items() for name in (key, field.validation_alias)]
        values = {key: value for key, value in values.items() if key in known}
    try:
        return schema.model_validate(values, by_name=True)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(["context", *map(str, first["loc"])])
        raise (
            _missing(where)
            if first["type"] == "missing"
            else InvalidInput(f"`{where}`: {first['msg']}")
        ) from None


def _dataclass(schema: Any, sent: dict[str, Any], ours: dict[str, Any]) -> Any:
    values = {}
    for field in dataclasses.fields(schema):
        name, where = field.name, f"context.{field.name}"
        if not field.init:
            continue
        if name in ours and not _is_scalar(get_type_hints(schema)[name]):
            values[name] = ours[name]
        elif name in sent:
            values[name] = to_type(sent[name], get_type_hints(schema)[name], where)
        elif field.default is field.default_factory is dataclasses.MISSING:
            raise _missing(where)
    return schema(**values)


def _is_scalar(kind: Any) -> bool:
    """Runwire's values are objects. A field such as `identity: str` is the schema's own."""
    return all(choice in (str, int, float, bool, type(None)) for choice in choices_of(kind))


def _missing(where: str) -> InvalidInput:
    return _Missing(
        f"`{where}` is required. Send it in the run's `context`. In AG-UI that is"
        " `forwardedProps.context`, and the edge's --client-keys must allow it"
    )
