"""A run as an API orders it, and as the project's auth handlers see it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec.structs import replace

from runwire.core.config import RunConfig
from runwire.core.requests import Request, RunOptions
from runwire.core.thread import Thread
from runwire.project.user import assistant_id_of
from runwire.storage.catalog.agents import AgentInfo
from runwire_edge.access.authorizer import Grant
from runwire_edge.access.project_auth import as_uuid, storable

# New messages go to every viewer in one event, and the official client's limit is 10 MB.
MAX_NEW_BYTES = 8 << 20

IfBusy = Literal["enqueue", "reject", "interrupt", "rollback"]


@dataclass(frozen=True, kw_only=True)
class RunOrder:
    """An API translates its own request into this."""

    agent: AgentInfo
    thread_id: str
    run_id: str
    """With the same id, an order is safe to repeat."""
    build_request: Callable[[Thread, RunConfig | None], Request]
    """Builds what is stored, from the thread as it is by then. It may raise `Refusal`."""
    size: int
    """The bytes of the request's body."""
    config: RunConfig | None = None
    options: RunOptions = field(default_factory=RunOptions)
    headers: dict[str, str] = field(default_factory=dict)
    """The request headers that the project wants its graphs to see."""
    if_busy: IfBusy = "enqueue"
    creates_thread: bool = True
    """The client wants the thread to be created if it does not exist."""
    delay: float = 0
    temporary: bool = False
    is_child: bool = False
    shown_input: Callable[[], Any] = lambda: None
    """Gives the run's input for the project's handlers, as a copy that they may change."""

    @property
    def assistant_id(self) -> str:
        return self.options.assistant_id or assistant_id_of(self.agent.name)


@dataclass(frozen=True)
class AuthorizedRun:
    """An order, with the config and the metadata that the project's handlers have left it."""

    order: RunOrder
    grant: Grant
    metadata: dict[str, Any]


def value_for_handlers(order: RunOrder, *, with_input: bool) -> dict[str, Any]:
    """An order in the shape of the SDK's `RunsCreate`."""
    config = order.config or RunConfig()
    kwargs = {
        "input": order.shown_input() if with_input else None,
        "config": {"configurable": dict(config.context), "metadata": dict(config.metadata)},
        "context": dict(config.context),
    }
    return {
        "assistant_id": as_uuid(order.assistant_id),
        "run_id": as_uuid(order.run_id),
        "status": "pending",
        "metadata": dict(config.metadata),
        "multitask_strategy": order.if_busy,
        "if_not_exists": "create" if order.creates_thread else "reject",
        "after_seconds": order.delay,
        "kwargs": kwargs,
    }


def config_after_handlers(sent: RunConfig | None, kwargs: dict[str, Any]) -> RunConfig | None:
    """The run's config, with any keys that the project's handlers have set or removed."""
    config = sent or RunConfig()
    context = dict(config.context)
    for changed in (kwargs.get("config", {}).get("configurable", {}), kwargs.get("context") or {}):
        context = {
            key: value
            for key, value in context.items()
            if key in changed or key not in config.context
        }
        context |= {
            k: v for k, v in changed.items() if k not in config.context or config.context[k] != v
        }
    return sent if context == config.context else replace(config, context=storable(context))
