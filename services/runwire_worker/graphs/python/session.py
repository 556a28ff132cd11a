"""The calls into LangGraph for one attempt at a run."""

import copy
import dataclasses
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphDrained, GraphRecursionError
from langgraph.graph import START
from langgraph.types import Command

from runwire.core.graph_request import PROTOCOL_MODE, GraphRequest
from runwire.core.records import CheckpointPosition
from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire_worker.graphs.interface import (
    CallObserver,
    Direct,
    Drained,
    FrameSink,
    GraphInput,
    GraphState,
    InvalidInput,
    Omit,
    Permissions,
    PromptRejected,
    Resume,
    Start,
    StepLimitReached,
)
from runwire_worker.graphs.json_values import to_json
from runwire_worker.graphs.parts import BreakpointReached, Part, SavedWrite
from runwire_worker.graphs.python import internals, own_checkpointer
from runwire_worker.graphs.python.api.modes import Modes
from runwire_worker.graphs.python.api.protocol import ProtocolEvents
from runwire_worker.graphs.python.api.requests import apply_supersteps, command_of, input_of
from runwire_worker.graphs.python.api.shapes import place_of
from runwire_worker.graphs.python.breakpoints import breakpoint_at, find_breakpoint
from runwire_worker.graphs.python.callbacks import Callbacks
from runwire_worker.graphs.python.compiled import Compiled
from runwire_worker.graphs.python.frontend import FRONTEND
from runwire_worker.graphs.python.gatekeeper import Gatekeeper
from runwire_worker.graphs.python.inputs import TurnInput
from runwire_worker.graphs.python.messages import history_of, items_of, with_omissions
from runwire_worker.graphs.python.own_checkpointer import STAMP, root_of
from runwire_worker.graphs.python.run_config import require_context, run_context, with_own_keys
from runwire_worker.graphs.python.stream import StreamParser, parse_write
from runwire_worker.graphs.python.whole_values import as_state, values_of
from runwire_worker.persistence.checkpoint_log import CheckpointLog

log = logging.getLogger("runwire.worker")


class PythonSession:
    """Implements `GraphSession`."""

    def __init__(
        self,
        compiled: Compiled,
        thread: Thread,
        run: Run,
        config: RunnableConfig,
        checkpoints: CheckpointLog,
        release: Callable[[float], Awaitable[None]] | None,
    ) -> None:
        self.shape = compiled.shape
        self._compiled = compiled
        self._thread = thread
        self._run = run
        self._checkpoints = checkpoints
        self._release = release
        self._saver = compiled.new_saver(checkpoints)
        self._graph = graph = copy.copy(compiled.graph)
        graph.checkpointer, graph.store = self._saver, compiled.store
        self._has_breakpoints = compiled.has_breakpoints
        self._modes: Modes | ProtocolEvents | None = None
        if (asked := run.graph) and (asked.interrupt_before or asked.interrupt_after):
            graph.interrupt_before_nodes = asked.interrupt_before or graph.interrupt_before_nodes
            graph.interrupt_after_nodes = asked.interrupt_after or graph.interrupt_after_nodes
            self._has_breakpoints = True
        self._control = compiled.new_control()
        self._permissions = Permissions()
        self._gatekeepers: list[Gatekeeper] = []
        self._output: Any = None
        self._reply_id: str | None = None
        self._input = TurnInput(compiled, thread, run)
        for_kit = compiled.has_copilotkit_middleware
        self._context = run_context(run, graph.context_schema, unlisted=for_kit or bool(run.graph))
        self._stamp = {STAMP: thread.incarnation} if compiled.own_saver else {}
        config = with_own_keys(config, run, compiled.configurable)
        config["metadata"] |= self._stamp
        config["configurable"][FRONTEND] = self._input.frontend
        if for_kit:
            config["configurable"]["copilotkit"] = self._input.frontend_state["copilotkit"]
        self._run_config = config
        # A checkpoint that had the run's id would make LangGraph ignore the run's input.
        options = {k: v for k, v in config["configurable"].items() if k != "run_id"}
        self._config: RunnableConfig = {"configurable": options, "metadata": self._stamp}

    def restrict(self, permissions: Permissions) -> None:
        self._permissions = permissions
        refuses = any(rule.refusal for rule in permissions.calls)
        self._gatekeepers = [self._compiled.new_gatekeeper(permissions)] if refuses else []

    def stream_to(self, frames: FrameSink, *, show_errors: bool) -> None:
        assert self._run.graph is not None
        if PROTOCOL_MODE in self._run.graph.stream_mode:
            self._modes = ProtocolEvents(frames, show_errors)
        else:
            self._modes = Modes(
                self._run.graph, frames, self._run.id, show_errors, self._compiled.output_of
            )

    def end_stream(self) -> None:
        if self._modes:
            self._modes.end()

    async def message_ids_at(self, checkpoint: dict[str, Any]) -> Sequence[str]:
        if await self._saver.aget_tuple(self._at(checkpoint)) is None:
            raise InvalidInput("The thread has no such checkpoint")
        if checkpoint.get("checkpoint_ns"):
            return (await self.read_state()).history.ids
        values = (await self._graph.aget_state(self._at(checkpoint))).values
        return history_of(items_of(as_state(values, None))).ids

    async def invoke(
        self,
        given: GraphInput,
        name: str,
        receive: Callable[[Part], None],
        observer: CallObserver | None,
        *,
        pause_before_model: bool = False,
    ) -> None:
        config, modes = self._run_config, self._modes
        if isinstance(given, Direct):
            assert self._run.graph is not None
            # After a takeover, the graph may have taken the request already.
            is_taken = len(self._run.starts) > 1 and (await self.read_state()).invocation == name
            if self._run.graph.supersteps:
                return await self._update(self._run.graph, given, name, receive, is_taken)
            if is_taken:
                given = Resume({}, {})
            elif given.forks:
                options = config["configurable"] | self._run.graph.checkpoint
                config = config | {"configurable": options}
        if reached := await self._unanswered_breakpoint(given, name):
            return receive(reached)
        handlers = (
            modes.begin(probes=isinstance(given, Resume) and not given.answers) if modes else []
        )
        callbacks = Callbacks(receive, observer)
        parser = StreamParser(
            callbacks.tool_starts, self._as_state, is_whole=self._compiled.schema.is_whole
        )
        metadata = self._run_config["metadata"] | internals.invocation_metadata(name)
        stream = self._graph.astream(
            await self._graph_input(given),
            config
            | {"metadata": metadata, "callbacks": [*self._gatekeepers, callbacks, *handlers]},
            context=self._context,
            stream_mode=[*{*internals.STREAM_MODES, *(modes.langgraph_modes if modes else ())}],
            subgraphs=True,
            version="v2",
            durability="sync",
            control=self._control,
            interrupt_before=self._with_model_pause() if pause_before_model else None,
        )
        try:
            async with aclosing(stream):  # type: ignore[type-var]
                async for raw in stream:
                    if modes:
                        modes.take(raw)
                    if raw["type"] in internals.STREAM_MODES and (part := parser.parse(raw)):
                        receive(part)
        except GraphDrained as error:
            raise Drained from error
        except GraphRecursionError as error:
            raise StepLimitReached from error
        except Exception as error:
            if callbacks.rejection and callbacks.rejection in (error, error.__cause__):
                raise PromptRejected from error
            if self._context is None and isinstance(error, AttributeError | TypeError):
                log.warning("The run had no context, and failed with %r", error)
                require_context(self._run, self._graph.context_schema)
            raise
        self._output = parser.output
        if reached := await self._breakpoint_after(parser.running):
            receive(reached)
        return None

    def drain(self) -> None:
        self._control.request_drain()

    def result(self, state: dict[str, Any]) -> Any:
        if self._compiled.schema.is_whole or (self._run.graph and self._run.graph.supersteps):
            return to_json(self._output)
        return (
            (state or None)
            if self._compiled.returns_state
            else state.get(self._compiled.result_key)
        )

    async def close(self, timeout: float) -> None:
        if self._release:
            await self._release(timeout)

    async def has_foreign_thread(self) -> bool:
        saver = self._compiled.own_saver
        return saver is not None and await own_checkpointer.is_foreign(saver, self._thread)

    async def read_state(self) -> GraphState:
        snapshot = await self._graph.aget_state(self._config)
        values = as_state(snapshot.values, None)
        return GraphState(
            values,
            history_of(items_of(values)),
            internals.invocation_of(snapshot),
            before_model=snapshot.next == (self._compiled.model_node,),
            has_next=bool(snapshot.tasks),
        )

    async def check_state(self, values: dict[str, Any]) -> None:
        await self._update_for(values)
        self._input.unshown()

    async def update_state(self, values: dict[str, Any]) -> None:
        node = (
            self._compiled.model_node if self._compiled.model_node in self._graph.nodes else START
        )
        await self._graph.aupdate_state(self._config, await self._update_for(values), as_node=node)

    async def repeat_after_model(self) -> None:
        await self.update_state({})

    async def seal(self) -> None:
        if await self._saver.aget_tuple(self._config):
            await internals.seal(self._graph, self._config)

    async def position(self) -> CheckpointPosition:
        await self._checkpoints.flush()
        index = self._checkpoints.index
        if self._compiled.own_saver:
            head = await self._saver.aget_tuple(self._config)
            checkpoint_id = head.checkpoint["id"] if head else None
        else:
            checkpoint_id = index.namespace(self._thread.id, "").latest or None
        return CheckpointPosition(seq=index.seq, checkpoint_id=checkpoint_id)

    async def rewind(self, position: CheckpointPosition) -> None:
        if not self._compiled.own_saver:
            return await self._checkpoints.revert(position.seq)
        # Another checkpointer has no way to revert, so the old checkpoint is copied to the head.
        root, checkpoint_id = root_of(self._thread.id), position.checkpoint_id
        head = await self._saver.aget_tuple(root)
        if head is None or head.checkpoint["id"] == checkpoint_id:
            return None
        if checkpoint_id is None:
            checkpoint_id = [found async for found in self._saver.alist(root)][-1].checkpoint["id"]
        config = root_of(self._thread.id, checkpoint_id) | {"metadata": self._stamp}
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
                kit = {
                    task: {key: value}
                    for task, key, value in pending
                    if key == "copilotkit" and isinstance(value, dict)
                }
                writes += [
                    SavedWrite(
                        ns,
                        call,
                        found.checkpoint["id"],
                        parse_write(self._compiled.read_write(value), task, kit.get(task, {})),
                    )
                    for task, channel, value in reversed(pending)
                    if channel == "messages"
                ]
                if found.checkpoint["id"] == position.checkpoint_id:
                    break
        return writes[::-1]

    def _at(self, checkpoint: dict[str, Any]) -> RunnableConfig:
        options = self._config["configurable"] | {"checkpoint_ns": ""} | checkpoint
        return {"configurable": options, "metadata": self._stamp}

    async def _update(
        self,
        asked: GraphRequest,
        given: Direct,
        name: str,
        receive: Callable[[Part], None],
        is_done: bool,
    ) -> None:
        """Apply a state update, and report the state before and after it as a step would."""
        parser = StreamParser({}, self._as_state, is_whole=self._compiled.schema.is_whole)
        snapshot = await self._graph.aget_state(self._config)
        receive(parser.values((), snapshot.values))
        updated = snapshot.config
        if not is_done:
            config = self._at(asked.checkpoint if given.forks else {})
            config["metadata"] = self._stamp | internals.invocation_metadata(name)
            updated = await apply_supersteps(self._graph, config, asked)
            snapshot = await self._graph.aget_state(self._config)
        self._output = place_of(updated)
        receive(parser.values((), snapshot.values))
        if snapshot.next:
            receive(breakpoint_at(snapshot))

    def _as_state(self, value: Any) -> dict[str, Any]:
        return (
            as_state(value, self._reply_id) if self._compiled.schema.is_whole else values_of(value)
        )

    async def _graph_input(self, given: GraphInput) -> Any:
        schema = self._compiled.schema
        update: dict[str, Any] | None
        match given:
            case Start():
                self._reply_id = f"{self._run.key}:reply" if given.ids else None
                return await self._input.build(
                    given, await self._update_for(given.state), self.read_state
                )
            case Direct():
                assert self._run.graph is not None
                self._reply_id = f"{self._run.key}:reply" if given.ids else None
                update = await self._update_for(given.state)
                return input_of(self._run.graph, given, self._compiled, update)
            case Resume(answers=answers) if answers and self._run.graph:
                command = command_of(self._run.graph, answers)
                update = await self._not_yet_set(given.update) if given.update else None
                return dataclasses.replace(command, update=command.update or update or None)
            case Resume():
                update = await self._not_yet_set(given.update) if given.update else None
                if not (given.answers or update):
                    return None
                return Command(resume=given.answers or None, update=update or None)
            case Omit():
                # A subgraph that went on from its checkpoint would keep its copy of the messages.
                await internals.copy_checkpoint(self._graph, self._config)
                kept = with_omissions(items_of((await self.read_state()).values), given)
                return Command(update={"messages": schema.overwrite("messages", kept)})

    async def _update_for(self, values: dict[str, Any]) -> dict[str, Any]:
        """The update that sets keys to a client's values. Raises `InvalidInput`."""
        schema = self._compiled.schema
        held = (await self.read_state()).values if schema.needs_state(values) else {}
        return schema.to_update(schema.with_types(values, held))

    async def _not_yet_set(self, values: dict[str, Any]) -> dict[str, Any]:
        """LangGraph refuses a second update of one key at one checkpoint."""
        schema, held = self._compiled.schema, (await self.read_state()).values
        typed = schema.with_types(values, held)
        return schema.to_update(
            {
                k: v
                for k, v in typed.items()
                if k not in held or to_json(held[k]) not in (values[k], to_json(v))
            }
        )

    def _with_model_pause(self) -> Any:
        """The option replaces the graph's own breakpoints, so it must repeat them."""
        own = self._graph.interrupt_before_nodes
        return own if own == "*" else [*own, self._compiled.model_node]

    async def _unanswered_breakpoint(
        self, given: GraphInput, name: str
    ) -> BreakpointReached | None:
        """LangGraph goes past a breakpoint whenever it continues, as after a takeover."""
        if not self._has_breakpoints or isinstance(given, Omit | Direct):
            return None
        if isinstance(given, Start) and (await self.read_state()).invocation != name:
            return None
        reached = await find_breakpoint(self._graph, self._config)
        return reached if reached and reached.id not in self._permissions.breakpoints else None

    async def _breakpoint_after(self, running: set[str]) -> BreakpointReached | None:
        if self._has_breakpoints and (found := await find_breakpoint(self._graph, self._config)):
            return found
        if not running:
            return None
        # A graph that a tool runs can stop at a breakpoint too. Its task then never ends.
        snapshot = await self._graph.aget_state(self._config)
        is_stopped = any(t.id in running and t.name in snapshot.next for t in snapshot.tasks)
        return breakpoint_at(snapshot) if is_stopped and not snapshot.interrupts else None
