"""Runs a graph in Node. Its checkpointer and its store stay in this process."""

from collections.abc import AsyncGenerator, AsyncIterator, Sequence, Set
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, Literal

from langchain_core.runnables import RunnableConfig
from langgraph.constants import START
from langgraph.store.base import BaseStore
from langgraph.types import StateSnapshot, StreamMode
from langgraph.types import StateUpdate as NodeWrite

from runwire_worker.graphs.interface import InvalidInput
from runwire_worker.graphs.langgraph import internals
from runwire_worker.graphs.langgraph.api.events import EventsMode
from runwire_worker.graphs.langgraph.callbacks import Callbacks
from runwire_worker.graphs.langgraph.language import Breakpoints, Supersteps, WrongValue
from runwire_worker.graphs.langgraph.own_checkpointer import Saver
from runwire_worker.graphs.node.api_requests import ApiRequests
from runwire_worker.graphs.node.guards import NodeGuards
from runwire_worker.graphs.node.process import Exchange, NodeProcess
from runwire_worker.graphs.node.replay import Replay, snapshot_of
from runwire_worker.graphs.node.storage import use_saver, use_store
from runwire_worker.graphs.node.values import JavaScriptError, encode

Json = dict[str, Any]


@dataclass(frozen=True)
class GraphHandle:
    """Names one graph in a Node process."""

    node: NodeProcess
    name: str

    def request(self, operation: str, **arguments: Any) -> Json:
        return {"operation": operation, "handle": self.name, **encode(arguments)}


class NodeEngine:
    """Implements `Engine`."""

    def __init__(
        self,
        handle: GraphHandle,
        saver: Saver,
        store: BaseStore | None,
        breakpoints: Breakpoints,
        refused_context: Set[str],
    ) -> None:
        """`refused_context` is those of Runwire's own keys that the context's schema refuses."""
        self._handle = handle
        self._saver = saver
        self._store = store
        self._breakpoints = breakpoints
        self._refused_context = refused_context
        self._draining = False
        self._stop_before: list[str] | None = None
        self._stream: Exchange | None = None

    async def stream(
        self,
        graph_input: Any,
        config: RunnableConfig,
        *,
        context: Any,
        modes: Sequence[StreamMode],
        interrupt_before: Literal["*"] | Sequence[str] | None,
        with_task_inputs: bool,
    ) -> AsyncGenerator[Json, None]:
        handlers = config["callbacks"]
        assert isinstance(handlers, list)
        callbacks = next(handler for handler in handlers if isinstance(handler, Callbacks))
        options = {
            **{key: config.get(key) for key in ("configurable", "metadata", "tags")},
            "recursionLimit": config.get("recursion_limit"),
            "maxConcurrency": config.get("max_concurrency"),
            "runName": config.get("run_name"),
            "runId": str(config["run_id"]) if "run_id" in config else None,
            "context": {k: v for k, v in context.items() if k not in self._refused_context},
            "streamMode": modes,
            "interruptBefore": interrupt_before or self._breakpoints.before or None,
            "interruptAfter": self._breakpoints.after or None,
        }
        request = self._handle.request("stream", input=graph_input, options=_present(options))
        request["task_inputs"] = with_task_inputs
        request["controls"] = self._controls
        request["prompts"] = callbacks.prompt_sink is not None
        request["events"] = any(isinstance(handler, EventsMode) for handler in handlers)

        async def answer(method: str, arguments: list[Any]) -> Any:
            if method == "guard":
                return await guards.answer(*arguments)
            if method == "put" and (ns := internals.namespace_of(arguments[0])):
                # A subagent's checkpoint names its call in Python, and a takeover needs that.
                calls = (replay.calls.get(segment.rpartition(":")[2]) for segment in reversed(ns))
                arguments[2] |= internals.naming_tool_call(next(filter(None, calls), None))
            if method == "api":
                return await requests.answer(*arguments)
            return await self._answer(method, arguments)

        requests = ApiRequests()
        exchange = self._stream = self._handle.node.exchange(answer)
        replay, guards = Replay(handlers, exchange.values), NodeGuards(callbacks, exchange.values)
        request |= guards.options
        try:
            async with aclosing(requests), aclosing(exchange.records(request)) as records:
                async for record in records:
                    if not replay.has_begun:  # Node may not have been listening yet.
                        self._send_controls()
                    if part := replay.take(record):
                        yield part
        except JavaScriptError as error:
            if error.is_schema_error and not replay.has_begun:
                raise InvalidInput(f"The input or `context` does not fit: {error}") from error
            raise

    def drain(self) -> None:
        self._draining = True
        self._send_controls()

    def stop_before(self, node: str, *, wanted: bool) -> None:
        self._stop_before = [node] if wanted else []
        self._send_controls()

    def _send_controls(self) -> None:
        if self._stream and (self._draining or self._stop_before is not None):
            self._stream.send({"controls": self._controls})

    @property
    def _controls(self) -> Json:
        return {"drain": self._draining, "stop_before": self._stop_before or []}

    async def state(self, config: RunnableConfig, *, subgraphs: bool = False) -> StateSnapshot:
        return snapshot_of(await self._call("state", config=config, subgraphs=subgraphs))

    async def history(
        self, config: RunnableConfig, *, metadata: Json, before: RunnableConfig | None, limit: int
    ) -> AsyncIterator[StateSnapshot]:
        options = _present({"filter": metadata or None, "before": before, "limit": limit})
        for state in await self._call("history", config=config, options=options):
            yield snapshot_of(state, with_answered=True)

    async def update(self, config: RunnableConfig, supersteps: Supersteps) -> RunnableConfig:
        return await self._write("update", config, supersteps)

    async def set_values(self, config: RunnableConfig, values: dict[str, Any]) -> None:
        await self._write("set_values", config, [[NodeWrite(values, START)]])

    def breakpoints_at(self, path: Sequence[str]) -> Breakpoints | None:
        """Subgraphs stay in Node. A breakpoint in one shows as a task that does not end."""
        return None if path else self._breakpoints

    async def _write(
        self, operation: str, config: RunnableConfig, supersteps: Supersteps
    ) -> RunnableConfig:
        steps = [{"updates": list(map(_node_write, step))} for step in supersteps]
        try:
            updated: RunnableConfig = await self._call(operation, config=config, steps=steps)
        except JavaScriptError as error:
            if error.is_schema_error:
                raise WrongValue(str(error)) from error
            if type(error).__name__ == "TypeError":
                raise TypeError(str(error)) from error
            raise
        return updated

    async def _call(self, operation: str, **arguments: Any) -> Any:
        request = self._handle.request(operation, **arguments)
        return await self._handle.node.call(request, self._answer)

    async def _answer(self, method: str, arguments: list[Any]) -> Any:
        if method == "store":
            assert self._store is not None
            return await use_store(self._store, *arguments)
        return await use_saver(self._saver, method, arguments)


def _node_write(write: NodeWrite) -> Json:
    return {"values": write.values, **_present({"asNode": write.as_node})}


def _present(options: Json) -> Json:
    """In JavaScript, an option that is null overrides its default."""
    return {key: value for key, value in options.items() if value is not None}
