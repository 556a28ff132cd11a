"""Builds the input of an invocation that starts a turn."""

from collections.abc import Awaitable, Callable, Set
from typing import Any

from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire_worker.graphs.interface import GraphState, Start
from runwire_worker.graphs.langgraph import copilotkit
from runwire_worker.graphs.langgraph.frontend import Frontend
from runwire_worker.graphs.langgraph.language import StateSchema
from runwire_worker.graphs.langgraph.messages import (
    has_late_results,
    items_of,
    to_langchain,
    with_results_in_place,
)
from runwire_worker.graphs.langgraph.whole_values import whole_input


class TurnInput:
    def __init__(self, schema: StateSchema, thread: Thread, run: Run) -> None:
        self.frontend = Frontend(run.settings.tools, run.settings.context)
        self.frontend_state = copilotkit.frontend_state(self.frontend, run.settings.props)
        self._schema = schema
        self._run = run
        # A graph may have a `tools` key of its own, so only a frontend with tools gets to set it.
        if not any(earlier.settings.tools for earlier in thread.runs):
            del self.frontend_state["tools"]

    def unshown(self) -> dict[str, Any]:
        """The run's values for keys that viewers are not shown. Raises `InvalidInput`."""
        schema, sent = self._schema, self._run.settings.input
        values = {key: schema.typed(key, sent[key]) for key in schema.input_keys if key in sent}
        # An edge that does not know the graph's keys yet sends the public ones this way too.
        return values | {
            k: schema.overwrite(k, values[k]) for k in schema.public_keys.among(values)
        }

    async def build(
        self,
        start: Start,
        update: dict[str, Any],
        noted: Set[str],
        read: Callable[[], Awaitable[GraphState]],
    ) -> Any:
        """`update` sets the keys of `start.state`. `noted` is as in `to_langchain`."""
        schema = self._schema
        messages = to_langchain(start.history, start.ids, noted)
        if schema.is_whole:
            return whole_input(schema.whole_input_type, messages, self._run.settings.input)
        values = self.unshown() | update
        for key, value in self.frontend_state.items():
            if key in schema.keys and (key != "tools" or schema.takes(key, value)):
                values[key] = schema.overwrite(key, value)
        if not schema.takes_messages:
            return values
        answers_unnamed_call = any(getattr(m, "tool_call_id", None) == "" for m in messages)
        if not (answers_unnamed_call or has_late_results(start.history, start.ids)):
            return values | {"messages": messages}
        merged = with_results_in_place(items_of((await read()).values), messages)
        return values | {"messages": schema.overwrite("messages", merged)}
