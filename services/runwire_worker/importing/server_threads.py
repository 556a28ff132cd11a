"""Brings in one thread of a LangGraph server, with its latest state as its only checkpoint.

The values are written as no node and past every reducer, so none of the project's nodes or edges
runs. They are then read back, and must equal what the server gave.
"""

from collections.abc import Mapping
from typing import Any

import msgspec
from langchain_core.messages import messages_from_dict
from langgraph.types import StateSnapshot
from msgspec.structs import replace

from runwire.agui.input import check_id
from runwire.agui.view import View
from runwire.archive.erasures import ERASED, PastErasures
from runwire.archive.outcomes import Outcome
from runwire.core.ending import imported
from runwire.core.expiry import Expiry, Ttl
from runwire.core.records import Accepted, CheckpointPosition, Imported, Principal
from runwire.core.thread import NO_AGENT, Thread
from runwire.core.values import GraphValues
from runwire.errors import Refusal, SetupError, quote
from runwire.nats.connection import BrokerError
from runwire.nats.journal import Conflict
from runwire.project.importing import explain
from runwire.storage.bus import Bus
from runwire.storage.checkpoints.staging import Staging
from runwire.storage.threads.log import ThreadLog
from runwire.storage.threads.placing import has_moved_on, place_thread
from runwire_worker.graphs.json_values import encode_json, to_json
from runwire_worker.graphs.langgraph.language import CompiledGraph
from runwire_worker.graphs.langgraph.own_checkpointer import root_of
from runwire_worker.graphs.langgraph.served_graph import ServedGraph
from runwire_worker.importing.server import Json, NotServed, Server, seconds_of
from runwire_worker.importing.threads import UserSource, first_run, view_of
from runwire_worker.persistence.checkpoint_log import CheckpointLog, LoadedCheckpoints


class _LeftOut(Exception):
    """The message says why a thread cannot come."""


class ThreadImporter:
    def __init__(
        self,
        bus: Bus,
        server: Server,
        agents: Mapping[str, ServedGraph],
        users: UserSource,
        erasures: PastErasures,
    ) -> None:
        self._bus, self._server, self._agents, self._users = bus, server, agents, users
        self._erasures = erasures
        self.erased: set[str] = set()
        """The ids of the threads that were left out because they had been erased here."""

    async def bring(self, thread_id: str) -> Outcome:
        try:
            return Outcome(
                "thread", thread_id, *await self._bring(check_id("thread_id", thread_id))
            )
        except (_LeftOut, NotServed, Refusal) as problem:
            return Outcome("thread", thread_id, "left out", str(problem), is_failure=True)

    async def _bring(self, thread_id: str) -> tuple[str, str]:
        source = await self._server.thread(thread_id)
        metadata, updated = source.get("metadata") or {}, seconds_of(source["updated_at"])
        agent = self._agents.get(metadata.get("graph_id") or "")
        if agent is None and source.get("values"):
            raise _LeftOut(f"The project has no graph {quote(str(metadata.get('graph_id')))}.")
        log = ThreadLog(
            self._bus, agent.name if agent and _has_run(source) else NO_AGENT, thread_id
        )

        def is_earlier_import(current: Thread) -> bool:
            is_untouched = len(current.runs) == 1 and current.runs[0].is_rewritten
            is_same = is_untouched and current.origin.at == seconds_of(source["created_at"])
            return (
                is_same and current.runs[0].is_import and current.last_record_at == _end_of(current)
            )

        current = await log.refresh()
        if current.exists and is_earlier_import(current) and current.updated >= updated:
            return "there already", ""
        if (current.exists and not is_earlier_import(current)) or await has_moved_on(
            self._bus, current
        ):
            return "kept, since it has gone on in Runwire", ""
        created, users = seconds_of(source["created_at"]), [self._users.of(metadata) or ""]
        if not current.exists and self._erasures.has_thread(thread_id, created, users, created):
            self.erased.add(thread_id)
            return ERASED, ""
        staging = Staging(self._bus, log.thread.agent, thread_id)
        first, remark = self._first_run(source, staging.key), ""
        if agent and _has_run(source):
            state = await self._server.state(thread_id)
            remark = _check_is_settled(source, state)
            record = await self._with_state(agent, staging, thread_id, first, state["values"])
        else:
            record = imported(NO_AGENT, thread_id, first, View(state={}), [], CheckpointPosition())
        record = replace(record, at=updated, ended=replace(record.ended, at=updated))
        if not await place_thread(log, staging, [record], is_earlier_import):
            raise _LeftOut("A run came for it in Runwire meanwhile.")
        return ("imported" if first.identity else "imported with no owner"), remark

    def _first_run(self, source: Json, key: str) -> Accepted:
        metadata = source.get("metadata") or {}
        if (user := self._users.of(metadata)) is None and self._users.key:
            raise _LeftOut(f"Its metadata has no {quote(self._users.key)}. Give an --owner for it.")
        if user is not None and metadata.get(self._users.key) in (None, ""):
            owner = self._users.as_metadata(user)
            metadata = metadata | {key: user for key in owner if not metadata.get(key)}
        first = first_run(key, seconds_of(source["created_at"]), user, metadata)
        return replace(first, expiry=_expiry_of(source.get("ttl")))

    async def _with_state(
        self, agent: ServedGraph, staging: Staging, thread_id: str, first: Accepted, values: Any
    ) -> Imported:
        await self._bus.capacity.admit_input(len(msgspec.json.encode(values)))
        await staging.renew()
        checkpoints = CheckpointLog(staging.journal, staging.key, 0, LoadedCheckpoints())
        principal = Principal(identity=first.identity)
        try:
            async with agent.without_run("threads.update", thread_id, principal) as compiled:
                snapshot = await _write_values(compiled, checkpoints, thread_id, values)
                view, output = (
                    view_of(compiled.shape, snapshot),
                    compiled.output_of(snapshot.values),
                )
        except (_LeftOut, BrokerError, Conflict, SetupError):
            raise
        except Exception as error:  # The project's factory, reducers and validators have run.
            raise _LeftOut(f"Its state does not fit the graph: {explain(error)[:500]}") from None
        checkpoint_id = snapshot.config["configurable"]["checkpoint_id"]
        position = CheckpointPosition(seq=checkpoints.index.seq, checkpoint_id=checkpoint_id)
        record = imported(agent.name, thread_id, first, view, [], position)
        not_output = [key for key in snapshot.values if key not in output]
        stored = GraphValues(encode_json(snapshot.values), {}, not_output).stored_after(b"")
        return replace(record, ended=replace(record.ended, values=stored))


def _has_run(source: Json) -> bool:
    return bool(source.get("values")) or source["status"] != "idle"


def _end_of(thread: Thread) -> float | None:
    return ended.at if (ended := thread.runs[0].ended) else None


def _check_is_settled(source: Json, state: Json) -> str:
    """Raise if the thread is in the middle of a step. Return a remark on what it loses."""
    if source["status"] == "busy":
        raise _LeftOut("A run is in progress. Import again once it has ended.")
    asks = any(task.get("interrupts") for task in state.get("tasks") or ())
    if asks or (state.get("next") and source["status"] != "error"):
        raise _LeftOut("It waits for an answer, or at a step. Finish it there, and import again.")
    return "Its last run had failed, and cannot be retried here." * bool(state.get("next"))


def _expiry_of(ttl: Json | None) -> Expiry | None:
    if not (ttl and ttl.get("expires_at") and ttl.get("ttl_minutes")):
        return None
    own = Ttl(minutes=ttl["ttl_minutes"], strategy=ttl.get("strategy") or "delete")
    return own.starting(seconds_of(ttl["expires_at"]) - 60 * own.minutes)


async def _write_values(
    compiled: CompiledGraph, checkpoints: CheckpointLog, thread_id: str, values: Any
) -> StateSnapshot:
    schema = compiled.schema
    if compiled.own_saver:
        raise _LeftOut("Its graph has a checkpointer of its own. Import from that, with no --from.")
    if schema.is_whole or not isinstance(values, dict):
        raise _LeftOut("Its graph has no state with keys, so the API does not show all of it.")
    values = {key: value for key, value in values.items() if key != "__interrupt__"}
    if unknown := values.keys() - schema.keys:
        raise _LeftOut(f"The graph has no key {quote(min(unknown))}.")
    typed = {key: _typed(compiled, key, value) for key, value in values.items()}
    engine = compiled.new_engine(compiled.new_saver(checkpoints), compiled.breakpoints, None)
    await engine.set_values(
        root_of(thread_id), {k: schema.overwrite(k, v) for k, v in typed.items()}
    )
    await checkpoints.flush()
    snapshot = await engine.state(root_of(thread_id))
    for key, value in values.items():
        if not _holds(to_json(snapshot.values.get(key)), value):
            raise _LeftOut(f"The value of {quote(key)} would not be the same here.")
    return snapshot


def _typed(compiled: CompiledGraph, key: str, value: Any) -> Any:
    """The declared type of a list of messages is often just `list`."""
    if key == "messages" and isinstance(value, list) and all(map(_is_message, value)):
        return messages_from_dict([{"type": item["type"], "data": item} for item in value])
    return compiled.schema.typed(key, value)


def _is_message(item: Any) -> bool:
    return isinstance(item, dict) and {"type", "content"} <= item.keys()


def _holds(ours: Any, theirs: Any) -> bool:
    """Another release of LangChain may give a message more fields, or drop an empty one."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return all(_holds(ours[k], v) if k in ours else not v for k, v in theirs.items())
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(_holds, ours, theirs))
    return bool(ours == theirs)
