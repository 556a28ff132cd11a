"""The calls into LangGraph for one attempt at a run."""

import dataclasses
from collections.abc import Callable, Sequence, Set
from contextlib import aclosing
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphDrained, GraphRecursionError, InvalidUpdateError
from langgraph.store.base import BaseStore
from langgraph.types import Command, Interrupt, StateSnapshot
from langgraph.types import StateUpdate as NodeWrite

from runwire.agui.messages import Message
from runwire.core.config import USER_ID
from runwire.core.records import CheckpointPosition
from runwire.core.requests import PROTOCOL_MODE, GraphCommand, StateUpdate, Turn
from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.core.values import GraphValues
from runwire_worker.graphs.guards import RunGuards
from runwire_worker.graphs.history_files import FILES, has_notes, without_notes
from runwire_worker.graphs.interface import (
    AsSent,
    CallObserver,
    Drained,
    FrameSink,
    GraphState,
    InvalidInput,
    Permissions,
    PromptRejected,
    PromptSink,
    Resume,
    SessionInput,
    Start,
    StepChanges,
    StepLimitReached,
)
from runwire_worker.graphs.json_values import encode_json, to_json
from runwire_worker.graphs.langgraph import checkpoint_nodes, internals, own_checkpointer
from runwire_worker.graphs.langgraph.api.modes import FrameMaker, Modes
from runwire_worker.graphs.langgraph.api.protocol import ProtocolEvents
from runwire_worker.graphs.langgraph.api.shapes import interrupts_by_task, place_of
from runwire_worker.graphs.langgraph.as_sent import apply_supersteps, command_of, input_of
from runwire_worker.graphs.langgraph.breakpoints import breakpoint_at, find_breakpoint
from runwire_worker.graphs.langgraph.failed_task import FailedTask
from runwire_worker.graphs.langgraph.frontend import FRONTEND
from runwire_worker.graphs.langgraph.guarding import Guarding
from runwire_worker.graphs.langgraph.inputs import TurnInput
from runwire_worker.graphs.langgraph.language import Breakpoints, BuiltGraph
from runwire_worker.graphs.langgraph.messages import (
    history_of,
    items_of,
    to_langchain,
    with_notes,
    with_results,
)
from runwire_worker.graphs.langgraph.next_nodes import asking_code, step_changes
from runwire_worker.graphs.langgraph.own_checkpointer import STAMP, root_of
from runwire_worker.graphs.langgraph.provider_errors import is_refusal
from runwire_worker.graphs.langgraph.run_config import OWN_KEYS, run_config, run_context
from runwire_worker.graphs.langgraph.stream import StreamParser, parse_write
from runwire_worker.graphs.langgraph.whole_values import as_state, values_of
from runwire_worker.graphs.parts import BreakpointReached, BudgetReached, Part, SavedWrite
from runwire_worker.persistence.checkpoint_log import CheckpointLog


class Session:
    """Implements `GraphSession`, for either language."""

    def __init__(
        self,
        built: BuiltGraph,
        thread: Thread,
        run: Run,
        checkpoints: CheckpointLog,
        store: BaseStore | None,
        guards: RunGuards,
    ) -> None:
        self._compiled = compiled = built.compiled
        self.shape = compiled.shape
        self._release = built.release
        self._thread = thread
        self._run = run
        self._checkpoints = checkpoints
        self._saver = compiled.new_saver(checkpoints)
        run_breakpoints = Breakpoints(run.options.interrupt_before, run.options.interrupt_after)
        self._breakpoints = compiled.breakpoints.replaced_by(run_breakpoints)
        self._has_breakpoints = compiled.has_breakpoints or bool(run_breakpoints)
        self._engine = compiled.new_engine(self._saver, self._breakpoints, store)
        self._modes: FrameMaker | None = None
        self._prompts: PromptSink | None = None
        self._failed_task = FailedTask()
        self._guarding = Guarding(guards, compiled, self._engine, thread, run, checkpoints)
        self._is_steered = False
        self._noted: Set[str] = frozenset()
        self._asked: dict[str, list[dict[str, Any]]] = {}
        self._output: Any = None
        self._output_seq: int | None = None
        """The last record of the checkpoint log when the graph gave that output."""
        self._reply_id: str | None = None
        self._input = TurnInput(compiled.schema, thread, run)
        for_kit = compiled.has_copilotkit_middleware
        # Where a graph gets a request as it was sent, its context lists only what was sent too.
        unlisted: tuple[str, ...] = OWN_KEYS if for_kit or not isinstance(run.request, Turn) else ()
        if for_kit and USER_ID not in run.settings.config.context:
            unlisted += (USER_ID,)
        self._context = run_context(thread.agent, run, compiled.context_schema, unlisted=unlisted)
        self._stamp = {STAMP: thread.incarnation} if compiled.own_saver else {}
        self._run_config = config = run_config(thread, run)
        config["metadata"] |= self._stamp
        config["configurable"][FRONTEND] = self._input.frontend
        if for_kit:
            config["configurable"]["copilotkit"] = self._input.frontend_state["copilotkit"]
        # A checkpoint that had the run's id would make LangGraph ignore the run's input.
        options = {k: v for k, v in config["configurable"].items() if k != "run_id"}
        self._config: RunnableConfig = {"configurable": options, "metadata": self._stamp}

    def restrict(self, permissions: Permissions) -> None:
        self._guarding.permissions = permissions

    def steer(self, *, wanted: bool) -> None:
        if self.shape.is_agent and wanted != self._is_steered:
            self._is_steered = wanted
            self._engine.stop_before(self._compiled.model_node, wanted=wanted)

    def stream_to(self, frames: FrameSink, *, show_errors: bool, takes_over: bool) -> None:
        run = self._run
        if PROTOCOL_MODE in run.options.stream_modes:
            self._modes = ProtocolEvents(frames, show_errors)
        else:
            self._modes = Modes(run.options, frames, run.id, show_errors, self._compiled)
        if takes_over:
            self._modes.announce_takeover(attempt=len(run.starts))

    def record_prompts(self, prompts: PromptSink) -> None:
        self._prompts = prompts

    def path_of_failure(self, error: BaseException) -> list[str]:
        return self._failed_task.path(error)

    async def step_changes(self) -> StepChanges:
        snapshot = await self._engine.state(self._config, subgraphs=True)
        return await step_changes(self._compiled, self._saver, snapshot)

    async def asking_code(self) -> dict[str, str]:
        return asking_code(self._compiled, await self._engine.state(self._config, subgraphs=True))

    def end_stream(self) -> None:
        if self._modes:
            self._modes.end()

    async def message_ids_at(self, checkpoint: dict[str, Any]) -> Sequence[str]:
        if await self._saver.aget_tuple(self._at(checkpoint)) is None:
            raise InvalidInput("The thread has no such checkpoint")
        if checkpoint.get("checkpoint_ns"):
            return (await self.read_state()).history.ids
        values = (await self._engine.state(self._at(checkpoint))).values
        return history_of(items_of(as_state(values, None))).ids

    async def invoke(
        self,
        session_input: SessionInput,
        name: str,
        receive: Callable[[Part], None],
        observer: CallObserver | None,
        *,
        pause_before_model: bool = False,
    ) -> None:
        config, modes = self._run_config, self._modes
        if isinstance(session_input, AsSent) and session_input.forks:
            options = config["configurable"] | session_input.request.checkpoint
            config = config | {"configurable": options}
        if reached := await self._unanswered_breakpoint(session_input, name):
            return receive(reached)
        handlers = (
            modes.begin(probes=isinstance(session_input, Resume) and not session_input.answers)
            if modes
            else []
        )
        self._guarding.begin()
        brakes, keeper = self._guarding.brakes, self._guarding.keeper
        callbacks = self._compiled.callbacks(receive, observer, brakes, keeper, self._prompts)
        parser = StreamParser(
            callbacks.tool_starts, self._as_state, is_whole=self._compiled.schema.is_whole
        )
        self._failed_task, self._asked = parser.failed_task, {}
        if state := await self._state_before_steering(session_input, name):
            self._output = state.values
            return receive(parser.values((), state.values))
        metadata = self._run_config["metadata"] | internals.invocation_metadata(name)
        stream = self._engine.stream(
            await self._graph_input(session_input),
            config | {"metadata": metadata, "callbacks": [callbacks, *handlers]},
            context=self._context,
            modes=[*{*internals.STREAM_MODES, *(modes.langgraph_modes if modes else ())}],
            interrupt_before=self._with_model_pause() if pause_before_model else None,
            with_task_inputs=bool(modes and modes.shows_task_inputs),
        )
        try:
            async with aclosing(stream):
                async for raw in stream:
                    if modes and not (self._is_steered and self._only_shows_steering(raw)):
                        modes.take(raw)
                    if raw["type"] in internals.STREAM_MODES and (part := parser.parse(raw)):
                        receive(part)
        except GraphDrained:
            await self._guarding.end()
            return receive(self._pause_after_drain(parser))
        except GraphRecursionError as error:
            raise StepLimitReached from error
        except Exception as error:
            if (rejection := callbacks.rejection) and rejection in (error, error.__cause__):
                raise PromptRejected(by_provider=is_refusal(rejection)) from error
            raise
        await self._guarding.end()
        self._output, self._output_seq = parser.output, self._checkpoints.index.seq
        self._asked = parser.asked
        if reached := await self._breakpoint_after(parser):
            receive(reached)
        return None

    def drain(self) -> None:
        self._engine.drain()

    def result(self, state: dict[str, Any]) -> Any:
        if self._compiled.schema.is_whole:
            return to_json(self._output)
        return (
            (state or None)
            if self._compiled.returns_state
            else state.get(self._compiled.result_key)
        )

    async def close(self, timeout: float) -> None:
        await self._release(timeout)

    async def has_foreign_thread(self) -> bool:
        saver = self._compiled.own_saver
        return saver is not None and await own_checkpointer.is_foreign(saver, self._thread)

    async def read_state(self) -> GraphState:
        snapshot = await self._engine.state(self._config)
        values = as_state(snapshot.values, None)
        return GraphState(
            values,
            history_of(items_of(values)),
            internals.invocation_of(snapshot),
            before_model=snapshot.next == (self._compiled.model_node,),
        )

    async def values(self, *, finished: bool) -> GraphValues:
        compiled, values, interrupts = self._compiled, None, {}
        if finished and self._output_seq == self._checkpoints.index.seq and not compiled.own_saver:
            values = compiled.saved_values(self._output)  # That saves loading the whole thread.
        if values is None:
            snapshot = await self._engine.state(self._config)
            values, interrupts = snapshot.values, interrupts_by_task(snapshot, self._asked)
        output = compiled.output_of(values)
        not_output = [] if output is values else [key for key in values if key not in output]
        return GraphValues(encode_json(values), interrupts, not_output)

    async def check_state(self, values: dict[str, Any]) -> None:
        await self._update_for(values)
        self._input.unshown()

    def leave_out_attachments(self, ids: Set[str]) -> None:
        self._noted = ids

    async def write_notes(self) -> None:
        if notes := await self._notes():
            await self._write(notes)

    async def insert_results(self, history: Sequence[Message], ids: Sequence[str]) -> None:
        # The turn's input has them too, and only such a reducer leaves them in their place.
        if self._compiled.merges_messages_by_id and not self._compiled.schema.is_whole:
            before = items_of((await self.read_state()).values)
            after = with_results(before, to_langchain(history, ids, self._noted))
            if len(after) > len(before):
                update = {"messages": self._compiled.schema.overwrite("messages", after)}
                await self._engine.set_values(self._config, update)

    async def update_state(self, values: dict[str, Any]) -> None:
        try:
            await self._write(await self._update_for(values))
        except InvalidUpdateError as error:
            raise InvalidInput(f"`state` does not fit: {str(error).splitlines()[0]}") from error

    async def apply_update(
        self, update: StateUpdate, name: str, receive: Callable[[Part], None], *, forks: bool
    ) -> dict[str, Any] | None:
        parser = StreamParser({}, self._as_state, is_whole=self._compiled.schema.is_whole)
        snapshot = await self._engine.state(self._config)
        receive(parser.values((), snapshot.values))
        updated = snapshot.config
        if internals.invocation_of(snapshot) != name:
            config = self._at(update.checkpoint if forks else {})
            config["metadata"] = self._stamp | internals.invocation_metadata(name)
            updated, snapshot = await apply_supersteps(self._engine, config, update)
        receive(parser.values((), snapshot.values))
        if snapshot.next:
            # The run that goes on looks for the breakpoint, which can be inside a subgraph.
            inner = self._has_breakpoints and await self._find_breakpoint()
            receive(inner or breakpoint_at(snapshot))
        return place_of(updated)

    async def repeat_after_model(self) -> None:
        await self.update_state({})

    async def seal(self) -> None:
        if await self._saver.aget_tuple(self._config):
            await self._engine.update(self._config, internals.SEAL)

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
            checkpoint_id = [saved async for saved in self._saver.alist(root)][-1].checkpoint["id"]
        config = root_of(self._thread.id, checkpoint_id) | {"metadata": self._stamp}
        await self._engine.update(config, internals.COPY_CHECKPOINT)
        return None

    async def writes_since(self, position: CheckpointPosition) -> list[SavedWrite]:
        writes: list[SavedWrite] = []
        async with aclosing(self._saver.alist(self._config)) as newest_first:  # type: ignore[type-var]
            async for saved in newest_first:
                if saved.checkpoint["id"] < (position.checkpoint_id or ""):
                    break
                ns = internals.namespace_of(saved.config)
                call = internals.tool_call_of_checkpoint(saved.metadata)
                pending = saved.pending_writes or []
                kit = {
                    task: {key: value}
                    for task, key, value in pending
                    if key == "copilotkit" and isinstance(value, dict)
                }
                writes += [
                    SavedWrite(
                        ns,
                        call,
                        saved.checkpoint["id"],
                        parse_write(self._compiled.read_write(value), task, kit.get(task, {})),
                    )
                    for task, channel, value in reversed(pending)
                    if channel == "messages"
                ]
                if saved.checkpoint["id"] == position.checkpoint_id:
                    break
        return writes[::-1]

    async def _write(self, update: dict[str, Any]) -> None:
        if self.shape.has_model_node:
            as_model = NodeWrite(update, self._compiled.model_node)
            await self._engine.update(self._config, [[as_model]])
        else:
            await self._engine.set_values(self._config, update)

    async def _notes(self) -> dict[str, Any]:
        """The update that replaces the attachments which are to be left out, if any are left."""
        if not self._noted or self._compiled.schema.is_whole:
            return {}
        before = items_of((await self.read_state()).values)
        after = with_notes(before, self._noted)
        changed = [new for new, old in zip(after, before, strict=True) if new is not old]
        if changed and not self._compiled.merges_messages_by_id:
            return {"messages": self._compiled.schema.overwrite("messages", after)}
        return {"messages": changed} if changed else {}

    def _at(self, checkpoint: dict[str, Any]) -> RunnableConfig:
        options = self._config["configurable"] | {"checkpoint_ns": ""} | checkpoint
        return {"configurable": options, "metadata": self._stamp}

    def _as_state(self, value: Any) -> dict[str, Any]:
        return (
            as_state(value, self._reply_id) if self._compiled.schema.is_whole else values_of(value)
        )

    async def _graph_input(self, session_input: SessionInput) -> Any:
        update: dict[str, Any] | None
        match session_input:
            case Start():
                self._reply_id = f"{self._run.key}:reply" if session_input.ids else None
                return await self._input.build(
                    session_input,
                    await self._update_for(session_input.state),
                    self._noted,
                    self.read_state,
                )
            case AsSent():
                self._reply_id = f"{self._run.key}:reply" if session_input.ids else None
                return input_of(
                    session_input,
                    self._compiled,
                    await self._update_for(session_input.state),
                    self._noted,
                )
            case Resume(command=GraphCommand() as sent):
                command = command_of(sent, session_input.answers)
                update = (
                    await self._not_yet_set(session_input.update) if session_input.update else None
                )
                return dataclasses.replace(command, update=command.update or update or None)
            case Resume():
                update = (
                    await self._not_yet_set(session_input.update) if session_input.update else {}
                )
                update |= await self._notes()
                if not (session_input.answers or update):
                    return None
                return Command(resume=session_input.answers or None, update=update or None)

    async def _update_for(self, values: dict[str, Any]) -> dict[str, Any]:
        """The update that sets keys to a client's values. Raises `InvalidInput`."""
        schema, values = self._compiled.schema, await self._with_history_files(values)
        state = (await self.read_state()).values if schema.needs_state(values) else {}
        return {k: schema.overwrite(k, v) for k, v in schema.with_types(values, state).items()}

    async def _not_yet_set(self, values: dict[str, Any]) -> dict[str, Any]:
        """LangGraph refuses a second update of one key at one checkpoint."""
        schema, state = self._compiled.schema, (await self.read_state()).values
        values = await self._with_history_files(values)
        typed = schema.with_types(values, state)
        return {
            key: schema.overwrite(key, value)
            for key, value in typed.items()
            if key not in state or to_json(state[key]) not in (values[key], to_json(value))
        }

    async def _with_history_files(self, values: dict[str, Any]) -> dict[str, Any]:
        if not has_notes(files := values.get(FILES)):
            return values
        return values | {FILES: without_notes(files, (await self.read_state()).values.get(FILES))}

    def _with_model_pause(self) -> Any:
        """The option replaces the graph's own breakpoints, so it must repeat them."""
        own = self._breakpoints.before
        return own if own == "*" else [*own, self._compiled.model_node]

    def _pause_after_drain(self, parser: StreamParser) -> BudgetReached:
        """Raises `Drained` if the run is not to wait for a person."""
        limits, modes = self._guarding.limits, self._modes
        if limits.pause:
            self._guarding.brakes.check_pause(parser.failed_task.open_tasks)
        if limits.stop:
            raise limits.stop
        if not (pause := limits.pause):
            if modes and limits.wait:
                modes.announce_wait(limits.wait.shown, attempt=len(self._run.starts))
            raise Drained
        if modes:
            asked = (Interrupt(pause.value, pause.id),)
            modes.take({"type": "updates", "ns": (), "data": {"__interrupt__": asked}})
            modes.take({"type": "values", "ns": (), "data": parser.output, "interrupts": asked})
        return pause

    async def _state_before_steering(
        self, session_input: SessionInput, name: str
    ) -> StateSnapshot | None:
        """The state, if a steered agent is to go on with its model. It would not stop there."""
        if not self._is_steered:
            return None
        state = await self._engine.state(self._config)
        match session_input:
            case Resume():
                goes_on = not (session_input.update or session_input.command or state.interrupts)
            case _:
                goes_on = internals.invocation_of(state) == name
        return state if goes_on and state.next == (self._compiled.model_node,) else None

    def _only_shows_steering(self, part: Any) -> bool:
        """A client would take the stop before the model for a breakpoint."""
        is_stop = part["type"] == "updates" and part["data"] == {"__interrupt__": ()}
        return is_stop and not self._has_breakpoints

    async def _find_breakpoint(self) -> BreakpointReached | None:
        async def jumps_at(config: RunnableConfig) -> set[str]:
            saved = await self._saver.aget_tuple(config)
            return checkpoint_nodes.jumped_to(saved, self._compiled.read_write) if saved else set()

        return await find_breakpoint(self._engine, self._config, jumps_at)

    async def _unanswered_breakpoint(
        self, session_input: SessionInput, name: str
    ) -> BreakpointReached | None:
        """LangGraph goes past a breakpoint whenever it continues, as after a takeover."""
        if not self._has_breakpoints or isinstance(session_input, AsSent):
            return None
        if isinstance(session_input, Start) and (await self.read_state()).invocation != name:
            return None
        reached = await self._find_breakpoint()
        answered = self._guarding.permissions.breakpoints
        return reached if reached and reached.id not in answered else None

    async def _breakpoint_after(self, parser: StreamParser) -> BreakpointReached | None:
        if self._has_breakpoints and (reached := await self._find_breakpoint()):
            return reached
        if parser.has_asked or not parser.running:
            return None
        # A graph that a tool runs can stop at a breakpoint too. Its task then never ends.
        snapshot = await self._engine.state(self._config)
        is_stopped = any(t.id in parser.running and t.name in snapshot.next for t in snapshot.tasks)
        return breakpoint_at(snapshot) if is_stopped else None
