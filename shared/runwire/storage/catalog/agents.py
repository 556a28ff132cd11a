"""The agents that workers have announced. An agent stays known when its workers are gone."""

from typing import Any

import msgspec
from msgspec.structs import replace

from runwire.core.expiry import Ttl
from runwire.nats.key_value import KeyValue
from runwire.storage.bus import Bus

_MOST_LAYOUTS = 8


class Layout(msgspec.Struct, frozen=True, kw_only=True):
    """What stored threads need of one version of an agent. A rehearsal compares new code to it."""

    version: str
    keys: list[str]
    """All keys of its state, the private ones too."""
    nodes: list[str]
    gated: dict[str, list[str]] | None
    """The decisions that each gated tool allows. None if they are not known."""


class AgentInfo(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    state: dict[str, dict[str, Any]]
    """The JSON Schema of each public state key."""
    tools: list[str]
    """The names of its backend tools."""
    capabilities: dict[str, Any]
    description: str = ""
    settable: list[str] | None = None
    """The public state keys that a client may set. A worker of 0.2.0 names none, and takes all."""
    input: dict[str, dict[str, Any]] = {}
    """The JSON Schema of each key that the graph takes as input and does not show."""
    open_input: bool = False
    """Its input has no declared keys, so it is given all that a client sends."""
    needs_message: bool = True
    """It works on messages, and runs only when it gets a new one."""
    auth: str = ""
    """The `auth.path` of its project."""
    ttl: Ttl | None = None
    """The `checkpointer.ttl` of its project."""
    has_own_store: bool = False
    """Its graph keeps its items elsewhere than in NATS."""
    layouts: list[Layout] = []
    """Those of the versions that announced it last, the newest first."""
    provisional: bool = False
    """The graph comes from a factory that has not given one yet, so its keys are not known."""

    def lets_clients_set(self, key: str) -> bool:
        return self.settable is None or key in self.settable or key in self.input


_decode = msgspec.json.Decoder(AgentInfo).decode


class AgentRegistry:
    def __init__(self, bus: Bus) -> None:
        self._subjects = bus.subjects
        self._values = KeyValue(bus, "agents")

    async def announce(self, agent: AgentInfo) -> None:
        known = await self.get(agent.name)
        if known and agent.provisional:
            agent = replace(known, description=agent.description, auth=agent.auth, ttl=agent.ttl)
        elif known:
            own = {layout.version for layout in agent.layouts}
            others = [layout for layout in known.layouts if layout.version not in own]
            agent = replace(agent, layouts=[*agent.layouts, *others][:_MOST_LAYOUTS])
        if known != agent:
            subject = self._subjects.of("agents", agent.name)
            await self._values.put(subject, msgspec.json.encode(agent))

    async def get(self, name: str) -> AgentInfo | None:
        value = await self._values.get(self._subjects.of("agents", name))
        return None if value is None else _decode(value)

    async def all(self) -> list[AgentInfo]:
        values = await self._values.find(self._subjects.under("agents"))
        return sorted(map(_decode, values), key=lambda agent: agent.name)
