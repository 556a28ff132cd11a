"""A run as an API orders it."""

from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from runwire.core.config import RunConfig, SentConfig, parse
from runwire.core.requests import Request, RunOptions
from runwire.core.thread import Thread
from runwire.project.user import assistant_id_of
from runwire.storage.catalog.agents import AgentInfo
from runwire_edge.access.authorizer import Grant

# New messages go to every viewer in one event, and the official client's limit is 10 MB.
MAX_NEW_BYTES = 8 << 20

IfBusy = Literal["enqueue", "reject", "interrupt", "rollback", "steer"]


class Payload(Protocol):
    """What a client wants the graph to do, in the form of its own API."""

    def for_handlers(self) -> tuple[Any, Any]:
        """Copies of `input` and `command` for the auth handlers. Answers go in `command`."""

    def after_handlers(self, run_input: Any, command: Any) -> "Payload":
        """The same, with the changes that the project's handlers have made to those two."""

    def request_for(self, thread: Thread, config: RunConfig | None) -> Request:
        """Build what is stored, from the thread as it is by then. It may raise `Refusal`."""


@dataclass(frozen=True, kw_only=True)
class RunOrder:
    """An API translates its own request into this."""

    agent: AgentInfo
    thread_id: str
    run_id: str
    """With the same id, an order is safe to repeat."""
    payload: Payload
    size: int
    """The bytes of the request's body."""
    sent_config: SentConfig = field(default_factory=lambda: parse(None))
    assistant_config: RunConfig | None = None
    """The defaults from the run's assistant."""
    opens_all_keys: bool = False
    """The client may set any key of the config, and not just those that `--client-keys` lists."""
    options: RunOptions = field(default_factory=RunOptions)
    headers: dict[str, str] = field(default_factory=dict)
    """The request headers that the project wants its graphs to see."""
    if_busy: IfBusy = "enqueue"
    names_thread: bool = True
    """The client chose the thread. Otherwise the run has one of its own."""
    creates_thread: bool = True
    """The client wants the thread to be created if it does not exist."""
    delay: float = 0
    temporary: bool = False

    @property
    def assistant_id(self) -> str:
        return self.options.assistant_id or assistant_id_of(self.agent.name)


@dataclass(frozen=True)
class AuthorizedRun:
    """An order that may be accepted, as the project's handlers have left it."""

    order: RunOrder
    grant: Grant
    config: RunConfig | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    user_id: Any = None
    """As in `Accepted`."""
    has_own_config: bool = True
    """False if all of `config` comes from the project's handlers."""
