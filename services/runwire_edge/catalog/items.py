"""The items of LangGraph's store. A worker holds the store, so each operation is asked of one."""

from typing import Any

from runwire.errors import Refusal
from runwire.rpc.worker_queries import ANY_AGENT, UseStore, ask_worker
from runwire_edge.access.authorizer import Authorizer
from runwire_edge.access.caller import Caller
from runwire_edge.access.permissions import Permission
from runwire_edge.resources import Resources
from runwire_edge.value_checks import check_values


class Items:
    def __init__(self, resources: Resources, authorizer: Authorizer) -> None:
        self._resources, self._authorizer = resources, authorizer

    async def use(self, caller: Caller, permission: Permission, value: dict[str, Any]) -> bytes:
        """Carry out the action of a permission, and return its result as JSON.

        `value` has the operation's arguments. The project's handlers may change its namespace.
        """
        value["namespace"] = tuple(value["namespace"] or ())
        check_values("The body", value, self._resources.settings.max_depth + 1)
        grant = await self._authorizer.authorize(caller, permission, value)
        if grant.filter and grant.filter.conditions:
            message = (
                "A `store` handler returned a filter, which the store has nothing to apply to."
            )
            raise Refusal(403, "forbidden", f"{message} Let it check or rewrite the namespace.")
        if permission is Permission.LIST_NAMESPACES:
            value["prefix"] = value.pop("namespace") or None
        operation: Any = permission.action
        query = UseStore(operation=operation, arguments=value)
        return await ask_worker(self._resources.bus, ANY_AGENT, query)
