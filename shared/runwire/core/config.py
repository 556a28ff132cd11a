"""A run's config: the one parser for what clients send, and the one rule for what they may set.

Every API hands what its client sent to `parse`, and the result to `admit`. Where several places
name one key, the later in each of these lists wins:

| For                   | Order                                                                   |
|-----------------------|-------------------------------------------------------------------------|
| One config            | `configurable`, a key beside the options, `context`                     |
| A run                 | Its assistant's config, the config that the client sent, its headers    |

`user_id` is the server's key for a signed-in user, and a key like any other for everyone else.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from runwire.agui.input import invalid
from runwire.core.stored import Stored

Json = dict[str, Any]
_Count = Annotated[int, msgspec.Meta(ge=1, le=1 << 31)]

SERVER_KEYS = frozenset(
    {"identity", "forwarded_props", "copilotkit"}
    | {"thread_id", "run_id", "graph_id", "assistant_id", "run_attempt"}
    | {"checkpoint_id", "checkpoint_ns", "checkpoint_map"}
)
"""Only the server sets these keys of a context or of metadata, and those with these prefixes."""
SERVER_PREFIXES = ("__", "langgraph_", "runwire_", "lc_", "ls_")
USER_ID = "user_id"

_OPTIONS: dict[str, Any] = {
    "recursion_limit": _Count,
    "max_concurrency": _Count,
    "run_name": str,
    "tags": list[str],
    "metadata": Json,
}
_FIELD_TYPES = _OPTIONS | {"configurable": Json}


class RunConfig(Stored, frozen=True, kw_only=True):
    context: Json = {}
    """The graph gets this both as `runtime.context` and in `configurable`."""
    recursion_limit: int | None = None
    max_concurrency: int | None = None
    run_name: str | None = None
    tags: list[str] = []
    metadata: Json = {}


@dataclass(frozen=True)
class SentConfig:
    """What a client sent, before it is admitted."""

    config: RunConfig
    conflicts: list[str]
    """The keys that have one value in the context, and another in `configurable`."""
    problems: dict[str, str]
    """What is wrong with each option that is not in `config` for that reason."""
    user_ids: list[Any]
    """Each `user_id` in the config or the context, also one that another has overridden."""


def is_server_key(key: str) -> bool:
    return key in SERVER_KEYS or key.startswith(SERVER_PREFIXES)


def parse(
    config: Mapping[str, Any] | None,
    context: Mapping[str, Any] | None = None,
    metadata: Mapping[str, Any] | None = None,
    *,
    where: str = "config",
) -> SentConfig:
    """`where` is the name that the client knows `config` by.

    As in LangGraph, a key of `config` that is not an option is a key of `configurable`.
    """
    sent = {key: value for key, value in (config or {}).items() if value is not None}
    problems = {}
    if sent.pop("callbacks", None):
        problems["callbacks"] = f"`{where}.callbacks` cannot be sent. Set them in the graph's code."
    if "recursionLimit" in sent:  # JavaScript's name for it.
        sent.setdefault("recursion_limit", sent.pop("recursionLimit"))
    fields: Json = {}
    for name in sent.keys() & _FIELD_TYPES.keys():
        try:
            fields[name] = msgspec.convert(sent.pop(name), _FIELD_TYPES[name])
        except msgspec.ValidationError as error:
            problems[name] = f"`{where}.{name}`: {error}."
    nested, context = fields.pop("configurable", {}), dict(context or {})
    places = (nested, sent, context, fields.get("metadata", {}))
    user_ids = [place[USER_ID] for place in places if place.get(USER_ID) is not None]
    configurable = nested | sent
    fields["metadata"] = fields.get("metadata", {}) | dict(metadata or {})
    differing = (key for key in context if configurable.get(key, context[key]) != context[key])
    conflicts = sorted(key for key in differing if not is_server_key(key))
    parsed = RunConfig(context=configurable | context, **fields)
    return SentConfig(parsed, conflicts, problems, user_ids)


def admit(
    sent: SentConfig, may_set: Callable[[str], bool], defaults: RunConfig | None = None
) -> tuple[RunConfig, list[str]]:
    """Give the config that a run gets, and the names of the client's keys that were left out.

    `may_set` is asked about each key of the context and each option. An option that may be set and
    is malformed raises `Refusal`. `defaults` come from the run's assistant. No key that the server
    owns is taken from either.
    """
    if malformed := sorted(filter(may_set, sent.problems)):
        raise invalid(sent.problems[malformed[0]])
    base, empty, whole = defaults or RunConfig(), RunConfig(), sent.config
    options = [name for name in _OPTIONS if getattr(whole, name)]
    closed = [key for key in (*whole.context, *options) if is_server_key(key) or not may_set(key)]
    own = replace(whole, **{name: getattr(empty, name) for name in options if name in closed})
    context = base.context | {k: v for k, v in whole.context.items() if k not in closed}
    config = RunConfig(
        context=without_server_keys(context),
        recursion_limit=own.recursion_limit or base.recursion_limit,
        max_concurrency=own.max_concurrency or base.max_concurrency,
        run_name=own.run_name or base.run_name,
        tags=[*base.tags, *own.tags],
        metadata=without_server_keys(base.metadata | own.metadata),
    )
    return config, [*closed, *sent.problems, *filter(is_server_key, own.metadata)]


def without_server_keys(values: Json) -> Json:
    return {key: value for key, value in values.items() if not is_server_key(key)}


def with_values_of(values: Json, winners: Mapping[str, Any]) -> Json:
    """`values`, in which each key that `winners` has too takes the value from there."""
    return {key: winners.get(key, value) for key, value in values.items()}
