"""The rollouts: for an agent, the share of new threads that each of its versions gets."""

from runwire.core.stored import Stored
from runwire.storage.bus import Bus
from runwire.storage.catalog.documents import Documents


class Rollout(Stored, frozen=True, kw_only=True):
    agent: str
    weights: dict[str, float]


def rollouts_of(bus: Bus) -> Documents[Rollout]:
    """By the agent's name. Each change is announced under `rolloutlog`."""
    return Documents(bus, "rollouts", Rollout, is_vital=True)
