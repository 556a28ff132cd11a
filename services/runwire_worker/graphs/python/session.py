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
    Resume,
    Start,
    StepLimitReached,
)
from runwire_worker.graphs.parts import Part, SavedWrite
from runwire_worker.graphs.python import internals
from runwire_worker.graphs.python.callbacks import Callbacks
from runwire_worker.graphs.python.frontend import FRONTEND, Frontend
from runwire_worker.graphs.python.internals import AnyPregel
from runwire_worker.graphs.python.messages import to_langchain
from runwire_worker.graphs.python.own_checkpointer import STAMP, Saver, root_of
from runwire_worker.graphs.python.state_schema import StateSchema
from runwire_worker.graphs.python.stream import parse_part, parse_write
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
    ) -> None:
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
        options = {"thread_id": thread.id, FRONTEND: Frontend(run.tools, run.context)}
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
        stream = self._graph.astream(
            self._input(given),
            self._config | {"metadata": metadata, "callbacks": [Callbacks(receive, observer)]},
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
                    if part := parse_part(raw):
                        receive(part)
        except GraphDrained as error:
            raise Drained from error
        except GraphRecursionError as error:
            raise StepLimitReached from error

    def drain(self) -> None:
        self._control.request_drain()

    async def read_state(self) -> GraphState:
        snapshot = await self._graph.aget_state(self._config)
        before_model = snapshot.next == (internals.MODEL_NODE,)
        return GraphState(snapshot.values, internals.invocation_of(snapshot), before_model)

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
                writes += [
                    SavedWrite(ns, call, parse_write(value, task))
                    for task, channel, value in reversed(found.pending_writes or [])
                    if channel == "messages"
                ]
        return writes[::-1]

    def _input(self, given: GraphInput) -> Any:
        match given:
            case Start():
                return {"messages": to_langchain(given.history, given.ids)}
            case Resume():
                update = self._schema.to_update(given.update)
                return Command(resume=given.answers, update=update or None)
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
        return given
