"""Calls a JavaScript function that builds a graph for each run."""

import uuid
from dataclasses import dataclass

from langgraph.store.base import BaseStore

from runwire_worker.graphs.langgraph.description import About
from runwire_worker.graphs.langgraph.language import BuiltGraph, FactoryCall
from runwire_worker.graphs.node.compiled import NodeGraph
from runwire_worker.graphs.node.engine import GraphHandle
from runwire_worker.graphs.node.process import NodeProcess


@dataclass(frozen=True)
class NodeFactory:
    """Implements `GraphFactory`."""

    node: NodeProcess
    about: About
    store: BaseStore | None

    async def build(self, call: FactoryCall) -> BuiltGraph:
        handle = GraphHandle(self.node, uuid.uuid4().hex)
        request = handle.request("build", agent=self.about.name, config=call.config)
        compiled = NodeGraph(self.about, handle, await self.node.call(request), self.store)

        async def release(timeout: float) -> None:
            """It only frees memory, so nothing waits for Node, whose event loop may be blocked."""
            self.node.tell(handle.request("release"))

        return BuiltGraph(compiled, release)
