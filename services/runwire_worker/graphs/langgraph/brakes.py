"""Stops a graph at its budget or for a busy provider, in a place that it can go on from.

| Cause                                | How the graph stops                                       |
|--------------------------------------|-----------------------------------------------------------|
| A model call spends the budget       | It is drained: the tasks of each open step finish         |
| A model call would start after that  | Its task ends unsaved. Unless that is an agent's model    |
|                                      | node, which is safe to repeat, the run cannot pause       |
| A model node fails on a busy provider| Its error becomes a drain as it leaves the node. So its   |
|                                      | middleware has had its turn, and no other task is cut off |
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

from runwire_worker.graphs.guards import BusyProvider, Limits
from runwire_worker.graphs.interface import SUBAGENT_TOOL, GraphShape
from runwire_worker.graphs.json_values import text_or_none
from runwire_worker.graphs.langgraph import internals
from runwire_worker.graphs.langgraph.provider_errors import busy_provider, causes_of
from runwire_worker.graphs.parts import Caller, ModelCall, Namespace


class Brakes:
    """For one session. Any thread may call it."""

    def __init__(
        self,
        limits: Limits,
        shape: GraphShape,
        model_node: str,
        drain: Callable[[], None],
        is_saved: Callable[[Namespace], bool | None],
    ) -> None:
        """`is_saved` says whether a nested graph has checkpoints, or None if that is not known."""
        self.limits = limits
        self.refusals = 0
        """How many calls it has refused because the run must end."""
        self.busy: dict[BaseException, BusyProvider] = {}
        """The errors that the run could wait out, each by its deepest cause."""
        self._shape, self._model_node = shape, model_node
        self._drain, self._is_saved = drain, is_saved
        self._tools: defaultdict[Namespace, set[str]] = defaultdict(set)
        """The tools that each task has started."""
        self._spenders: set[Namespace] = set()
        """The nested graphs that have called a model."""
        self._may_finish: dict[Namespace, bool] = {}
        """The model nodes whose middleware has called a model. A pause would repeat that call."""

    def begin(self) -> None:
        """Call this before each invocation."""
        if self.limits.pause:
            self._drain()

    def admits(self, key: Hashable, metadata: Mapping[str, Any]) -> bool:
        """Whether a model call may start. If not, its task must end as if it was drained."""
        limits, path = self.limits, internals.task_path_of(metadata)
        limits.check_model(
            *(text_or_none(metadata.get(k)) for k in ("ls_provider", "ls_model_name"))
        )
        if not limits.stop and (not limits.pause or self._may_finish.get(path)):
            if limits.pause:
                self._may_finish[path] = False
            limits.model_started(key)
            return True
        if not (limits.stop or self._can_resume(metadata, path)):
            limits.cannot_pause()
        self.refusals += limits.stop is not None
        self._drain()
        return False

    def model_ended(self, key: Hashable, call: ModelCall, *, calls_tools: bool) -> None:
        self.limits.model_ended(key, call)
        if not self.limits.has_budget or call.error:
            return
        self._spenders.add(call.path[:-1])
        if call.caller is Caller.MIDDLEWARE:
            self._may_finish.setdefault(call.path, True)
        # After an agent's answer only its middleware is left to run, so there is no need to pause.
        is_answer = call.caller is Caller.AGENT and len(call.path) == 1 and not calls_tools
        if (self.limits.pause or self.limits.stop) and not is_answer:
            self._drain()

    def model_failed(self, call: ModelCall, error: BaseException) -> None:
        if call.caller is Caller.OTHER or not (provider := busy_provider(error)):
            return
        if self._repeats_nothing(call.path):
            *_, deepest = causes_of(error)
            self.busy[deepest] = provider

    def tool_started(self, tool: str, path: Namespace) -> None:
        self._tools[path].add(tool)

    def waits_out(self, error: BaseException) -> bool:
        """Whether a node that has failed must end as if it was drained."""
        *_, deepest = causes_of(error)
        provider = self.busy.pop(deepest, None)
        # The other tasks are not drained. One that is a tool with a graph in it would begin again.
        return provider is not None and self.limits.wait_for(provider)

    def check_pause(self, open_tasks: Iterable[Namespace]) -> None:
        """LangGraph.js also drains a subgraph that has no checkpoints. It would begin again."""
        if any(self._is_saved(ns) is False for ns in self._spenders.intersection(open_tasks)):
            self.limits.cannot_pause()

    def _can_resume(self, metadata: Mapping[str, Any], path: Namespace) -> bool:
        graphs = (path[:depth] for depth in range(1, len(path)))
        is_model_node = metadata.get("langgraph_node") == self._model_node
        is_agents = is_model_node and internals.is_agent({"metadata": metadata})
        return is_agents and all(self._is_saved(ns) is not False for ns in graphs)

    def _repeats_nothing(self, path: Namespace) -> bool:
        """Whether a task can run again with no code of the tasks around it running again."""
        for ns in (path[:depth] for depth in range(1, len(path))):
            is_subagent = self._tools.get(ns) == {SUBAGENT_TOOL}
            is_subgraph = tuple(part.partition(":")[0] for part in ns) in self._shape.subgraphs
            saved = self._is_saved(ns)
            if not ((is_subagent and saved is not False) or (is_subgraph and saved)):
                return False
        return True
