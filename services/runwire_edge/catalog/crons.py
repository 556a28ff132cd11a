"""Creating, finding and changing crons. `background/scheduler.py` starts their runs.

A cron on a thread is visible only to those who may read that thread. A cron runs as the user who
changed it last, so nobody can put their own input or webhook into another user's runs.
"""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from runwire.agui.input import invalid
from runwire.core.schedule import BadSchedule, next_due
from runwire.core.thread import NO_AGENT, Thread
from runwire.errors import Refusal, quote
from runwire.storage.catalog.crons import Cron
from runwire.storage.catalog.documents import Documents
from runwire_edge.access.authorizer import Authorizer, Grant
from runwire_edge.access.caller import Caller
from runwire_edge.access.permissions import Permission
from runwire_edge.access.project_auth import as_uuid, storable
from runwire_edge.agents import Agents
from runwire_edge.catalog.assistants import Assistants
from runwire_edge.nats_guard import NatsGuard
from runwire_edge.threads.service import Threads

Json = dict[str, Any]

_TIMES = ("schedule", "timezone", "end_time", "enabled")


class Crons:
    def __init__(
        self,
        nats: NatsGuard,
        authorizer: Authorizer,
        agents: Agents,
        assistants: Assistants,
        threads: Threads,
    ) -> None:
        self._nats, self._authorizer = nats, authorizer
        self._agents, self._assistants, self._threads = agents, assistants, threads
        self._stored = Documents(nats.bus, "crons", Cron)
        threads.deleter.on_delete.append(self._delete_of_thread)

    async def create(self, caller: Caller, cron: Cron, check: Callable[[Cron], None]) -> Cron:
        """`cron.assistant_id` may be an agent's name. It is safe to repeat with the same id.

        `check` raises a `Refusal` if the payload is not a run that could be started.
        """
        value = _described(cron)
        await self._authorizer.authorize(caller, Permission.CREATE_CRON, value)
        cron = replace(
            cron, metadata=storable(value["metadata"]), payload=storable(value["payload"])
        )
        check(cron)
        assistant = await self._assistants.read(caller, cron.assistant_id, for_run=True)
        cron = replace(cron, assistant_id=assistant.id, agent=assistant.current.agent)
        cron = with_next_due(cron, cron.created)
        if cron.thread_id is not None:
            grant = await self._threads.authorize(caller, Permission.READ_THREAD, cron.thread_id)
            async with self._threads.locate(grant, cron.thread_id) as access:
                if access.agent not in (NO_AGENT, cron.agent):
                    message = f"The thread belongs to the graph {quote(access.agent)}."
                    raise Refusal(409, "other_graph", message)
                cron = replace(cron, thread_created=access.thread.origin.at)
        async with self._nats.guard():
            return await self._stored.change(cron.id, lambda old: old or cron) or cron

    async def search(
        self, caller: Caller, value: Json, wanted: Callable[[Cron], bool]
    ) -> list[Cron]:
        """The wanted crons that the caller can see."""
        grant = await self._authorizer.authorize(caller, Permission.SEARCH_CRONS, value)
        async with self._nats.guard():
            crons = list(filter(wanted, await self._stored.all()))
        return [cron for cron in crons if await self._is_visible(cron, grant)]

    async def read(self, caller: Caller, cron_id: str) -> Cron:
        value = {"cron_id": as_uuid(cron_id)}
        grant = await self._authorizer.authorize(caller, Permission.READ_CRON, value)
        return await self._get(cron_id, grant)

    async def update(
        self,
        caller: Caller,
        cron_id: str,
        changes: Json,
        payload: Json,
        check: Callable[[Cron], None],
    ) -> Cron:
        """`changes` has fields of `Cron`. Its metadata is merged, and so is `payload`."""
        value = _described_update(cron_id, changes, payload)
        grant = await self._authorizer.authorize(caller, Permission.UPDATE_CRON, value)
        cron = await self._get(cron_id, grant)
        await self._assistants.read(caller, cron.assistant_id, for_run=True)
        if payload.get("assistant_id") not in (None, cron.assistant_id, cron.agent):
            raise invalid("A cron's `assistant_id` cannot change. Create another cron.")

        def changed(stored: Cron | None) -> Cron:
            old, now = _allowed(stored, grant, cron_id), time.time()
            merged = {
                "metadata": old.metadata | storable(value["metadata"]),
                "payload": old.payload | storable(value["payload"]),
            }
            new = replace(old, **(changes | merged), principal=caller.principal, updated=now)
            if new.user != old.user:
                new = replace(new, last_run=None)  # Erasing its user would no longer find it.
            check(new)
            # A run that is due now is not lost by a change that leaves the times alone.
            return with_next_due(new, now) if changes.keys() & _TIMES else new

        async with self._nats.guard():
            return await self._stored.change(cron_id, changed) or cron

    async def delete(self, caller: Caller, cron_id: str) -> None:
        value = {"cron_id": as_uuid(cron_id)}
        grant = await self._authorizer.authorize(caller, Permission.DELETE_CRON, value)
        await self._get(cron_id, grant)

        def nothing(stored: Cron | None) -> None:
            _allowed(stored, grant, cron_id)

        async with self._nats.guard():
            await self._stored.change(cron_id, nothing)

    async def _get(self, cron_id: str, grant: Grant) -> Cron:
        async with self._nats.guard():
            cron = await self._stored.get(cron_id)
        return _allowed(
            cron if cron and await self._is_visible(cron, grant) else None, grant, cron_id
        )

    async def _is_visible(self, cron: Cron, grant: Grant) -> bool:
        if not grant.allows(cron.metadata) or await self._agents.is_refused(cron.agent):
            return False
        if cron.thread_id is None or (grant.caller.admin and grant.filter is None):
            return True
        try:
            to_read = await self._threads.authorize(
                grant.caller, Permission.READ_THREAD, cron.thread_id
            )
            threads = await self._threads.find_all(to_read, cron.thread_id)
        except Refusal as refusal:
            if refusal.status >= 500:
                raise
            return False
        return any(is_thread_of(cron, thread) for thread in threads)

    def unchecked(self) -> Documents[Cron]:
        """All crons, with no check of access."""
        return self._stored

    async def _delete_of_thread(self, thread: Thread) -> None:
        """Delete a thread's crons. If an edge dies first, the scheduler does that later."""
        created = thread.origin.at if thread.runs else None
        for cron in list(await self._stored.all()):
            if (cron.thread_id, cron.thread_created) == (thread.id, created):
                await self._stored.change(cron.id, lambda _: None)


def with_next_due(cron: Cron, after: float) -> Cron:
    try:
        due = next_due(cron.schedule, cron.timezone, after)
    except BadSchedule as error:
        raise invalid(str(error)) from None
    is_over = due is None or (cron.end_time is not None and due > cron.end_time)
    return replace(cron, due=None if is_over or not cron.enabled else due)


def is_thread_of(cron: Cron, thread: Thread) -> bool:
    """Another thread can have the same id. A damaged one no longer says when it was created."""
    return not thread.runs or thread.origin.at == cron.thread_created


def _allowed(cron: Cron | None, grant: Grant, cron_id: str) -> Cron:
    if cron is None or not grant.allows(cron.metadata):
        raise Refusal(404, "unknown_cron", f"There is no cron {quote(cron_id)}.")
    return cron


def _described(cron: Cron) -> dict[str, Any]:
    identity = cron.principal.identity
    return {
        "cron_id": as_uuid(cron.id),
        "thread_id": cron.thread_id and as_uuid(cron.thread_id),
        "user_id": identity and identity.sub,
        "schedule": cron.schedule,
        "end_time": _as_datetime(cron.end_time),
        "payload": cron.payload,
        "metadata": dict(cron.metadata),
    }


def _described_update(cron_id: str, changes: Json, payload: Json) -> Json:
    keeps = changes.get("keeps_threads")
    return {
        "cron_id": as_uuid(cron_id),
        "schedule": changes.get("schedule"),
        "end_time": _as_datetime(changes.get("end_time")),
        "enabled": changes.get("enabled"),
        "on_run_completed": None if keeps is None else "keep" if keeps else "delete",
        "payload": payload,
        "metadata": dict(changes.get("metadata", {})),
    }


def _as_datetime(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)
