"""The calls into LangGraph for one attempt at a run."""

import copy
import inspect
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import is_dataclass
from typing import Any

import msgspec
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphDrained, GraphRecursionError
from langgraph.graph import START
from langgraph.runtime import RunControl
from langgraph.types import Command
from pydantic import BaseModel

from runwire.core.records import CheckpointPosition
from runwire.core.thread import Run, Thread
from runwire_worker.graphs.interface import (
    CallObserver,
    Drained,
    GraphInput,
    GraphState,
    Omit,
    PromptRejected,
    Resume,
    Start,
    StepLimitReached,
)
from runwire_worker.graphs.parts import Part, SavedWrite
from runwire_worker.graphs.python import copilotkit, internals
from runwire_worker.graphs.python.callbacks import Callbacks
from runwire_worker.graphs.python.frontend import FRONTEND, Frontend
from runwire_worker.graphs.python.internals import AnyPregel
from runwire_worker.graphs.python.messages import (
    has_late_results,
    history_of,
    items_of,
    to_langchain,
    with_omissions,
    with_results_in_place,
)
from runwire_worker.graphs.python.own_checkpointer import STAMP, Saver, root_of
from runwire_worker.graphs.python.state_schema import StateSchema
from runwire_worker.graphs.python.stream import StreamParser, parse_write, values_of
from runwire_worker.persistence.checkpoint_log import CheckpointLog
from runwire_worker.persistence.saver import JetStreamSaver


class PythonSession:
    """Implements `GraphSession`. `graph` is a copy for this session alone."""

    def __init__(
        self,
        graph: AnyPregel,
        schema: StateSchema,
        own_saver: Saver | None,
        thread: Thread,
        run: Run,
        checkpoints: CheckpointLog,
        has_copilotkit_middleware: bool,
    ) -> None:
        self._has_copilotkit_middleware = has_copilotkit_middleware
        self._graph = graph
        self._schema = schema
        self._has_own_saver = own_saver is not None
        self._saver: Saver = own_saver or JetStreamSaver(checkpoints)
        graph.checkpointer = self._saver
        self._thread_id = thread.id
        self._run = run
        self._checkpoints = checkpoints
        self._control = RunControl()
        self._stamp = {STAMP: thread.incarnation} if own_saver else {}
        frontend = Frontend(run.tools, run.context)
        self._frontend_state = copilotkit.frontend_state(frontend, run.accepted.request.props)
        # A graph may have a `tools` key of its own, so only a frontend with tools gets to set it.
        if not any(earlier.tools for earlier in thread.runs):
            del self._frontend_state["tools"]
        options = {"thread_id": thread.id, FRONTEND: frontend}
        if has_copilotkit_middleware:
            options["copilotkit"] = self._frontend_state["copilotkit"]
        self._config: RunnableConfig = {"configurable": options, "metadata": self._stamp}

    async def invoke(
        self,
        given: GraphInput,
        name: str,
        receive: Callable[[Part], None],
        observer: CallObserver | None,
        *,
        pause_before_model: bool = False,
    ) -> None:
        metadata = self._stamp | internals.invocation_metadata(name)
        callbacks = Callbacks(receive, observer)
        parser = StreamParser(callbacks.tool_starts)
        stream = self._graph.astream(
            await self._input(given),
            self._config | {"metadata": metadata, "callbacks": [callbacks]},
            context=self._context(),
            stream_mode=internals.STREAM_MODES,
            subgraphs=True,
            version="v2",
            durability="sync",
            control=self._control,
            interrupt_before=[internals.MODEL_NODE] if pause_before_model else None,
        )
        try:
            async with aclosing(stream):  # type: ignore[type-var]
                async for raw in stream:
                    if part := parser.parse(raw):
                        receive(part)
        except GraphDrained as error:
            raise Drained from error
        except GraphRecursionError as error:
            raise StepLimitReached from error
        except Exception as error:
            if callbacks.rejection and callbacks.rejection in (error, error.__cause__):
                raise PromptRejected from error
            raise

    def drain(self) -> None:
        self._control.request_drain()

    async def read_state(self) -> GraphState:
        snapshot = await self._graph.aget_state(self._config)
        before_model = snapshot.next == (internals.MODEL_NODE,)
        values = values_of(snapshot.values)
        history = history_of(items_of(values))
        return GraphState(values, history, internals.invocation_of(snapshot), before_model)

    def check_state(self, values: dict[str, Any]) -> None:
        self._schema.to_update(values)

    async def update_state(self, values: dict[str, Any]) -> None:
        node = internals.MODEL_NODE if internals.MODEL_NODE in self._graph.nodes else START
        await self._graph.aupdate_state(self._config, self._schema.to_update(values), as_node=node)

    async def seal(self) -> None:
        if await self._saver.aget_tuple(self._config):
            await internals.seal(self._graph, self._config)

    async def position(self) -> CheckpointPosition:
        await self._checkpoints.flush()
        index = self._checkpoints.index
        if self._has_own_saver:
            head = await self._saver.aget_tuple(self._config)
            checkpoint_id = head.checkpoint["id"] if head else None
        else:
            checkpoint_id = index.namespaces[self._thread_id, ""].latest or None
        return CheckpointPosition(seq=index.seq, checkpoint_id=checkpoint_id)

    async def rewind(self, position: CheckpointPosition) -> None:
        if not self._has_own_saver:
            return await self._checkpoints.revert(position.seq)
        # Another checkpointer has no way to revert, so the old checkpoint is copied to the head.
        root, checkpoint_id = root_of(self._thread_id), position.checkpoint_id
        head = await self._saver.aget_tuple(root)
        if head is None or head.checkpoint["id"] == checkpoint_id:
            return None
        if checkpoint_id is None:
            checkpoint_id = [found async for found in self._saver.alist(root)][-1].checkpoint["id"]
        config = root_of(self._thread_id, checkpoint_id) | {"metadata": self._stamp}
        return await internals.copy_checkpoint(self._graph, config)

    async def writes_since(self, position: CheckpointPosition) -> list[SavedWrite]:
        writes: list[SavedWrite] = []
        async with aclosing(self._saver.alist(self._config)) as newest_first:  # type: ignore[type-var]
            async for found in newest_first:
                if found.checkpoint["id"] < (position.checkpoint_id or ""):
                    break
                ns = internals.namespace_of(found.config)
                call = internals.tool_call_of_checkpoint(found.metadata)
                pending = found.pending_writes or []
                kit = {task: {key: value} for task, key, value in pending if key == "copilotkit"}
                writes += [
                    SavedWrite(ns, call, parse_write(value, task, kit.get(task, {})))
                    for task, channel, value in reversed(pending)
                    if channel == "messages"
                ]
        return writes[::-1]

    async def _input(self, given: GraphInput) -> Any:
        match given:
            case Start():
                state = {
                    key: self._schema.overwrite(key, value)
                    for key, value in self._frontend_state.items()
                    if key in self._graph.channels
                    and (key != "tools" or self._schema.takes(key, value))
                }
                messages = to_langchain(given.history, given.ids)
                if has_late_results(given.history, given.ids):
                    old = items_of((await self.read_state()).values)
                    messages = self._schema.overwrite(
                        "messages", with_results_in_place(old, messages)
                    )
                return {"messages": messages, **state}
            case Resume():
                update = self._schema.to_update(given.update)
                return Command(resume=given.answers, update=update or None)
            case Omit():
                # A subgraph that went on from its checkpoint would keep its copy of the messages.
                await internals.copy_checkpoint(self._graph, self._config)
                kept = with_omissions(items_of((await self.read_state()).values), given)
                return Command(update={"messages": self._schema.overwrite("messages", kept)})
        return None

    def _context(self) -> Any:
        """The run's `runtime.context`. A schema that is a class gets only its own fields."""
        accepted, schema = self._run.accepted, self._graph.context_schema
        identity = msgspec.structs.asdict(accepted.identity) if accepted.identity else None
        given = copy.deepcopy(
            {"forwarded_props": accepted.request.props or {}, "identity": identity}
        )
        if isinstance(schema, type) and (issubclass(schema, BaseModel) or is_dataclass(schema)):
            fields = inspect.signature(schema).parameters
            required = {name for name, one in fields.items() if one.default is one.empty}
            # LangGraph accepts a missing context, but not one that lacks required fields.
            return {n: v for n, v in given.items() if n in fields} if required <= {*given} else None
        return copilotkit.UnlistedKeys({}, given) if self._has_copilotkit_middleware else given
