"""The items of LangGraph's store. A worker holds the store, so each operation is asked of one."""

from datetime import datetime
from typing import Any

from runwire.rpc.worker_queries import ANY_AGENT, UseStore, ask_worker
from runwire_edge.access.authorizer import Authorizer
from runwire_edge.access.caller import Caller
from runwire_edge.access.permissions import Permission
from runwire_edge.access.project_auth import storable
from runwire_edge.agents import Agents, auth_not_applied
from runwire_edge.resources import Resources
from runwire_edge.value_checks import check_values


class Items:
    def __init__(self, resources: Resources, authorizer: Authorizer, agents: Agents) -> None:
        self._resources, self._authorizer, self._agents = resources, authorizer, agents

    async def use(
        self,
        caller: Caller,
        permission: Permission,
        value: dict[str, Any],
        if_updated_at: datetime | None = None,
    ) -> bytes:
        """Carry out the action of a permission, and return its result as JSON.

        `value` has the operation's arguments, which the project's handlers may change. As on
        LangGraph's server, a filter that they return applies to a search, and to nothing else.
        """
        for agent in [] if caller.from_graph else await self._agents.refused_for_all():
            raise auth_not_applied(agent)
        is_listing, names = permission is Permission.LIST_NAMESPACES, list(value)
        value["namespace"] = tuple(value["namespace"] or ()) or (None if is_listing else ())
        check_values("The body", value, self._resources.settings.max_depth + 1)
        grant = await self._authorizer.authorize(caller, permission, value)
        arguments = storable({name: value.get(name) for name in names})
        if is_listing:
            arguments["prefix"] = arguments.pop("namespace") or None
        if permission is Permission.SEARCH_ITEMS and grant.filter and grant.filter.conditions:
            arguments["filter"] = both_filters(arguments["filter"] or {}, grant.filter.conditions)
            if arguments["filter"] is None:
                return b'{"items":[]}'
        return await self.use_as_project(permission.action, arguments, if_updated_at)

    async def use_as_project(
        self, operation: Any, arguments: dict[str, Any], if_updated_at: datetime | None = None
    ) -> bytes:
        """The project's own code passes no handler, as in a graph."""
        query = UseStore(operation=operation, arguments=arguments, if_updated_at=if_updated_at)
        return await ask_worker(self._resources.bus, ANY_AGENT, query)


def both_filters(sent: dict[str, Any], required: dict[str, Any]) -> dict[str, Any] | None:
    """One filter of the store that holds where both do. None if they exclude each other."""
    both = sent | required
    for key in sent.keys() & required.keys():
        theirs, ours = _operators(sent[key]), _operators(required[key])
        if any(theirs[name] != ours[name] for name in theirs.keys() & ours.keys()):
            return None
        both[key] = theirs | ours
    return both


def _operators(condition: Any) -> dict[str, Any]:
    has_operators = isinstance(condition, dict) and any(key.startswith("$") for key in condition)
    return condition if has_operators else {"$eq": condition}
