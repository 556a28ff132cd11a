"""What every service of an edge works with."""

from runwire.settings import EdgeSettings
from runwire.storage.bus import Bus
from runwire.tasks import Tasks
from runwire_edge.nats_guard import NatsGuard, unavailable


class Resources:
    def __init__(self, bus: Bus, settings: EdgeSettings) -> None:
        self.bus = bus
        self.settings = settings
        self.nats = NatsGuard(bus)
        self.tasks = Tasks()
        """Work that a request starts, and that may outlive it."""
        self.draining = False

    def refuse_if_draining(self) -> None:
        if self.draining:
            raise unavailable("This edge is shutting down.")
