"""Who makes a request."""

import math
from dataclasses import dataclass
from typing import Any

from runwire.core.records import Identity, Principal
from runwire.core.thread import Thread
from runwire.errors import Refusal
from runwire.project.user import user_of
from runwire_edge.access.metadata_filter import MetadataFilter


@dataclass(frozen=True)
class ReadScope:
    """The one thread that a read-only token may read. It excludes a later thread with that id."""

    agent: str
    thread_id: str
    incarnation: str


@dataclass(frozen=True)
class Caller:
    identity: Identity | None = None
    admin: bool = False
    read_scope: ReadScope | None = None
    expires: float = math.inf
    project_user: Any = None
    """What the project's `authenticate` gave. Its handlers then decide what the caller may do."""
    filter: MetadataFilter | None = None
    """The threads that those handlers allow for one action. None until they have been asked."""
    from_graph: bool = False
    """A run makes this request, as its user."""

    @classmethod
    def acting_as(cls, principal: Principal) -> "Caller":
        identity = principal.identity
        user = user_of(identity) if identity and principal.by_project else None
        return cls(identity, admin=principal.admin, project_user=user)

    @property
    def principal(self) -> Principal:
        by_project = self.project_user is not None
        return Principal(identity=self.identity, admin=self.admin, by_project=by_project)

    @property
    def account(self) -> str | ReadScope | None:
        """What rate limits count against. A read-only token does not use up its user's limits."""
        return self.identity.sub if self.identity else self.read_scope

    def sees(self, thread: Thread) -> bool:
        """Whether the caller may use a thread. Any user may start one that does not exist yet."""
        if self.read_scope:
            return bool(thread.runs) and self.read_scope.incarnation == thread.incarnation
        if self.project_user is not None and (thread.runs or thread.damaged):
            return self.filter is not None and self.filter.matches(thread.metadata)
        if self.admin or not (thread.runs or thread.damaged):
            return True
        return self.identity is not None and self.identity.sub == thread.user


ANYONE = Caller(admin=True)


def unauthorized(cause: str) -> Refusal:
    return Refusal(401, "unauthorized", cause)
