"""Finds and removes the store items under the namespaces of an erasure.

A namespace is written with dots, and a label can have dots too, as an email address does. Most
agents share Runwire's store, and a graph can have one of its own. Only a worker reaches either.
"""

import itertools
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

import msgspec

from runwire.errors import Refusal
from runwire.rpc.worker_queries import EraseItems, ask_worker
from runwire.storage.bus import Bus
from runwire_edge.agents import Agents

MOST_DOTS = 10


def readings_of(namespace: str) -> list[list[str]]:
    """Each list of labels that is written that way."""
    first, *rest = namespace.split(".")
    readings = [[first]]
    for part in rest:
        joined = [[*labels[:-1], f"{labels[-1]}.{part}"] for labels in readings]
        readings = [[*labels, part] for labels in readings] + joined
    return readings


@dataclass(frozen=True)
class ItemErasure:
    bus: Bus
    places: list[tuple[str, list[str]]]
    """An agent that reaches a store, and a namespace in that."""
    unreached: list[str]
    """The agents whose store no worker reaches. They may be retired, so nothing waits for them."""

    @classmethod
    async def plan(cls, bus: Bus, agents: Agents, namespaces: Sequence[str]) -> "ItemErasure":
        if not namespaces:
            return cls(bus, [], [])
        if not (workers := await agents.count_workers()):
            raise Refusal(503, "unavailable", "The store needs a worker, and none answers.")
        known = await agents.all(fresh=True)
        names = [agent.name for agent in known if agent.has_own_store]
        if sharing := [agent.name for agent in known if not agent.has_own_store]:
            names.append(max(sharing, key=workers.__getitem__))
        prefixes = [labels for namespace in namespaces for labels in readings_of(namespace)]
        places = list(itertools.product(filter(workers.__getitem__, names), prefixes))
        return cls(bus, places, [name for name in names if not workers[name]])

    async def count(self) -> int:
        """Several places can show the same item."""
        seen: set[int] = set()
        for agent, prefix in self.places:
            offset = 0
            while names := await self._ask(agent, prefix, only_list_from=offset):
                seen.update(map(hash, names))
                offset += len(names)
        return len(seen)

    async def remove(self) -> AsyncIterator[int]:
        """Give the count of each batch that it has removed."""
        for agent, prefix in self.places:
            while names := await self._ask(agent, prefix, only_list_from=None):
                yield len(names)

    async def _ask(
        self, agent: str, prefix: list[str], *, only_list_from: int | None
    ) -> list[tuple[str, ...]]:
        query = EraseItems(prefix=tuple(prefix), only_list_from=only_list_from)
        answer = await ask_worker(self.bus, agent, query)
        return msgspec.json.decode(answer, type=list[tuple[str, ...]])
