"""Who makes a request."""

import math
from dataclasses import dataclass
from typing import Any

from runwire.core.lineage import Lineage
from runwire.core.records import Identity, Principal
from runwire.errors import Refusal
from runwire.project.user import user_of
from runwire_edge.access.permissions import Permission

API_KEY_PREFIX = "key:"
"""The id of an API key's user is this and the key's name. No JWT may have such an id."""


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
    from_graph: bool = False
    """The project's own code makes this request, as its user."""
    from_run: bool = False
    """That code is the graph of a run, which may then wait for the runs that it starts."""
    lineage: Lineage | None = None
    """For the runs that it starts."""
    is_approver: bool = False
    """They have signed in with the scope of approvers. A graph that acts for them is none."""
    declared: frozenset[Permission] = frozenset(Permission)
    """The permissions that the request's route has declared. No other may be asked for."""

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
    def is_api_key(self) -> bool:
        is_ours = self.identity is not None and self.project_user is None
        return is_ours and str(self.account).startswith(API_KEY_PREFIX)

    @property
    def account(self) -> str | ReadScope | None:
        """What rate limits count against. A read-only token does not use up its user's limits."""
        return self.identity.sub if self.identity else self.read_scope


UNRESTRICTED = Caller(admin=True)
"""An admin with no name: any caller of an edge that has no authentication, or the edge itself."""


def unauthorized(cause: str) -> Refusal:
    return Refusal(401, "unauthorized", cause)
