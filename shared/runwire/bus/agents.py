"""The agents that workers have announced. One stays known while no worker is alive."""

from typing import Any

import msgspec

from runwire.bus.jetstream import Bus
from runwire.bus.values import Values


class AgentInfo(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    state: dict[str, dict[str, Any]]
    """The JSON Schema of each public state key."""
    tools: list[str]
    """The names of its backend tools."""
    capabilities: dict[str, Any]


_decode = msgspec.json.Decoder(AgentInfo).decode


class Agents:
    def __init__(self, bus: Bus) -> None:
        self._names = bus.names
        self._values = Values(bus, "agents")

    async def announce(self, agent: AgentInfo) -> None:
        if await self.get(agent.name) != agent:
            subject = self._names.subject("agents", agent.name)
            await self._values.put(subject, msgspec.json.encode(agent))

    async def get(self, name: str) -> AgentInfo | None:
        value = await self._values.get(self._names.subject("agents", name))
        return None if value is None else _decode(value)

    async def all(self) -> list[AgentInfo]:
        values = await self._values.find(self._names.under("agents"))
        return sorted(map(_decode, values), key=lambda agent: agent.name)
