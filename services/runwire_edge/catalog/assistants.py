"""Finding and changing assistants. A name is an assistant's id, or the name of an agent."""

import time
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from runwire.core.config import RunConfig, admit, is_server_key, parse
from runwire.errors import Refusal, quote
from runwire.project.user import assistant_id_of
from runwire.storage.catalog.assistants import Assistant, AssistantVersion, default_assistant
from runwire.storage.catalog.documents import Documents
from runwire_edge.access.authorizer import Authorizer, Grant
from runwire_edge.access.caller import Caller
from runwire_edge.access.permissions import Permission
from runwire_edge.access.project_auth import as_uuid, storable
from runwire_edge.agents import Agents, auth_not_applied
from runwire_edge.nats_guard import NatsGuard

Json = dict[str, Any]


class Assistants:
    def __init__(self, nats: NatsGuard, authorizer: Authorizer, agents: Agents) -> None:
        self._nats, self._authorizer, self._agents = nats, authorizer, agents
        self._stored = Documents(nats.bus, "assistants", Assistant)

    async def read(self, caller: Caller, name: str, *, for_run: bool = False) -> Assistant:
        """Everyone may run an agent's default assistant, so no handler is asked about that."""
        if assistant := await self._stored_or_default(name):
            await self._refuse_unguarded(assistant)
            if for_run and is_default(assistant):
                return assistant
            value: Json = {"assistant_id": as_uuid(assistant.id), "metadata": {}}
            grant = await self._authorizer.authorize(caller, Permission.READ_ASSISTANT, value)
            if _is_visible(assistant, grant):
                return assistant
        status = 422 if for_run and isinstance(as_uuid(name), str) else 404
        raise Refusal(status, "unknown_assistant", f"There is no assistant or graph {quote(name)}.")

    async def search(self, caller: Caller, value: Json) -> list[Assistant]:
        """All that the caller can see, newest first."""
        grant = await self._authorizer.authorize(caller, Permission.SEARCH_ASSISTANTS, value)
        defaults = map(default_assistant, await self._agents.all(fresh=True))
        async with self._nats.guard():
            by_id = {
                assistant.id: assistant for assistant in (*defaults, *await self._stored.all())
            }
        refused = await self._agents.refused()
        visible = [
            assistant
            for assistant in by_id.values()
            if _is_visible(assistant, grant) and assistant.current.agent not in refused
        ]
        return sorted(visible, key=lambda assistant: assistant.versions[0].at, reverse=True)

    async def create(
        self, caller: Caller, assistant_id: str, version: AssistantVersion, if_exists: str
    ) -> Assistant:
        await self._agents.get(version.agent)
        value: Json = msgspec.structs.asdict(version) | {"graph_id": version.agent}
        value |= {"assistant_id": as_uuid(assistant_id), "metadata": dict(version.metadata)}
        value["if_exists"] = if_exists
        grant = await self._authorizer.authorize(caller, Permission.CREATE_ASSISTANT, value)
        version = replace(version, metadata=storable(value["metadata"]))
        new = Assistant(id=assistant_id, versions=[version], updated=version.at)
        default = await self._default(assistant_id)
        async with self._nats.guard():
            stored = default or await self._stored.change(assistant_id, lambda old: old or new)
        assert stored is not None
        await self._refuse_unguarded(stored)
        if stored != new and (if_exists == "raise" or not grant.allows(stored.current.metadata)):
            message = f"The assistant {quote(assistant_id)} exists already."
            raise Refusal(409, "assistant_exists", message)
        return stored

    async def update(self, caller: Caller, name: str, changes: Json) -> Assistant:
        """Add a version. `changes` has fields of `AssistantVersion`, and its metadata is merged."""
        if "agent" in changes:
            await self._agents.get(changes["agent"])
        absent: Json = {"config": {}, "context": None, "metadata": {}, "name": None}
        value: Json = absent | changes | {"graph_id": changes.get("agent")}

        def with_version(old: Assistant) -> Assistant:
            metadata, now = old.current.metadata | storable(value["metadata"]), time.time()
            fields = changes | {"metadata": metadata, "number": len(old.versions) + 1, "at": now}
            new = mirrored(replace(old.current, **fields), old.current.context)
            return replace(old, versions=[*old.versions, new], latest=new.number, updated=now)

        changed = await self._change(caller, name, Permission.UPDATE_ASSISTANT, value, with_version)
        assert changed is not None
        return changed

    async def set_latest(self, caller: Caller, name: str, number: int) -> Assistant:
        def with_latest(old: Assistant) -> Assistant:
            if not 1 <= number <= len(old.versions):
                raise Refusal(404, "unknown_version", f"The assistant has no version {number}.")
            return replace(old, latest=number, updated=time.time())

        value = {"version": number, "metadata": {}}
        changed = await self._change(caller, name, Permission.UPDATE_ASSISTANT, value, with_latest)
        assert changed is not None
        return changed

    async def delete(self, caller: Caller, name: str) -> None:
        await self._change(caller, name, Permission.DELETE_ASSISTANT, {}, _refuse_default)

    async def check_delete(self, caller: Caller, name: str) -> str:
        """Refuse as `delete` would, but change nothing. Return the assistant's id."""

        def unchanged(old: Assistant) -> Assistant:
            _refuse_default(old)
            return old

        assistant = await self._change(caller, name, Permission.DELETE_ASSISTANT, {}, unchanged)
        assert assistant is not None
        return assistant.id

    async def _change(
        self,
        caller: Caller,
        name: str,
        permission: Permission,
        value: Json,
        decide: Callable[[Assistant], Assistant | None],
    ) -> Assistant | None:
        named = await self._stored_or_default(name)
        if named:
            await self._refuse_unguarded(named)
        assistant_id = named.id if named else name
        value["assistant_id"] = as_uuid(assistant_id)
        grant = await self._authorizer.authorize(caller, permission, value)

        def checked(stored: Assistant | None) -> Assistant | None:
            old = stored or (named if named and is_default(named) else None)
            if old is None or not grant.allows(old.current.metadata):
                raise Refusal(404, "unknown_assistant", f"There is no assistant {quote(name)}.")
            return decide(old)

        async with self._nats.guard():
            return await self._stored.change(assistant_id, checked)

    async def _refuse_unguarded(self, assistant: Assistant) -> None:
        if await self._agents.is_refused(assistant.current.agent):
            raise auth_not_applied(assistant.current.agent)

    async def _stored_or_default(self, name: str) -> Assistant | None:
        is_agent = any(agent.name == name for agent in await self._agents.all())
        async with self._nats.guard():
            stored = await self._stored.get(assistant_id_of(name) if is_agent else name)
        return stored or await self._default(name)

    async def _default(self, name: str) -> Assistant | None:
        for fresh in (False, True):
            for agent in await self._agents.all(fresh=fresh):
                if name in (agent.name, assistant_id_of(agent.name)):
                    return default_assistant(agent)
        return None


def _refuse_default(assistant: Assistant) -> None:
    if is_default(assistant):
        raise Refusal(409, "default_assistant", "A graph's own assistant cannot be deleted.")


def is_default(assistant: Assistant) -> bool:
    return assistant.id == assistant_id_of(assistant.versions[0].agent)


def config_of(version: AssistantVersion) -> RunConfig:
    """The config that an assistant's runs get, unless they send their own."""
    config = parse(version.config, version.context)
    admitted, _ = admit(config, lambda key: key not in config.problems)
    metadata = {k: v for k, v in version.metadata.items() if not is_server_key(k)}
    return replace(admitted, metadata=metadata | admitted.metadata)


def mirrored(version: AssistantVersion, before: Json) -> AssistantVersion:
    """Make a version's context and its `config.configurable` equal.

    `before` is what both were in the version before. If only one has changed, the other takes its
    value. If both have, they are merged, and the context wins.
    """
    both = version.config.get("configurable"), version.context
    changed = [values for values in both if values not in (None, before)]
    context = {k: v for values in changed for k, v in values.items()} if changed else before
    config = {"configurable": context} if context or both[0] else {}
    return replace(version, context=context, config=version.config | config)


def _is_visible(assistant: Assistant, grant: Grant) -> bool:
    return is_default(assistant) or grant.allows(assistant.current.metadata)
