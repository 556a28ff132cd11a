"""A LangGraph graph or a factory of graphs, served as an agent."""

import asyncio
import copy
import logging
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

from langchain_core.runnables import RunnableConfig

from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.errors import quote
from runwire.project.importing import explain
from runwire.project.user import AttributeDict, user_of
from runwire.storage.agent_registry import AgentInfo
from runwire.storage.worker_queries import Describe, ReadState, UseStore, WorkerQuery
from runwire_worker.graphs.json_values import encode_json
from runwire_worker.graphs.python import internals, own_checkpointer
from runwire_worker.graphs.python.api.reading import ThreadReader, describe_graph, use_store
from runwire_worker.graphs.python.compiled import Compiled
from runwire_worker.graphs.python.description import About, describe
from runwire_worker.graphs.python.factories import Factory
from runwire_worker.graphs.python.internals import AnyPregel
from runwire_worker.graphs.python.run_config import (
    config_without_run,
    require_context,
    run_config,
    run_context,
)
from runwire_worker.graphs.python.session import PythonSession
from runwire_worker.persistence.checkpoint_log import CheckpointLog
from runwire_worker.persistence.store.store import JetStreamStore

log = logging.getLogger("runwire.worker")

_DESCRIBE_TIMEOUT = 30.0
_CLOSE_TIMEOUT = 30.0


class ServedGraph(ABC):
    """Implements `Graph` over LangGraph's Python API, wherever the graph runs."""

    def __init__(self, about: About, store: JetStreamStore | None, *, per_run: bool) -> None:
        self.name = about.name
        self._about = about
        self._store = store
        self._per_run = per_run
        """A factory builds a graph for each run."""
        self._known: Compiled | None = None
        """The graph, or for a factory the first one that it gave."""
        self._info: AgentInfo | None = None

    @abstractmethod
    async def open(self, thread: Thread, run: Run, checkpoints: CheckpointLog) -> PythonSession: ...

    @abstractmethod
    def _build_without_run(
        self, config: RunnableConfig, access: str, user: Any
    ) -> AbstractAsyncContextManager[Compiled]:
        """Call the factory, and release what it built afterwards."""

    @abstractmethod
    async def _describe_for_api(self, compiled: Compiled, query: Describe) -> Any: ...

    @property
    def version(self) -> str:
        known = self._known.shape.fingerprint if self._known and not self._per_run else None
        return self._about.version or known or self._about.code[:12]

    @asynccontextmanager
    async def without_run(
        self,
        access: str,
        thread_id: str | None = None,
        user: Any = None,
        context: Mapping[str, Any] | None = None,
    ) -> AsyncIterator[Compiled]:
        """The graph, for work other than a run. `access` tells a factory what that work is."""
        if not self._per_run:
            assert self._known is not None
            yield self._known
            return
        config = config_without_run(self.name, thread_id, user, context)
        async with self._build_without_run(config, access, user) as compiled:
            yield compiled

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
            self._info = describe(self._about, self._known)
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
            store = self._known.store if self._known else self._store
            assert store is not None
            return encode_json(await use_store(store, query))
        user = user_of(query.identity) if query.identity else None
        if isinstance(query, Describe):
            async with self.without_run("assistants.read", None, user, query.context) as compiled:
                return encode_json(await self._describe_for_api(compiled, query))
        assert checkpoints is not None
        async with self.without_run("threads.read", query.place.thread_id, user) as compiled:
            reader = ThreadReader(compiled, query.place, checkpoints, show_errors)
            reading = reader.state(query) if isinstance(query, ReadState) else reader.history(query)
            return encode_json(await reading)


class PythonGraph(ServedGraph):
    def __init__(
        self, about: About, source: AnyPregel | Factory, store: JetStreamStore | None = None
    ) -> None:
        super().__init__(about, store, per_run=isinstance(source, Factory))
        internals.allow_subgraphs_without_checkpointer()
        self._factory = source if isinstance(source, Factory) else None
        self._known = None if isinstance(source, Factory) else self._compile(source)

    async def open(self, thread: Thread, run: Run, checkpoints: CheckpointLog) -> PythonSession:
        config = run_config(thread, run)
        if self._factory is None:
            assert self._known is not None
            return PythonSession(self._known, thread, run, config, checkpoints, None)
        if self._known:
            # The factory would fail on a context that does not fit, and not say why.
            run_context(run, self._known.graph.context_schema, unlisted=False)
        user, context = (
            config["configurable"]["langgraph_auth_user"],
            copy.deepcopy(run.config.context),
        )
        runtime = internals.server_runtime(
            "threads.update" if run.graph and run.graph.supersteps else "threads.create_run",
            user,
            self._store,
            AttributeDict(context),
        )
        built = self._factory.call(run_config(thread, run), runtime)
        try:
            graph = await built.get()
        except (AttributeError, KeyError):
            if self._known:
                require_context(run, self._known.graph.context_schema)
            raise
        try:
            compiled = self._compile(graph)
            self._known = self._known or compiled
            return PythonSession(compiled, thread, run, config, checkpoints, built.close)
        except Exception:
            await built.close(_CLOSE_TIMEOUT)
            raise

    @asynccontextmanager
    async def _build_without_run(
        self, config: RunnableConfig, access: str, user: Any
    ) -> AsyncIterator[Compiled]:
        assert self._factory is not None
        built = self._factory.call(config, internals.server_runtime(access, user, self._store))
        try:
            compiled = self._compile(await built.get())
            self._known = self._known or compiled
            yield compiled
        finally:
            await built.close(_CLOSE_TIMEOUT)

    async def _describe_for_api(self, compiled: Compiled, query: Describe) -> Any:
        return await describe_graph(compiled.graph, self.name, query)

    def _compile(self, graph: AnyPregel) -> Compiled:
        code = self._about.code + self._about.version
        return Compiled(self.name, graph, self._store, code, per_run=self._per_run)
