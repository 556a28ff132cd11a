"""Moves a LangGraph server's assistants, threads, crons and store items in."""

import dataclasses
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from datetime import UTC, datetime

from langgraph.store.base import Item

from runwire.archive.erasures import ERASED, PastErasures
from runwire.archive.outcomes import Kind, Outcome, Stage, Tell
from runwire.archive.selection import Selection
from runwire.core.config import is_server_key
from runwire.core.records import Identity, Principal
from runwire.core.schedule import BadSchedule, next_due
from runwire.errors import quote
from runwire.project.user import assistant_id_of
from runwire.storage.bus import Bus
from runwire.storage.catalog.agents import AgentRegistry
from runwire.storage.catalog.assistants import Assistant, AssistantVersion
from runwire.storage.catalog.crons import Cron
from runwire.storage.catalog.documents import Documents
from runwire.storage.threads.log import ThreadLog
from runwire.storage.threads.placing import agents_with
from runwire_worker.graphs.langgraph.served_graph import ServedGraph
from runwire_worker.importing.server import Json, NotServed, Server, seconds_of
from runwire_worker.importing.server_threads import ThreadImporter
from runwire_worker.importing.threads import UserSource
from runwire_worker.persistence.store.store import JetStreamStore

_IMPORTED, _UNCHANGED = "imported", "there already"
# The server keeps these in a cron's payload too.
_OF_CRON = ("schedule", "timezone", "end_time", "enabled", "on_run_completed")


@dataclasses.dataclass(frozen=True)
class Choice:
    users: UserSource
    agent: str | None = None
    thread_ids: Sequence[str] = ()
    """With any, nothing but these threads comes."""


class ServerImport:
    def __init__(
        self, bus: Bus, server: Server, agents: Sequence[ServedGraph], choice: Choice, tell: Tell
    ) -> None:
        self._bus, self._server, self._choice, self._tell = bus, server, choice, tell
        self._agents = {agent.name: agent for agent in agents}
        self._erasures = PastErasures(Selection(threads=choice.thread_ids))
        self._threads = ThreadImporter(bus, server, self._agents, choice.users, self._erasures)
        self._assistants = Documents(bus, "assistants", Assistant)
        self._crons = Documents(bus, "crons", Cron)
        self._by_default_id = {assistant_id_of(name): name for name in self._agents}

    async def run(self, stage: Stage) -> None:
        server, choice, registry = self._server, self._choice, AgentRegistry(self._bus)
        count = len(choice.thread_ids) or await server.count_threads()
        await self._erasures.read(self._bus)
        for agent in self._agents.values():
            if await registry.get(agent.name) is None:
                await registry.announce(await agent.describe())
        with stage("Importing threads", count) as advance:
            async for thread_id in self._thread_ids():
                self._tell(await self._threads.bring(thread_id))
                advance(1)
        if choice.thread_ids:
            return
        await self._each("assistant", server.assistants(), self._assistant, stage)
        await self._each("cron", server.crons(), self._cron, stage)
        if choice.agent is None:  # All agents share the store.
            await self._each("item", server.items(), self._item, stage)

    async def _thread_ids(self) -> AsyncIterator[str]:
        for thread_id in self._choice.thread_ids:
            yield thread_id
        if not self._choice.thread_ids:
            async for thread in self._server.threads():
                if self._choice.agent in (None, (thread.get("metadata") or {}).get("graph_id")):
                    yield thread["thread_id"]

    async def _each(
        self,
        kind: Kind,
        entries: AsyncIterator[Json],
        bring: Callable[[Json], Awaitable[Outcome | None]],
        stage: Stage,
    ) -> None:
        with stage(f"Importing {kind}s", 0) as advance:
            try:
                async for entry in entries:
                    if outcome := await bring(entry):
                        self._tell(outcome)
                    advance(1)
            except NotServed as refusal:
                self._tell(_left_out(kind, "listing", str(refusal)))

    async def _assistant(self, source: Json) -> Outcome | None:
        assistant_id, graph = source["assistant_id"], source["graph_id"]
        is_default = (source.get("metadata") or {}).get("created_by") == "system"
        if self._choice.agent not in (None, graph) or (is_default and source["version"] == 1):
            return None
        if graph not in self._agents:
            return _left_out("assistant", assistant_id, f"The project has no graph {quote(graph)}.")
        try:
            listed = {v["version"]: v async for v in self._server.versions(assistant_id)}
        except NotServed as refusal:
            return _left_out("assistant", assistant_id, str(refusal))
        listed.setdefault(source["version"], source)
        if sorted(listed) != list(range(1, len(listed) + 1)):
            return _left_out("assistant", assistant_id, "The server lacks some of its versions.")
        new = Assistant(
            id=assistant_id,
            versions=[_version_of(listed[number]) for number in sorted(listed)],
            latest=source["version"],
            updated=seconds_of(source["updated_at"]),
        )
        old = await self._assistants.get(assistant_id)
        if old and old.updated >= new.updated:
            return Outcome("assistant", assistant_id, _UNCHANGED)
        await self._assistants.change(assistant_id, lambda now: new if now == old else now)
        return Outcome("assistant", assistant_id, _IMPORTED)

    async def _cron(self, source: Json) -> Outcome | None:
        """It arrives paused, since the server that it comes from may still be running it."""
        cron_id, assistant_id = source["cron_id"], source["assistant_id"]
        assistant = await self._assistants.get(assistant_id)
        agent = assistant.current.agent if assistant else self._by_default_id.get(assistant_id)
        if self._choice.agent not in (None, agent):
            return None
        if await self._crons.get(cron_id):
            return Outcome("cron", cron_id, _UNCHANGED)
        if agent is None:
            return _left_out("cron", cron_id, "Its assistant has not come.")
        thread_id, timezone = source.get("thread_id"), source.get("timezone") or "UTC"
        thread_created = await self._creation_of(thread_id) if thread_id else None
        if thread_id and thread_created is None:
            if thread_id in self._threads.erased:
                return Outcome("cron", cron_id, ERASED)
            return _left_out("cron", cron_id, "Its thread has not come.")
        try:
            next_due(source["schedule"], timezone, seconds_of(source["created_at"]))
        except BadSchedule as error:
            return _left_out("cron", cron_id, str(error))
        user = source.get("user_id") or self._choice.users.of(source.get("metadata"))
        has_auth = bool((await self._agents[agent].describe()).auth)
        cron = Cron(
            id=cron_id,
            assistant_id=assistant_id,
            agent=agent,
            schedule=source["schedule"],
            timezone=timezone,
            payload=_payload_of(source),
            principal=Principal(identity=Identity(sub=user), by_project=has_auth)
            if user
            else Principal(),
            thread_id=thread_id,
            thread_created=thread_created,
            metadata=source.get("metadata") or {},
            end_time=seconds_of(source["end_time"]) if source.get("end_time") else None,
            enabled=False,
            keeps_threads=source.get("on_run_completed") == "keep",
            due=None,
            created=seconds_of(source["created_at"]),
            updated=seconds_of(source["updated_at"]),
        )
        if self._erasures.has_cron(cron, as_of=cron.created):
            return Outcome("cron", cron_id, ERASED)
        await self._crons.change(cron_id, lambda old: old or cron)
        return Outcome("cron", cron_id, "imported, and paused")

    async def _creation_of(self, thread_id: str) -> float | None:
        for agent in await agents_with(self._bus, thread_id):
            if (thread := await ThreadLog(self._bus, agent, thread_id).refresh()).runs:
                return thread.origin.at
        return None

    async def _item(self, source: Json) -> Outcome:
        name = f"{'.'.join(source['namespace'])}/{source['key']}"
        store = next(iter(self._agents.values())).store
        if not isinstance(store, JetStreamStore):
            return _left_out("item", name, "The graph has a store of its own.")
        if self._erasures.has_item(source["namespace"], as_of=seconds_of(source["created_at"])):
            return Outcome("item", name, ERASED)
        times = {
            key: datetime.fromtimestamp(seconds_of(source[key]), UTC)
            for key in ("created_at", "updated_at")
        }
        item = Item(
            value=source["value"], key=source["key"], namespace=tuple(source["namespace"]), **times
        )
        return Outcome("item", name, _IMPORTED if await store.import_item(item) else _UNCHANGED)


def _left_out(kind: Kind, name: str, why: str) -> Outcome:
    return Outcome(kind, name, "left out", why, is_failure=True)


def _version_of(source: Json) -> AssistantVersion:
    return AssistantVersion(
        number=source["version"],
        agent=source["graph_id"],
        name=source.get("name") or "Untitled",
        description=source.get("description"),
        config=source.get("config") or {},
        context=source.get("context") or {},
        metadata=source.get("metadata") or {},
        at=seconds_of(source["created_at"]),
    )


def _payload_of(source: Json) -> Json:
    """The body of its runs, without what the server has put into their config."""
    payload = {key: value for key, value in source["payload"].items() if key not in _OF_CRON}
    if isinstance(config := payload.get("config"), dict) and config.get("configurable"):
        own = {
            key: value
            for key, value in config["configurable"].items()
            if key != "cron_id" and not is_server_key(key)
        }
        payload["config"] = config | {"configurable": own}
    return payload
