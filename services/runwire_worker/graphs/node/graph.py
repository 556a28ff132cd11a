"""A JavaScript graph or a factory of graphs, served as an agent."""

import logging
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from langchain_core.runnables import RunnableConfig

from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.errors import quote
from runwire.storage.worker_queries import Describe
from runwire_worker.graphs.node.compiled import NodeCompiled
from runwire_worker.graphs.node.process import NodeProcess
from runwire_worker.graphs.node.remote import RemotePregel
from runwire_worker.graphs.node.values import encode
from runwire_worker.graphs.python.compiled import Compiled
from runwire_worker.graphs.python.description import About
from runwire_worker.graphs.python.graph import ServedGraph
from runwire_worker.graphs.python.run_config import run_config
from runwire_worker.graphs.python.session import PythonSession
from runwire_worker.persistence.checkpoint_log import CheckpointLog
from runwire_worker.persistence.store.store import JetStreamStore

log = logging.getLogger("runwire.worker")

Json = dict[str, Any]


class NodeGraph(ServedGraph):
    def __init__(
        self, about: About, node: NodeProcess, loaded: Json | None, store: JetStreamStore | None
    ) -> None:
        """`loaded` describes the graph. It is None for a factory that takes a run's config."""
        super().__init__(about, store, per_run=loaded is None)
        self._node = node
        if loaded:
            self._compile(self.name, loaded)

    async def open(self, thread: Thread, run: Run, checkpoints: CheckpointLog) -> PythonSession:
        config = run_config(thread, run)
        if not self._per_run:
            assert self._known is not None
            return PythonSession(self._known, thread, run, config, checkpoints, None)
        compiled = await self._build(config)

        async def release(_: float) -> None:
            await compiled.remote.call("release")

        return PythonSession(compiled, thread, run, config, checkpoints, release)

    @asynccontextmanager
    async def _build_without_run(
        self, config: RunnableConfig, access: str, user: Any
    ) -> AsyncIterator[Compiled]:
        compiled = await self._build(config)
        try:
            yield compiled
        finally:
            await compiled.remote.call("release")

    async def _describe_for_api(self, compiled: Compiled, query: Describe) -> Any:
        assert isinstance(compiled, NodeCompiled)
        if query.what == "schemas":
            return {"graph_id": self.name, **compiled.about["schemas"]}
        if query.what == "graph":
            return await compiled.remote.call("drawing", xray=query.xray)
        only = {"ns": query.namespace} if query.namespace else {}
        return await compiled.remote.call("subgraphs", recurse=query.recurse, **only)

    async def _build(self, config: RunnableConfig) -> NodeCompiled:
        handle = uuid.uuid4().hex
        request = {"operation": "build", "handle": handle, "agent": self.name}
        return self._compile(handle, await self._node.call(request | {"config": encode(config)}))

    def _compile(self, handle: str, about: Json) -> NodeCompiled:
        remote, code = RemotePregel(self._node, handle, about), self._about.code
        compiled = NodeCompiled(remote, about, self._store, code + self._about.version)
        if self._known is None:
            self._known = compiled
            for kind in about["replaced"]:
                level = logging.INFO if "Memory" in kind else logging.WARNING
                log.log(level, "%s: its %s is replaced by JetStream", quote(self.name), kind)
        return compiled
