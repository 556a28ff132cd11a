"""What a graph's session asks before a model call or a tool call. `execution/` decides."""

from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from typing import Literal, Protocol

from runwire.core.records import CallPaused, CallStarted, ProviderWait
from runwire_worker.graphs.parts import BudgetReached, ModelCall


@dataclass(frozen=True)
class BusyProvider:
    reason: Literal["rate_limit", "overloaded"]
    retry_after: float | None
    """The seconds that the provider has asked for."""


class Limits(Protocol):
    """What one attempt may spend, and how long it may wait. Any thread may call it."""

    @property
    def has_budget(self) -> bool:
        """Whether any model call could be refused."""

    @property
    def pause(self) -> BudgetReached | None:
        """Set once the run has spent its budget."""

    @property
    def stop(self) -> Exception | None:
        """Set once the run must end. The attempt cancels a graph that does not end by itself."""

    @property
    def wait(self) -> ProviderWait | None:
        """Set once the run is to leave its worker, and come back later."""

    def check_model(self, provider: str | None, model: str | None) -> None:
        """Set `stop` if this model may not be called."""

    def model_started(self, key: Hashable) -> None: ...

    def model_ended(self, key: Hashable, call: ModelCall) -> None: ...

    def wait_for(self, provider: BusyProvider) -> bool:
        """Set `wait`, unless the run has waited for as long as it may."""

    def cannot_pause(self) -> None:
        """Set `stop`: the graph goes on past its budget, in a place that it cannot resume from."""

    def lacks_approver(self, tool: str) -> None:
        """Set `stop`: this tool was about to run with no approver's approval."""


@dataclass(frozen=True)
class RunGuards:
    limits: Limits
    note_call: Callable[[CallStarted | CallPaused], Awaitable[None]]
    """Stores a record in the thread log. Raises `Fenced` if the run has another owner."""
