"""A LangGraph graph or a factory of graphs, served as an agent."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any

from langgraph.store.base import BaseStore

from runwire.core.planning.client_changes import client_changes
from runwire.core.records import Principal
from runwire.core.requests import StateUpdate, Turn
from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.errors import SetupError, quote
from runwire.project.importing import explain
from runwire.project.user import user_of
from runwire.rpc.worker_queries import Describe, EraseItems, ReadState, UseStore, WorkerQuery
from runwire.storage.catalog.agents import AgentInfo
from runwire_worker.graphs.guards import RunGuards
from runwire_worker.graphs.interface import InvalidInput
from runwire_worker.graphs.json_values import encode_json
from runwire_worker.graphs.langgraph import own_checkpointer
from runwire_worker.graphs.langgraph.api.reading import ThreadReader
from runwire_worker.graphs.langgraph.api.store_access import erase_items, use_store
from runwire_worker.graphs.langgraph.description import About, describe, settable_keys
from runwire_worker.graphs.langgraph.language import (
    BuiltGraph,
    CompiledGraph,
    FactoryCall,
    GraphFactory,
)
from runwire_worker.graphs.langgraph.run_config import (
    config_without_run,
    context_values,
    run_config,
    run_context,
)
from runwire_worker.graphs.langgraph.session import Session
from runwire_worker.persistence.checkpoint_log import CheckpointLog
from runwire_worker.persistence.store.scoping import ScopedStore, StoreScopes

log = logging.getLogger("runwire.worker")

_DESCRIBE_TIMEOUT = 30.0
_CLOSE_TIMEOUT = 30.0


class ServedGraph:
    """Implements `Graph`, for either language."""

    def __init__(
        self,
        about: About,
        source: CompiledGraph | GraphFactory,
        store: BaseStore | None,
        scopes: StoreScopes | None,
    ) -> None:
        """With `scopes`, a graph sees only its user's part of the store."""
        self.name = about.name
        self._about = about
        self.scopes = scopes
        self._store = store
        self._factory = source if isinstance(source, GraphFactory) else None
        self._known = None if isinstance(source, GraphFactory) else source
        """The graph, or for a factory the first one that it gave."""
        self._info: AgentInfo | None = None
        if self._known:
            settable_keys(self.name, self._known)  # It refuses a wrong `client_state`.

    @property
    def has_factory(self) -> bool:
        return self._factory is not None

    @property
    def store(self) -> BaseStore | None:
        """The whole store, as no user's graph sees it."""
        return self._known.store if self._known else self._store

    async def open(
        self, thread: Thread, run: Run, checkpoints: CheckpointLog, guards: RunGuards
    ) -> Session:
        if self._known and self._factory:
            # The factory would fail on a context that does not fit, and not say why.
            run_context(self.name, run, self._known.context_schema)
        built = await self._build(lambda: self._call_for_run(thread, run))
        try:
            if self._factory:
                self._check_changed_keys(built.compiled, thread, run)
            store = self._scoped(built.compiled.store, run.accepted.principal)
            return Session(built, thread, run, checkpoints, store, guards)
        except Exception:
            await built.release(_CLOSE_TIMEOUT)
            raise

    @property
    def version(self) -> str:
        known = self._known.shape.fingerprint if self._known and not self._factory else None
        return self._about.version or known or self._about.code[:12]

    @asynccontextmanager
    async def without_run(
        self,
        access: str,
        thread_id: str | None = None,
        principal: Principal | None = None,
        context: Mapping[str, Any] | None = None,
    ) -> AsyncIterator[CompiledGraph]:
        """The graph, for work other than a run. `access` tells a factory what that work is."""
        principal = principal or Principal()
        user = user_of(principal.identity) if principal.identity else None
        config = config_without_run(self.name, thread_id, user, context)
        store = self._scoped(self._store, principal)
        built = await self._build(lambda: FactoryCall(config, access, user, store))
        try:
            yield built.compiled
        finally:
            await built.release(_CLOSE_TIMEOUT)

    async def describe(self) -> AgentInfo:
        if self._info is None and self._known is None:
            try:
                async with asyncio.timeout(_DESCRIBE_TIMEOUT), self.without_run("assistants.read"):
                    pass
            except Exception as error:
                log.info(
                    "%s is described after its first run. With no run, its factory failed: %s",
                    quote(self.name),
                    explain(error),
                )
        if self._info is None or (self._info.provisional and self._known):
            self._info = describe(self._about, self.version, self._known)
        return self._info

    async def purge_deleted(self, thread: Thread) -> None:
        if self._known and self._known.own_saver:
            async with self.without_run("threads.update", thread.id) as compiled:
                if compiled.own_saver:
                    await own_checkpointer.purge_deleted(compiled.own_saver, thread)

    async def answer(
        self, query: WorkerQuery, checkpoints: CheckpointLog | None, *, show_errors: bool
    ) -> bytes:
        if isinstance(query, UseStore):
            assert self.store is not None
            return encode_json(await use_store(self.store, query))
        if isinstance(query, EraseItems):
            assert self.store is not None
            return encode_json(await erase_items(self.store, query))
        user = query.principal
        if isinstance(query, Describe):
            async with self.without_run("assistants.read", None, user, query.context) as compiled:
                return encode_json(await compiled.describe(self.name, query))
        assert checkpoints is not None
        place = query.place
        async with self.without_run(
            "threads.read", place.thread_id, user, place.context
        ) as compiled:
            reader = ThreadReader(compiled, place, checkpoints, show_errors)
            reading = reader.state(query) if isinstance(query, ReadState) else reader.history(query)
            return encode_json(await reading)

    async def _build(self, describe_call: Callable[[], FactoryCall]) -> BuiltGraph:
        if self._factory is None:
            assert self._known is not None
            return BuiltGraph(self._known, _release_nothing)
        built = await self._factory.build(describe_call())
        if self._known is None:
            try:
                settable_keys(self.name, built.compiled)
            except SetupError:
                await built.release(_CLOSE_TIMEOUT)
                raise
            self._known = built.compiled
        return built

    def _call_for_run(self, thread: Thread, run: Run) -> FactoryCall:
        config = run_config(thread, run)
        return FactoryCall(
            config,
            "threads.update" if isinstance(run.request, StateUpdate) else "threads.create_run",
            config["configurable"]["langgraph_auth_user"],
            self._scoped(self._store, run.accepted.principal),
            context_values(run),
        )

    def _scoped(self, store: BaseStore | None, principal: Principal) -> BaseStore | None:
        """Only a user of the project's `auth` has a scope. An API key follows Runwire's rules."""
        if store and self.scopes and principal.identity and principal.by_project:
            return ScopedStore(store, self.scopes, principal.identity)
        return store

    def _check_changed_keys(self, compiled: CompiledGraph, thread: Thread, run: Run) -> None:
        """An edge goes by the factory's first graph, and this one may open fewer keys."""
        if isinstance(turn := run.request, Turn) and turn.state:
            changed = client_changes(thread, turn, thread.state.values)
            public = changed.keys() & set(compiled.schema.public_keys.own or ())
            if closed := public.difference(settable_keys(self.name, compiled)):
                raise InvalidInput(f"`state.{min(closed)}` cannot be set by a client in this run")


async def _release_nothing(timeout: float) -> None:
    """A graph that was built once stays open as long as the worker."""
