"""An assistant: an agent with a stored config and context, in versions."""

from typing import Any

import msgspec

from runwire.project.user import assistant_id_of
from runwire.storage.catalog.agents import AgentInfo


class AssistantVersion(msgspec.Struct, frozen=True, kw_only=True):
    number: int
    agent: str
    name: str
    description: str | None = None
    config: dict[str, Any] = {}
    context: dict[str, Any] = {}
    metadata: dict[str, Any] = {}
    at: float


class Assistant(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    versions: list[AssistantVersion]
    latest: int = 1
    updated: float

    @property
    def current(self) -> AssistantVersion:
        return self.versions[self.latest - 1]


def default_assistant(agent: AgentInfo) -> Assistant:
    """Every agent has one. It is stored only once someone changes it."""
    version = AssistantVersion(
        number=1,
        agent=agent.name,
        name=agent.name,
        description=agent.description or None,
        metadata={"created_by": "system"},
        at=0,
    )
    return Assistant(id=assistant_id_of(agent.name), versions=[version], updated=0)
