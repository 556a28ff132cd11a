"""The one place where access is decided.

`Authorizer.authorize` turns a caller and a permission into a `Grant`, or refuses. Nothing else can
make a grant, and threads, assistants, crons and the store are handed out only for one.

| Caller                          | Threads                       | Assistants  | Crons and store |
|---------------------------------|-------------------------------|-------------|-----------------|
| A user of the project's `auth`  | As its handlers decide        | The same    | The same        |
| An admin                        | All                           | All         | All             |
| Any other user, or an API key   | Those that they started       | Only read   | None            |
| An approver                     | Also as `approvers.py` says   | Only read   | None            |
| A read-only token               | Reads its one thread          | None        | None            |

A graph's own request may use the store whoever its user is, unless the project has `auth`. If the
project's handlers guard assistants, an API key reads only each graph's own assistant. Only an
admin who has signed in may operate the deployment, or anyone under `runwire dev`.
"""

from collections.abc import Collection
from dataclasses import InitVar, dataclass
from typing import Any

from runwire.core.thread import Thread
from runwire.errors import Refusal
from runwire_edge.access.approvers import ApproversView
from runwire_edge.access.caller import Caller
from runwire_edge.access.metadata_filter import MetadataFilter
from runwire_edge.access.permissions import Permission
from runwire_edge.access.project_auth import ProjectAuth

_SEAL = object()
_NOTHING = MetadataFilter({"$or": []})
_FOR_EVERY_USER = (Permission.READ_ASSISTANT, Permission.SEARCH_ASSISTANTS)


@dataclass(frozen=True)
class Grant:
    """Proof that a caller has a permission, and the test for which things it covers."""

    caller: Caller
    permission: Permission
    filter: MetadataFilter | None
    """What the project's handlers allow. None if Runwire's own rules apply."""
    seal: InitVar[object]
    thread_id: str | None = None
    """The thread that it was asked for. It opens no other."""
    approver: ApproversView | None = None

    def __post_init__(self, seal: object) -> None:
        if seal is not _SEAL:
            raise TypeError("Only `Authorizer.authorize` makes a grant.")

    def require(self, *permissions: Permission) -> None:
        """Each operation on a thread calls this with the permissions that allow it."""
        if self.permission not in permissions:
            raise TypeError(f"This needs {permissions[0].value}, not {self.permission.value}.")

    def allows(self, metadata: dict[str, Any]) -> bool:
        """Whether the project's handlers allow a thing that has this metadata."""
        return self.filter is None or self.filter.matches(metadata)

    def sees(self, thread: Thread) -> bool:
        """Whether the grant covers a thread, if only for an approval."""
        if self.owns(thread):
            return True
        if self.approver and self.permission is Permission.READ_THREAD:
            return self.approver.may_read(thread)
        is_run = self.permission is Permission.CREATE_RUN
        return self.approver is not None and is_run and self.approver.may_answer(thread)

    def owns(self, thread: Thread) -> bool:
        """Whether the caller has a user's rights to it. An id that is free belongs to nobody."""
        caller = self.caller
        if caller.read_scope:
            return bool(thread.runs) and caller.read_scope.incarnation == thread.incarnation
        if not thread.exists:
            return True
        if self.filter is not None:
            return self.filter.matches(thread.metadata)
        return caller.admin or (caller.identity is not None and caller.identity.sub == thread.user)


class Authorizer:
    def __init__(
        self,
        project_auth: ProjectAuth | None,
        approvers_tools: Collection[str] = (),
        *,
        is_dev: bool = False,
    ) -> None:
        self._approvers_tools = approvers_tools
        self._is_dev = is_dev
        self._project_auth = project_auth
        self.has_project_auth = project_auth is not None

    async def authorize(
        self,
        caller: Caller,
        permission: Permission,
        value: dict[str, Any],
        thread_id: str | None = None,
    ) -> Grant:
        """`value` describes the action to the project's handlers, which may change it."""
        if permission not in caller.declared:
            raise TypeError(f"The route asks for {permission.value}, which it has not declared.")
        if permission is Permission.OPERATE:
            if not self.may_operate(caller):
                raise _not_an_admin(caller)
            return Grant(caller, permission, None, _SEAL, thread_id)
        if self._project_auth and caller.project_user is not None:
            allowed = await self._project_auth.authorize(caller, permission, value)
            return Grant(caller, permission, allowed, _SEAL, thread_id)
        if refusal := _refusal_by_own_rules(caller, permission):
            raise refusal
        if permission in _FOR_EVERY_USER and not caller.admin and self._has_handler(permission):
            return Grant(caller, permission, _NOTHING, _SEAL)
        approver = None
        if caller.is_approver and caller.identity and self._approvers_tools:
            approver = ApproversView(caller.identity.sub, self._approvers_tools)
        return Grant(caller, permission, None, _SEAL, thread_id, approver)

    def may_operate(self, caller: Caller) -> bool:
        """With no authentication everyone counts as an admin, which is too little for this."""
        return caller.admin and (caller.identity is not None or self._is_dev)

    def _has_handler(self, permission: Permission) -> bool:
        return self._project_auth is not None and self._project_auth.has_handler(permission)


def _refusal_by_own_rules(caller: Caller, permission: Permission) -> Refusal | None:
    if caller.read_scope:
        return None if permission is Permission.READ_THREAD else read_only()
    if caller.admin or permission.resource == "threads" or permission in _FOR_EVERY_USER:
        return None
    if caller.from_graph and permission.resource == "store":
        return None
    return Refusal(403, "forbidden", f"`{permission.value}` needs an admin's token.")


def _not_an_admin(caller: Caller) -> Refusal:
    advice = " This edge has no authentication: give it `--api-keys NAME:KEY:admin`, for example."
    return Refusal(
        403, "forbidden", f"This needs an admin's token.{advice if caller.admin else ''}"
    )


def read_only() -> Refusal:
    return Refusal(403, "read_only", "This token can only read its one thread.")
