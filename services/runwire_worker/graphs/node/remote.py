"""A graph in Node, with those methods of LangGraph's `Pregel` that a session calls."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Sequence
from contextlib import aclosing
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.errors import InvalidUpdateError
from langgraph.runtime import RunControl
from langgraph.store.base import BaseStore
from langgraph.types import StateSnapshot, StateUpdate

from runwire_worker.graphs.interface import InvalidInput
from runwire_worker.graphs.node.process import NodeProcess
from runwire_worker.graphs.node.replay import Replay, snapshot_of
from runwire_worker.graphs.node.storage import use_saver, use_store
from runwire_worker.graphs.node.values import JavaScriptError, encode
from runwire_worker.graphs.python import internals
from runwire_worker.graphs.python.api.events import EventsMode
from runwire_worker.graphs.python.gatekeeper import Gatekeeper

Json = dict[str, Any]


class RemoteControl(RunControl):
    def __init__(self) -> None:
        super().__init__()
        self.on_drain: Callable[[], None] = lambda: None

    def request_drain(self, reason: str = "shutdown") -> None:
        super().request_drain(reason)
        self.on_drain()


class RemotePregel:
    context_schema = None
    """Node checks the context."""

    def __init__(self, node: NodeProcess, handle: str, about: Json) -> None:
        """`about` is from `child/describing.mjs`."""
        self.nodes = dict.fromkeys(about["nodes"])
        self.channels = dict.fromkeys(about["channels"])
        self.interrupt_before_nodes = about["interrupt_before"]
        self.interrupt_after_nodes = about["interrupt_after"]
        self.checkpointer: BaseCheckpointSaver[str]
        self.store: BaseStore
        schema = about["schemas"]["context_schema"] or {}
        ours = {"forwarded_props", "identity"}.difference(schema.get("properties", ()))
        self._unwanted_context = ours if schema.get("additionalProperties") is False else set()
        """A strict schema would refuse these keys, which Runwire adds."""
        self._node = node
        self._handle = handle

    async def astream(
        self,
        given: Any,
        config: Json,
        *,
        context: Any,
        stream_mode: list[str],
        control: RemoteControl,
        interrupt_before: Any,
        **_: Any,
    ) -> AsyncGenerator[Json, None]:
        handlers = config["callbacks"]
        gatekeepers = [one for one in handlers if isinstance(one, Gatekeeper)]
        options = {
            **{key: config.get(key) for key in ("configurable", "metadata", "tags")},
            "recursionLimit": config.get("recursion_limit"),
            "maxConcurrency": config.get("max_concurrency"),
            "runName": config.get("run_name"),
            "context": {k: v for k, v in context.items() if k not in self._unwanted_context},
            "streamMode": stream_mode,
            "interruptBefore": interrupt_before or self.interrupt_before_nodes or None,
            "interruptAfter": self.interrupt_after_nodes or None,
        }
        request = self._request("stream", input=given, options=_present(options))
        request["gated"] = bool(gatekeepers)
        request["events"] = any(isinstance(one, EventsMode) for one in handlers)

        async def answer(method: str, arguments: list[Any]) -> Any:
            if method == "refusal":
                return gatekeepers[0].refusal(*arguments)
            if method == "put" and (ns := internals.namespace_of(arguments[0])):
                # A subagent's checkpoint names its call in Python, and a takeover needs that.
                calls = (replay.calls.get(segment.rpartition(":")[2]) for segment in reversed(ns))
                arguments[2] |= internals.naming_tool_call(next(filter(None, calls), None))
            return await self._answer(method, arguments)

        exchange = self._node.exchange(answer)
        replay = Replay(handlers, exchange.values)
        control.on_drain = partial(exchange.send, {"drain": True})
        try:
            async with aclosing(exchange.records(request)) as records:
                async for record in records:
                    if control.drain_requested and not replay.has_begun:
                        control.on_drain()
                    if part := replay.take(record):
                        yield part
        except JavaScriptError as error:
            if "Zod" in type(error).__name__ and not replay.has_begun:
                raise InvalidInput(f"The input or `context` does not fit: {error}") from error
            raise

    async def aget_state(self, config: RunnableConfig, *, subgraphs: bool = False) -> StateSnapshot:
        return snapshot_of(await self.call("state", config=config, subgraphs=subgraphs))

    async def aget_state_history(
        self, config: RunnableConfig, **options: Any
    ) -> AsyncIterator[StateSnapshot]:
        for state in await self.call("history", config=config, options=_present(options)):
            yield snapshot_of(state)

    async def aupdate_state(self, config: RunnableConfig, values: Any, as_node: str) -> Any:
        return await self.abulk_update_state(config, [[StateUpdate(values, as_node)]])

    async def abulk_update_state(
        self, config: RunnableConfig, supersteps: Sequence[Sequence[StateUpdate]]
    ) -> Any:
        steps = [
            {
                "updates": [
                    {"values": one.values, **_present({"asNode": one.as_node})} for one in step
                ]
            }
            for step in supersteps
        ]
        try:
            return await self.call("update", config=config, steps=steps)
        except JavaScriptError as error:
            if "Zod" in type(error).__name__:
                raise InvalidUpdateError(str(error)) from error
            raise

    def get_subgraphs(self, **_: Any) -> Iterator[tuple[str, Any]]:
        """They stay in Node. A breakpoint in one shows as a task that does not end."""
        return iter(())

    async def call(self, operation: str, **arguments: Any) -> Any:
        return await self._node.call(self._request(operation, **arguments), self._answer)

    def _request(self, operation: str, **arguments: Any) -> Json:
        return {"operation": operation, "handle": self._handle, **encode(arguments)}

    async def _answer(self, method: str, arguments: list[Any]) -> Any:
        if method == "store":
            return await use_store(self.store, *arguments)
        return await use_saver(self.checkpointer, method, arguments)


def _present(options: Json) -> Json:
    """In JavaScript, an option that is null overrides its default."""
    return {key: value for key, value in options.items() if value is not None}
