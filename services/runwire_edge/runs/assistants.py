"""Finding and changing assistants."""

import time
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from runwire.errors import Refusal, quote
from runwire.project.user import assistant_id_of
from runwire.storage.assistants import Assistant, AssistantVersion, default_assistant
from runwire_edge.access.caller import Caller
from runwire_edge.access.project_auth import as_uuid, storable
from runwire_edge.edge import Edge


async def authorize_for_admins(
    edge: Edge, caller: Caller, resource: str, action: str, value: dict[str, Any]
) -> Caller:
    """A project's handlers decide. With Runwire's own tokens, only an admin may."""
    if caller.project_user is None and not caller.admin:
        raise Refusal(403, "forbidden", f"`{resource}.{action}` needs an admin's token.")
    return await edge.authorize(caller, action, value, resource)


def allows(caller: Caller, metadata: dict[str, Any]) -> bool:
    return caller.filter is None or caller.filter.matches(metadata)


def is_default(assistant: Assistant) -> bool:
    return assistant.id == assistant_id_of(assistant.versions[0].agent)


def mirrored(version: AssistantVersion, before: dict[str, Any]) -> AssistantVersion:
    """Make the context and `config.configurable` equal. One that is still `before` gives way."""
    given = version.config.get("configurable"), version.context
    changed = [values for values in given if values not in (None, before)]
    context = {k: v for values in changed for k, v in values.items()} if changed else before
    config = {"configurable": context} if context or given[0] else {}
    return replace(version, context=context, config=version.config | config)


async def _default(edge: Edge, name: str) -> Assistant | None:
    """The default assistant of the agent with this name, or with this assistant id."""
    for fresh in (False, True):
        for agent in await edge.all_agents(fresh=fresh):
            if name in (agent.name, assistant_id_of(agent.name)):
                return default_assistant(agent)
    return None


async def _stored_or_default(edge: Edge, name: str) -> Assistant | None:
    is_agent = any(agent.name == name for agent in await edge.all_agents())
    async with edge.nats.guard():
        stored = await edge.assistants.get(assistant_id_of(name) if is_agent else name)
    return stored or await _default(edge, name)


async def read_assistant(
    edge: Edge, caller: Caller, name: str, *, for_run: bool = False
) -> Assistant:
    """`name` is an assistant's id or an agent's name. A default assistant is for everyone."""
    assistant = await _stored_or_default(edge, name)
    if assistant and not (for_run and is_default(assistant)):
        caller = await edge.authorize(
            caller, "read", {"assistant_id": as_uuid(assistant.id), "metadata": {}}, "assistants"
        )
    if assistant and (is_default(assistant) or allows(caller, assistant.current.metadata)):
        return assistant
    is_name = for_run and isinstance(as_uuid(name), str)
    raise Refusal(
        422 if is_name else 404,
        "unknown_assistant",
        f"There is no assistant or graph {quote(name)}.",
    )


async def search_assistants(edge: Edge, caller: Caller, value: dict[str, Any]) -> list[Assistant]:
    """All that the caller can see, newest first."""
    caller = await edge.authorize(caller, "search", value, "assistants")
    defaults = map(default_assistant, await edge.all_agents(fresh=True))
    async with edge.nats.guard():
        found = {one.id: one for one in (*defaults, *await edge.assistants.all())}
    seen = [
        one for one in found.values() if is_default(one) or allows(caller, one.current.metadata)
    ]
    return sorted(seen, key=lambda one: one.versions[0].at, reverse=True)


async def create_assistant(
    edge: Edge, caller: Caller, assistant_id: str, version: AssistantVersion, if_exists: str
) -> Assistant:
    await edge.agent(version.agent)
    caller, version = await _authorize_version(edge, caller, "create", assistant_id, version)
    new = Assistant(id=assistant_id, versions=[version], updated=version.at)
    default = await _default(edge, assistant_id)
    async with edge.nats.guard():
        stored = default or await edge.assistants.change(assistant_id, lambda old: old or new)
    assert stored is not None
    if stored != new and (if_exists == "raise" or not allows(caller, stored.current.metadata)):
        raise Refusal(
            409, "assistant_exists", f"The assistant {quote(assistant_id)} exists already."
        )
    return stored


async def update_assistant(
    edge: Edge, caller: Caller, name: str, changes: dict[str, Any]
) -> Assistant:
    """Add a version. `changes` has fields of `AssistantVersion`, and its metadata is merged."""
    if "agent" in changes:
        await edge.agent(changes["agent"])
    value = {"graph_id": changes.get("agent"), **changes, "metadata": changes.get("metadata", {})}

    def with_version(old: Assistant) -> Assistant:
        metadata, now = old.current.metadata | storable(value["metadata"]), time.time()
        fields = changes | {"metadata": metadata, "number": len(old.versions) + 1, "at": now}
        version = mirrored(replace(old.current, **fields), old.current.context)
        return replace(old, versions=[*old.versions, version], latest=version.number, updated=now)

    changed = await _change(edge, caller, name, "update", value, with_version)
    assert changed is not None
    return changed


async def set_latest(edge: Edge, caller: Caller, name: str, number: int) -> Assistant:
    def with_latest(old: Assistant) -> Assistant:
        if not 1 <= number <= len(old.versions):
            raise Refusal(404, "unknown_version", f"The assistant has no version {number}.")
        return replace(old, latest=number, updated=time.time())

    changed = await _change(
        edge, caller, name, "update", {"version": number, "metadata": {}}, with_latest
    )
    assert changed is not None
    return changed


async def delete_assistant(edge: Edge, caller: Caller, name: str) -> None:
    def nothing(old: Assistant) -> None:
        if is_default(old):
            raise Refusal(409, "default_assistant", "A graph's own assistant cannot be deleted.")

    await _change(edge, caller, name, "delete", {}, nothing)


async def _change(
    edge: Edge,
    caller: Caller,
    name: str,
    action: str,
    value: dict[str, Any],
    decide: Callable[[Assistant], Assistant | None],
) -> Assistant | None:
    found = await _stored_or_default(edge, name)
    value["assistant_id"] = as_uuid(found.id if found else name)
    caller = await authorize_for_admins(edge, caller, "assistants", action, value)

    def checked(stored: Assistant | None) -> Assistant | None:
        old = stored or (found if found and is_default(found) else None)
        if old is None or not allows(caller, old.current.metadata):
            raise Refusal(404, "unknown_assistant", f"There is no assistant {quote(name)}.")
        return decide(old)

    async with edge.nats.guard():
        return await edge.assistants.change(found.id if found else name, checked)


async def _authorize_version(
    edge: Edge, caller: Caller, action: str, assistant_id: str, version: AssistantVersion
) -> tuple[Caller, AssistantVersion]:
    value: dict[str, Any] = msgspec.structs.asdict(version) | {"graph_id": version.agent}
    value |= {"assistant_id": as_uuid(assistant_id), "metadata": dict(version.metadata)}
    caller = await authorize_for_admins(edge, caller, "assistants", action, value)
    return caller, replace(version, metadata=storable(value["metadata"]))
