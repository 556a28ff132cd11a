"""Builds the input of an invocation that starts a turn."""

from collections.abc import Awaitable, Callable
from typing import Any

from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire_worker.graphs.interface import GraphState, Start
from runwire_worker.graphs.python import copilotkit, internals
from runwire_worker.graphs.python.compiled import Compiled
from runwire_worker.graphs.python.frontend import Frontend
from runwire_worker.graphs.python.messages import (
    has_late_results,
    items_of,
    to_langchain,
    with_results_in_place,
)
from runwire_worker.graphs.python.whole_values import whole_input


class TurnInput:
    def __init__(self, compiled: Compiled, thread: Thread, run: Run) -> None:
        self.frontend = Frontend(run.tools, run.context)
        self.frontend_state = copilotkit.frontend_state(self.frontend, run.props)
        self._compiled = compiled
        self._schema = compiled.schema
        self._run = run
        # A graph may have a `tools` key of its own, so only a frontend with tools gets to set it.
        if not any(earlier.tools for earlier in thread.runs):
            del self.frontend_state["tools"]

    def unshown(self) -> dict[str, Any]:
        """The run's values for keys that viewers are not shown. Raises `InvalidInput`."""
        schema, given = self._schema, self._run.input
        values = {key: schema.typed(key, given[key]) for key in schema.input_keys if key in given}
        # An edge that does not know the graph's keys yet sends the public ones this way too.
        return values | {
            k: schema.overwrite(k, values[k]) for k in schema.public_keys.among(values)
        }

    async def build(
        self, start: Start, update: dict[str, Any], read: Callable[[], Awaitable[GraphState]]
    ) -> Any:
        """`update` sets the keys of `start.state`."""
        schema, graph = self._schema, self._compiled.graph
        messages = to_langchain(start.history, start.ids)
        if schema.is_whole:
            return whole_input(internals.whole_input_type(graph), messages, self._run.input)
        values = self.unshown() | update
        for key, value in self.frontend_state.items():
            if key in graph.channels and (key != "tools" or schema.takes(key, value)):
                values[key] = schema.overwrite(key, value)
        if not schema.takes_messages:
            return values
        if not has_late_results(start.history, start.ids):
            return values | {"messages": messages}
        merged = with_results_in_place(items_of((await read()).values), messages)
        return values | {"messages": schema.overwrite("messages", merged)}
