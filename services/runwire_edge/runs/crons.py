"""Creating, finding and changing crons. `background/scheduler.py` starts their runs."""

import time
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from runwire.agui.input import invalid
from runwire.core.schedule import BadSchedule, next_due
from runwire.core.thread import NO_AGENT
from runwire.errors import Refusal, quote
from runwire.storage.crons import Cron
from runwire_edge.access.caller import ANYONE, Caller
from runwire_edge.access.project_auth import as_uuid, storable
from runwire_edge.edge import Edge
from runwire_edge.runs.admission import check_values
from runwire_edge.runs.assistants import allows, authorize_for_admins, read_assistant
from runwire_edge.runs.graph_input import RunCreate
from runwire_edge.runs.graph_runs import check_body
from runwire_edge.runs.locate import locate_thread


def with_next_due(cron: Cron, after: float) -> Cron:
    try:
        due = next_due(cron.schedule, cron.timezone, after)
    except BadSchedule as error:
        raise invalid(str(error)) from None
    is_over = due is None or (cron.end_time is not None and due > cron.end_time)
    return replace(cron, due=None if is_over or not cron.enabled else due)


def body_of_cron(cron: Cron) -> RunCreate:
    try:
        return msgspec.convert(cron.payload | {"assistant_id": cron.assistant_id}, RunCreate)
    except msgspec.ValidationError as error:
        raise invalid(f"{error}.") from None


async def create_cron(edge: Edge, caller: Caller, cron: Cron) -> Cron:
    """`cron.assistant_id` may be an agent's name. It is safe to repeat with the same `cron.id`."""
    value = _described(cron)
    await authorize_for_admins(edge, caller, "crons", "create", value)
    check_body(edge, body_of_cron(cron))
    check_values("The body", cron.payload, edge.settings.max_depth + 2)
    assistant = await read_assistant(edge, caller, cron.assistant_id, for_run=True)
    cron = replace(cron, assistant_id=assistant.id, agent=assistant.current.agent)
    cron = with_next_due(replace(cron, metadata=storable(value["metadata"])), cron.created)
    if cron.thread_id is not None:
        async with locate_thread(edge, caller, cron.thread_id, "read") as access:
            if access.agent.name not in (NO_AGENT, cron.agent):
                message = f"The thread belongs to the graph {quote(access.agent.name)}."
                raise Refusal(409, "other_graph", message)
            cron = replace(cron, thread_created=access.thread.origin.at)
    async with edge.nats.guard():
        return await edge.crons.change(cron.id, lambda old: old or cron) or cron


async def search_crons(
    edge: Edge, caller: Caller, value: dict[str, Any], wanted: Callable[[Cron], bool]
) -> list[Cron]:
    caller = await authorize_for_admins(edge, caller, "crons", "search", value)
    async with edge.nats.guard():
        return [
            cron
            for cron in await edge.crons.all()
            if allows(caller, cron.metadata) and wanted(cron)
        ]


async def read_cron(edge: Edge, caller: Caller, cron_id: str) -> Cron:
    caller = await authorize_for_admins(
        edge, caller, "crons", "read", {"cron_id": as_uuid(cron_id)}
    )
    async with edge.nats.guard():
        return _visible(await edge.crons.get(cron_id), caller, cron_id)


async def update_cron(
    edge: Edge, caller: Caller, cron_id: str, changes: dict[str, Any], payload: dict[str, Any]
) -> Cron:
    """`changes` has fields of `Cron`. Its metadata is merged, and so is `payload`."""
    value = {"cron_id": as_uuid(cron_id), "payload": payload, "metadata": {}, **changes}
    caller = await authorize_for_admins(edge, caller, "crons", "update", value)

    def changed(stored: Cron | None) -> Cron:
        old, now = _visible(stored, caller, cron_id), time.time()
        merged = {
            "metadata": old.metadata | storable(value["metadata"]),
            "payload": old.payload | payload,
        }
        new = replace(old, **(changes | merged), updated=now)
        check_body(edge, body_of_cron(new))
        # A run that is due now is not lost by a change that leaves the times alone.
        return with_next_due(new, now) if changes.keys() - {"metadata", "keeps_threads"} else new

    async with edge.nats.guard():
        return _visible(await edge.crons.change(cron_id, changed), ANYONE, cron_id)


async def delete_cron(edge: Edge, caller: Caller, cron_id: str) -> None:
    caller = await authorize_for_admins(
        edge, caller, "crons", "delete", {"cron_id": as_uuid(cron_id)}
    )

    def nothing(stored: Cron | None) -> None:
        _visible(stored, caller, cron_id)

    async with edge.nats.guard():
        await edge.crons.change(cron_id, nothing)


def _visible(cron: Cron | None, caller: Caller, cron_id: str) -> Cron:
    if cron is None or not allows(caller, cron.metadata):
        raise Refusal(404, "unknown_cron", f"There is no cron {quote(cron_id)}.")
    return cron


def _described(cron: Cron) -> dict[str, Any]:
    identity = cron.principal.identity
    return {
        "cron_id": as_uuid(cron.id),
        "thread_id": cron.thread_id and as_uuid(cron.thread_id),
        "user_id": identity and identity.sub,
        "schedule": cron.schedule,
        "payload": cron.payload,
        "metadata": dict(cron.metadata),
    }
