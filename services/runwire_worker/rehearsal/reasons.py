"""Why a thread would break under new code."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import msgspec
from langgraph.checkpoint.base import Checkpoint

from runwire.agui.approvals import origin
from runwire.agui.view import View
from runwire.core.thread import Thread
from runwire.errors import quote
from runwire.rpc.worker_queries import ThreadPlace
from runwire.storage.catalog.agents import Layout
from runwire_worker.execution.resume.binding import call_rules
from runwire_worker.execution.resume.deploy import is_deployed, lost_its_gates
from runwire_worker.graphs.interface import InvalidInput, StepChanges
from runwire_worker.graphs.langgraph import checkpoint_nodes, internals
from runwire_worker.graphs.langgraph.language import CompiledGraph
from runwire_worker.graphs.langgraph.next_nodes import step_changes
from runwire_worker.graphs.langgraph.own_checkpointer import root_of
from runwire_worker.graphs.langgraph.run_config import run_context
from runwire_worker.graphs.python.compiled import PythonGraph
from runwire_worker.persistence.checkpoint_log import CheckpointLog
from runwire_worker.rehearsal.load_checker import LoadChecker, misfit


class Reason(msgspec.Struct, frozen=True):
    code: Literal["node_gone", "key_dropped", "value_not_loaded", "gate_changed", "not_opened"]
    message: str


async def reasons_for(
    thread: Thread, checkpoints: CheckpointLog, compiled: CompiledGraph, served: Sequence[Layout]
) -> list[Reason]:
    """`served` describes the versions that would get the thread now. It is empty if none is known.

    What those versions lack already is no news, unless a person waits on it.
    """
    saver = copy.copy(compiled.new_saver(checkpoints))
    saver.serde = checker = LoadChecker(saver.serde)
    if (saved := await saver.aget_tuple(root_of(thread.id))) is None:
        return []
    engine = compiled.new_engine(saver, compiled.breakpoints, None)
    snapshot = await engine.state(root_of(thread.id), subgraphs=True)
    place = ThreadPlace.of(thread)
    goes_on = place.is_waiting or place.is_running or place.position.retry is not None
    changes = await step_changes(compiled, saver, snapshot) if goes_on else StepChanges()
    unloaded = [
        f"The class {name} no longer loads: {why}." for name, why in checker.problems.items()
    ]
    unloaded += _misfits(thread, compiled, snapshot.values, goes_on=goes_on)
    return [
        *_of_step(thread, compiled, changes, served),
        *_dropped_keys(saved.checkpoint, compiled, served),
        *(Reason("value_not_loaded", message) for message in unloaded),
    ]


def _of_step(
    thread: Thread, compiled: CompiledGraph, changes: StepChanges, served: Sequence[Layout]
) -> Iterator[Reason]:
    state, view = thread.state, View(thread.messages)
    waits = bool(state.interrupts) and thread.status != "running"
    if waits and lost_its_gates(state.interrupts, compiled.shape, view, changes):
        yield Reason("gate_changed", "It waits for an approval, and the agent has no gates now.")
        return
    for node in changes.gone_nodes:
        if waits or not served or any(node in layout.nodes for layout in served):
            yield Reason("node_gone", f"The node {quote(node)}, which is next, is gone.")
    if waits and changes.has_no_step and not changes.gone_nodes:
        yield Reason("node_gone", "The graph has no task for the step that it waits at.")
    if waits and is_deployed(state.position, compiled.shape):
        for message in dict.fromkeys(_changed_gates(thread, view, compiled, served)):
            yield Reason("gate_changed", message)


def _changed_gates(
    thread: Thread, view: View, compiled: CompiledGraph, served: Sequence[Layout]
) -> Iterator[str]:
    if (gated := compiled.gated_tools()) is None:
        return
    approvals = [i for i in thread.state.interrupts if origin(i).kind != "question"]
    for about in map(origin, approvals):
        tool = about.tool or ""
        if served and all(old.gated is not None and tool not in old.gated for old in served):
            continue  # A node of the project's own has asked in the form of a gate.
        if tool not in gated:
            yield f"The tool {quote(tool)}, which it asks about, is no longer gated."
        elif lost := set(about.decisions or ()).difference(gated[tool]):
            yield f"The gate of {quote(tool)} no longer allows {', '.join(sorted(lost))}."
    asked = {(origin(interrupt).tool, str(origin(interrupt).args)) for interrupt in approvals}
    for rule in call_rules(view, thread.state.position.decisions, compiled.shape.gates):
        is_decided = any(d.tool == rule.tool for d in thread.state.position.decisions)
        if not is_decided and (rule.tool, str(rule.args)) not in asked:
            yield f"The tool {quote(rule.tool)} is gated now, and nobody was asked about it."


def _dropped_keys(
    checkpoint: Checkpoint, compiled: CompiledGraph, served: Sequence[Layout]
) -> Iterator[Reason]:
    """A checkpoint also names the keys that earlier deploys have dropped."""
    values = checkpoint["channel_values"]
    for key in sorted(filter(checkpoint_nodes.is_state_key, checkpoint["channel_versions"])):
        is_served = not served or any(key in layout.keys for layout in served)
        if key in compiled.schema.keys or not is_served:
            continue
        # A key that is stored as its changes has no value in the checkpoint.
        if key not in values or not _is_empty(compiled.read_write(values[key])):
            yield Reason("key_dropped", f"The state key {quote(key)} is dropped, with its value.")


def _is_empty(value: object) -> bool:
    return value is None or (isinstance(value, dict | list | str) and not value)


def _misfits(
    thread: Thread, compiled: CompiledGraph, values: Any, *, goes_on: bool
) -> Iterator[str]:
    model = internals.state_model(compiled.graph) if isinstance(compiled, PythonGraph) else None
    # A new turn can bring the keys that the state lacks, and brings a context of its own.
    if model and (why := misfit(model, values, may_lack=not goes_on)):
        yield f"The state no longer loads: {why}."
    try:
        if goes_on:
            run_context(thread.agent, thread.last_started, compiled.context_schema)
    except InvalidInput as error:
        yield f"The context of its last run no longer loads: {error}."
