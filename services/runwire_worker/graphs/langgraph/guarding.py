"""Puts together the guards of one session: the brakes on its models, and the gate of its tools."""

from functools import cached_property, partial

from runwire.agui.approvals import origin
from runwire.core.requests import GraphCommand, Turn
from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire_worker.graphs.guards import RunGuards
from runwire_worker.graphs.interface import Permissions
from runwire_worker.graphs.langgraph.brakes import Brakes
from runwire_worker.graphs.langgraph.call_gate import CallGate
from runwire_worker.graphs.langgraph.gatekeeper import Gatekeeper
from runwire_worker.graphs.langgraph.language import CompiledGraph, Engine
from runwire_worker.graphs.parts import Namespace
from runwire_worker.persistence.checkpoint_log import CheckpointLog


class Guarding:
    def __init__(
        self,
        guards: RunGuards,
        compiled: CompiledGraph,
        engine: Engine,
        thread: Thread,
        run: Run,
        checkpoints: CheckpointLog,
    ) -> None:
        self.permissions = Permissions()
        self.limits = guards.limits
        self._guards, self._compiled, self._thread, self._run = guards, compiled, thread, run
        is_saved = partial(_is_saved, None if compiled.own_saver else checkpoints, thread.id)
        self.brakes = Brakes(
            self.limits, compiled.shape, compiled.model_node, engine.drain, is_saved
        )

    def begin(self) -> None:
        """Start an invocation."""
        self.brakes.begin()
        self.keeper.gate.begin()

    async def end(self) -> None:
        """End an invocation. A graph that has caught a refusal and gone on fails all the same."""
        await self.keeper.end_invocation()
        if self.limits.stop and (self.brakes.refusals or self.keeper.has_stopped_run):
            raise self.limits.stop

    @cached_property
    def keeper(self) -> Gatekeeper:
        run, thread = self._run, self._thread
        rules, listed = self.permissions.calls, run.accepted.needs_approver
        gate = CallGate(rules, thread.call_starts, listed, _approved_unread(thread, run))
        return Gatekeeper(gate, run.id, self._guards, self._compiled.refuse_early(self.permissions))


def _approved_unread(thread: Thread, run: Run) -> set[str]:
    """A fork or a jump can take a call past its gate, with no answer that Runwire has checked."""
    if isinstance(request := run.request, Turn):
        return set()
    if not (request.checkpoint or (isinstance(request, GraphCommand) and request.goto)):
        return set()
    asked = (origin(i).tool for earlier in thread.runs for i in earlier.after.interrupts)
    return set(filter(None, asked))


def _is_saved(checkpoints: CheckpointLog | None, thread_id: str, ns: Namespace) -> bool | None:
    if checkpoints is None:
        return None
    # A subgraph with `checkpointer=True` has one namespace for all its tasks.
    names = "|".join(ns), "|".join(part.partition(":")[0] for part in ns)
    return any(checkpoints.index.namespace(thread_id, name).latest for name in names)
